package set

import (
	"bytes"
	"math/rand/v2"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// change is SADD or SREM.
func change(adds bool, event string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		s, err := open(tx, args[1])
		if err != nil {
			return err
		}
		var n int64
		for _, member := range args[2:] {
			if adds && s.add(member) || !adds && s.remove(member) {
				n++
			}
		}
		if n > 0 {
			s.changed(event)
		}
		tx.Out.Int(n)
		return nil
	}
}

func sCard(tx *core.Tx, args [][]byte) error {
	s, err := open(tx, args[1])
	if err == nil {
		tx.Out.Int(int64(s.Len()))
	}
	return err
}

func isMember(several bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		s, err := open(tx, args[1])
		if err != nil {
			return err
		}
		if several {
			tx.Out.Array(len(args) - 2)
		}
		for _, member := range args[2:] {
			collection.ReplyBit(tx.Out, s.Has(member))
		}
		return nil
	}
}

func sMembers(tx *core.Tx, args [][]byte) error {
	s, err := open(tx, args[1])
	if err == nil {
		s.reply(tx.Out)
	}
	return err
}

func (s *Set) reply(out *protocol.Writer) {
	out.Set(s.Len())
	for member := range s.All() {
		out.Bulk(member)
	}
}

func sMove(tx *core.Tx, args [][]byte) error {
	src, err := open(tx, args[1])
	if err != nil {
		return err
	}
	dst, err := open(tx, args[2])
	if err != nil && src.it.Exists() {
		return err
	}
	member := args[3]
	found := src.Has(member)
	if found && !bytes.Equal(args[1], args[2]) {
		src.remove(member)
		src.changed("srem")
		tx.Effect(src.it, []byte("srem"), args[1], member)
		if dst.add(member) {
			dst.changed("sadd")
			tx.Effect(dst.it, []byte("sadd"), args[2], member)
		}
	}
	collection.ReplyBit(tx.Out, found)
	return nil
}

func sPop(tx *core.Tx, args [][]byte) (err error) {
	count, counted := 1, len(args) == 3
	if len(args) > 3 {
		return protocol.ErrSyntax
	}
	if counted {
		if count, err = collection.AtLeast(args[2], 0, collection.ErrNegative); err != nil {
			return err
		}
	}
	s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	switch size := s.Len(); {
	case size == 0 && !counted:
		tx.Out.Null()
	case size == 0 || count == 0:
		tx.Out.Set(0)
	case counted && count >= size:
		s.reply(tx.Out)
		collection.Changed(s.it, core.SetEvent, "spop", 0)
		tx.EffectValue(s.it)
	default:
		if counted {
			tx.Out.Set(count)
		}
		s.pop(tx, count)
	}
	return nil
}

// pop replies with count random members, and removes them.
func (s *Set) pop(tx *core.Tx, count int) {
	var room [3][]byte
	effect, digits := append(room[:0], []byte("srem"), s.it.Key), tx.Scratch(20)
	for range count {
		i := rand.IntN(s.Len())
		member := s.at(i, &digits)
		tx.Out.Bulk(member)
		if tx.Recording() && s.table == nil {
			member = bytes.Clone(member)
		}
		if tx.Recording() {
			effect = append(effect, member)
		}
		s.removeAt(i, member)
	}
	s.changed("spop")
	tx.Effect(s.it, effect...)
}

func sRandMember(tx *core.Tx, args [][]byte) (err error) {
	count, counted := -1, len(args) == 3
	if len(args) > 3 {
		return protocol.ErrSyntax
	}
	if counted {
		if count, err = collection.Signed(args[2]); err != nil {
			return err
		}
	}
	s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	if counted {
		tx.Out.Array(collection.SampleSize(count, s.Len()))
	} else if s.Len() == 0 {
		tx.Out.Null()
	}
	digits := tx.Scratch(20)
	return collection.Sample(tx.Out, count, s.Len(), func(i int) { tx.Out.Bulk(s.at(i, &digits)) })
}

func sScan(tx *core.Tx, args [][]byte) error {
	it, cursor, scan, err := collection.OpenScan(tx, "sscan", args, core.Set)
	if err != nil {
		return err
	}
	s, start, n, next := Of(it), len(tx.Out.Buf), 0, 0
	offer := func(member []byte) bool {
		if scan.Matches(member) {
			tx.Out.Bulk(member)
			n++
		}
		return true
	}
	if s.table == nil {
		s.All()(offer)
	} else {
		var to int
		next, to = s.table.Scan(cursor, scan.Count)
		for i := next; i < to; i++ {
			offer(s.at(i, nil))
		}
	}
	arg.EncloseScan(tx.Out, start, n, uint64(next))
	return nil
}
