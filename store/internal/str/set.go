package str

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// put stores a string. A deadline that has passed deletes the key instead.
func put(tx *core.Tx, it *core.Item, value []byte, deadline int64, flags option) {
	switch {
	case flags&keepTTL != 0:
		it.PutBytes(core.String, value, it.Deadline())
	case deadline != 0 && deadline <= tx.Now():
		it.Drop()
		return
	default:
		it.PutBytes(core.String, value, deadline)
	}
	it.Notify(core.StringEvent, "set")
	if deadline != 0 {
		it.Notify(core.GenericEvent, "expire")
	}
}

func set(tx *core.Tx, args [][]byte) error {
	if len(args) == 3 {
		put(tx, tx.Find(args[1]), args[2], 0, 0)
		tx.Out.OK()
		return nil
	}
	o, err := parseOptions(args[3:], conditions|returnOld|keepTTL)
	if err != nil {
		return err
	}
	deadline, err := o.deadline(tx, "set")
	if err != nil {
		return err
	}
	var it *core.Item
	if o.flags&returnOld == 0 {
		it = tx.Find(args[1])
	} else if it, err = fetch(tx, args[1]); err != nil {
		return err
	}
	allowed, err := o.allow(it)
	if allowed {
		put(tx, it, args[2], deadline, o.flags)
	}
	if o.flags&keepTTL != 0 {
		tx.Rerun() // a replica would take the deadline for a new one, and send "expire"
	}
	switch {
	case o.flags&returnOld != 0:
	case allowed:
		tx.Out.OK()
	default:
		tx.Out.Null()
	}
	return err
}

func setFor(unit arg.Unit, name string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		deadline, err := unit.Positive(args[2], tx.Now(), name)
		if err == nil {
			put(tx, tx.Find(args[1]), args[3], deadline, 0)
			tx.Out.OK()
		}
		return err
	}
}

func setNX(tx *core.Tx, args [][]byte) error {
	it := tx.Find(args[1])
	missing := !it.Exists()
	if missing {
		put(tx, it, args[2], 0, 0)
	}
	return replyBit(tx, missing)
}

func getSet(tx *core.Tx, args [][]byte) error {
	it, err := fetch(tx, args[1])
	if err == nil {
		put(tx, it, args[2], 0, 0)
	}
	return err
}

// putAll stores pairs of keys and values if every key meets the condition.
func putAll(tx *core.Tx, pairs [][]byte, deadline int64, flags option) bool {
	for i := 0; i < len(pairs) && flags&conditions != 0; i += 2 {
		exists := tx.Find(pairs[i]).Exists()
		if tx.Done(); exists != (flags&ifPresent != 0) {
			return false
		}
	}
	tx.NeedRoom(pairs)
	timed := deadline != 0 || flags&keepTTL != 0
	if timed {
		tx.Rerun() // the events are not those of SET
	}
	walk := tx.WalkKeys(pairs, 2)
	for i := 0; i < len(pairs); i += 2 {
		if it := walk.FindNext(); deadline <= tx.Now() {
			put(tx, it, pairs[i+1], deadline, flags)
		} else {
			it.PutBytes(core.String, pairs[i+1], deadline)
			it.Notify(core.GenericEvent, "expire") // unlike SET's, it comes first
			it.Notify(core.StringEvent, "set")
		}
		if !timed {
			tx.Done()
		}
	}
	return true
}

func mSet(tx *core.Tx, args [][]byte) error {
	if len(args)%2 == 0 {
		return protocol.WrongArity("mset")
	}
	putAll(tx, args[1:], 0, 0)
	tx.Out.OK()
	return nil
}

func mSetNX(tx *core.Tx, args [][]byte) error {
	if len(args)%2 == 0 {
		return protocol.WrongArity("msetnx")
	}
	return replyBit(tx, putAll(tx, args[1:], 0, ifMissing))
}

// mSetExEnd returns the index after the last value.
func mSetExEnd(args [][]byte) (int, error) {
	n, ok := protocol.ParseInt(args[1])
	if !ok || n < 1 || n > 1<<31-1 {
		return 0, protocol.Error("ERR invalid numkeys value")
	}
	if n > int64(len(args)-2)/2 {
		return 0, protocol.Error("ERR wrong number of key-value pairs")
	}
	return 2 + 2*int(n), nil
}

func mSetExKeys(dst []int, args [][]byte) []int {
	end, _ := mSetExEnd(args) // 0 names no key
	return core.KeyRange{First: 2, Last: -1, Step: 2}.AppendIndexes(dst, end)
}

func mSetEx(tx *core.Tx, args [][]byte) error {
	end, err := mSetExEnd(args)
	if err != nil {
		return err
	}
	o, err := parseOptions(args[end:], ifMissing|ifPresent|keepTTL)
	if err != nil {
		return err
	}
	deadline, err := o.deadline(tx, "msetex")
	if err != nil {
		return err
	}
	return replyBit(tx, putAll(tx, args[2:end], deadline, o.flags))
}

func delEx(tx *core.Tx, args [][]byte) error {
	if len(args) != 2 && len(args) != 4 {
		return protocol.WrongArity("delex")
	}
	it := tx.Find(args[1])
	if len(args) == 4 {
		it.CountRead()
	}
	if len(args) == 2 || !it.Exists() {
		return replyBit(tx, it.Drop())
	}
	if it.Type() != core.String {
		return protocol.Error("ERR Key should be of string type if conditions are specified")
	}
	o := options{flags: optionOf(args[2]) & comparisons, operand: args[3]}
	if o.flags == 0 {
		return protocol.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	allowed, err := o.allow(it)
	if err != nil {
		return err
	}
	return replyBit(tx, allowed && it.Drop())
}
