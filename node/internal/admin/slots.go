package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

const errBadSlot protocol.Error = "ERR Invalid or out of range slot"

func (a commands) slotCommands() []command.Row {
	return []command.Row{
		show("keyslot", 3, "Returns the slot of a key.", func(c command.Call, args [][]byte) error {
			c.Out().Int(int64(slots.Of(args[2])))
			return nil
		}).With(command.LockFree),
		show("countkeysinslot", 3, "Counts this node's keys in a slot.", a.countKeysInSlot),
		show("getkeysinslot", 4, "Lists some of this node's keys in a slot.", a.getKeysInSlot),
		show("slot-stats", -4, "Reports the keys, memory and load of this node's slots.", a.slotStats),
		a.change("addslots", -3, "Gives slots that have no owner to this master.", withSlots(1, a.mover.AddSlots)),
		a.change("addslotsrange", -4, "Gives ranges of slots that have no owner to this master.", withSlots(2, a.mover.AddSlots)),
		a.change("delslots", -3, "Leaves slots of this master without an owner.", withSlots(1, a.editor.DelSlots)),
		a.change("delslotsrange", -4, "Leaves ranges of this master's slots without an owner.", withSlots(2, a.editor.DelSlots)),
		a.change("flushslots", 2, "Leaves all slots of this empty master without an owner.", func(c command.Call, _ [][]byte) error {
			return okAfter(c, a.editor.FlushSlots)
		}),
		a.change("set-config-epoch", 3, "Gives a new node its first epoch.", a.setConfigEpoch),
		a.change("bumpepoch", 2, "Makes this master's epoch the highest.", a.bumpEpoch),
	}
}

func parseSlot(arg []byte) (int, bool) {
	slot, ok := protocol.ParseInt(arg)
	return int(slot), ok && 0 <= slot && slot < slots.Count
}

// withSlots makes the handler of a command that names slots by width arguments each: one slot, or a range.
func withSlots(width int, apply func(context.Context, *slots.Set) error) command.Handler {
	return func(c command.Call, args [][]byte) error {
		if len(args[2:])%width != 0 {
			return protocol.WrongArity("cluster|" + strings.ToLower(string(args[1])))
		}
		set, err := parseSlots(args[2:], width)
		if err != nil {
			return err
		}
		return okAfter(c, func(ctx context.Context) error { return apply(ctx, set) })
	}
}

func parseSlots(args [][]byte, width int) (*slots.Set, error) {
	var set slots.Set
	for ; len(args) > 0; args = args[width:] {
		first, firstOK := parseSlot(args[0])
		last, lastOK := parseSlot(args[width-1])
		if !firstOK || !lastOK {
			return nil, errBadSlot
		}
		if first > last {
			return nil, fmt.Errorf("start slot number %d is greater than end slot number %d", first, last)
		}
		for slot := first; slot <= last; slot++ {
			if set.Has(slot) {
				return nil, protocol.Error(fmt.Sprintf("ERR Slot %d specified multiple times", slot))
			}
		}
		set.Add(slots.Range{First: first, Last: last})
	}
	return &set, nil
}

func (a commands) countKeysInSlot(c command.Call, args [][]byte) error {
	if _, ok := protocol.ParseInt(args[2]); !ok {
		return protocol.ErrNotInteger
	}
	slot, ok := parseSlot(args[2])
	if !ok {
		return protocol.Error("ERR Invalid slot")
	}
	if busy := a.store.Busy(slot); busy != "" {
		return busy
	}
	stats := a.store.SlotStats(slot)
	c.Out().Int(int64(stats.Keys - stats.DatabaseKeys))
	return nil
}

func (a commands) getKeysInSlot(c command.Call, args [][]byte) error {
	_, slotIsNumber := protocol.ParseInt(args[2])
	limit, limitIsNumber := protocol.ParseInt(args[3])
	if !slotIsNumber || !limitIsNumber {
		return protocol.ErrNotInteger
	}
	slot, ok := parseSlot(args[2])
	if !ok || limit < 0 {
		return protocol.Error("ERR Invalid slot or number of keys")
	}
	if busy := a.store.Busy(slot); busy != "" {
		return busy
	}
	keys := a.store.KeysInSlot(slot, int(limit))
	c.Out().Array(len(keys))
	for _, key := range keys {
		c.Out().BulkString(key)
	}
	return nil
}

func (a commands) setConfigEpoch(c command.Call, args [][]byte) error {
	epoch, ok := protocol.ParseInt(args[2])
	if !ok {
		return protocol.ErrNotInteger
	}
	if epoch < 0 {
		return protocol.Error(fmt.Sprintf("ERR Invalid config epoch specified: %d", epoch))
	}
	return okAfter(c, func(ctx context.Context) error { return a.editor.SetEpoch(ctx, uint64(epoch)) })
}

func (a commands) bumpEpoch(c command.Call, _ [][]byte) error {
	c.Block(func(ctx context.Context) error {
		epoch, bumped, err := a.editor.BumpEpoch(context.WithoutCancel(ctx))
		switch {
		case err != nil:
		case bumped:
			c.Out().Simple(fmt.Sprint("BUMPED ", epoch))
		default:
			c.Out().Simple(fmt.Sprint("STILL ", epoch))
		}
		return err
	})
	return nil
}
