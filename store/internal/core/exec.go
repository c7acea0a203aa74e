package core

import (
	"errors"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

// This file runs one command, and accounts for what it did.

// Exec runs a command whose arity is right and whose keys lie in slot, or in a database other than 0, and writes
// its reply to out. Between Begin and End it joins their unit, and returns nothing.
// It takes env by pointer, since copying it from call to call shows in the time of a GET.
func (tx *Tx) Exec(cmd *Command, args [][]byte, slot int, env *Env, out *protocol.Writer) Result {
	owned := env.Slots
	if tx.grouped {
		owned = tx.env.Slots
	}
	if tx.frame.database != 0 {
		slot = tx.slotInDatabase(cmd)
	}
	if owned != nil && (slot < 0 || !owned.Has(realSlot(slot))) {
		if refusal := tx.db.misrouted(cmd, args, slot, owned); refusal != "" {
			out.Error(string(refusal))
			return Result{}
		}
	}
	if weight := tx.db.weight(cmd, tx.random32()); weight > 0 || tx.db.profiler.Load() != nil {
		if tx.sample == nil && cmd.usesKeys() {
			return tx.measure(weight, cmd, args, slot, env, out)
		}
	}
	if tx.grouped {
		tx.answer(cmd, args, slot, out)
		return Result{}
	}
	locks := lockOf(slot)
	if slot < 0 || cmd.Flags&(AnyKeys|AllKeys) != 0 || cmd.NamesDatabase != nil {
		locks = tx.locksFor(cmd, args, *env)
	}
	full := cmd.Flags&(DenyOOM|AnyKeys) != 0 && !tx.db.makeRoom(env, args)
	if busy := tx.beginForClient(locks, env, full && cmd.Flags&DenyOOM != 0); busy != "" {
		out.Error(string(busy))
		return Result{}
	}
	tx.full, tx.home = full, max(realSlot(slot), NoSlot)
	tx.answer(cmd, args, slot, out)
	return tx.end()
}

func (tx *Tx) locksFor(cmd *Command, args [][]byte, env Env) (locks lockSet) {
	if cmd.Flags&UsesAnnex != 0 {
		locks = lockOf(annexSlot)
	}
	roams := cmd.Flags&AnyKeys != 0 || cmd.NamesDatabase != nil && cmd.NamesDatabase(args)
	switch {
	case roams && env.Slots == nil:
		return allLocks
	case tx.frame.database != 0 && cmd.UsesDatabase():
		return locks | lockOf(virtualSlot(tx.frame.database))
	case cmd.Flags&AllKeys != 0, cmd.LocksAll != nil && cmd.LocksAll(tx.db, args):
		return allLocks
	}
	if cmd.Keys == AllArgs && cmd.FindKeys == nil { // there may be millions, which need no list
		for _, key := range args[1:] {
			locks |= lockOf(slots.Of(key))
		}
		return locks
	}
	indexes := cmd.KeyIndexes(tx.indexes[:0], args)
	tx.indexes = trimmed(indexes, maxIdleItems)
	if cmd.Flags&AnyKeys != 0 && len(indexes) == 0 {
		return allLocks
	}
	for _, i := range indexes {
		locks |= lockOf(slots.Of(args[i]))
	}
	return locks
}

func (tx *Tx) answer(cmd *Command, args [][]byte, slot int, out *protocol.Writer) {
	if tx.grouped {
		tx.home = max(realSlot(slot), tx.home)
	}
	start := len(out.Buf)
	if err := tx.run(cmd, args, slot, out); err != nil {
		if reply, ok := errors.AsType[protocol.Error](err); ok {
			out.Error(string(reply))
		} else {
			out.Error("ERR " + err.Error())
		}
	}
	if tx.sample != nil {
		tx.noteFrequency(tx.sample)
	}
	if bytesOut := len(out.Buf) - start; isLarge(args, bytesOut) {
		tx.sampleLarge(cmd, args, bytesOut)
	}
}

// The errors with which a command is refused before it runs.
const (
	ErrOOM      protocol.Error = "OOM command not allowed when used memory > 'maxmemory'."
	ErrReadOnly protocol.Error = "READONLY You can't write against a read only replica."
)

func (tx *Tx) run(cmd *Command, args [][]byte, slot int, out *protocol.Writer) error {
	if cmd.Flags&Write != 0 && tx.env.Replica {
		return ErrReadOnly
	}
	if cmd.Flags&DenyOOM != 0 && tx.full && !tx.wrote {
		tx.forecastRefused(cmd, args)
		return ErrOOM
	}
	if tx.frame.database != 0 && cmd.Flags&Write != 0 && cmd.UsesDatabase() {
		if err := tx.Require(Databases); err != nil {
			return err
		}
	}
	outer, outerOut, firstItem, start := tx.frame, tx.Out, tx.opened, len(out.Buf)
	tx.frame, tx.Out = frame{flags: cmd.Flags, slot: slot, database: outer.database}, out
	if cmd.Flags&AnyKeys != 0 {
		tx.frame.slot = ManySlots
	}
	tx.depth++
	err := tx.attempt(cmd, args)
	tx.depth--
	if err != nil {
		out.Buf = out.Buf[:start]
	}
	if tx.block != nil && tx.block.Args == nil {
		tx.block.Args = args
	}
	tx.finishItems(tx.items[firstItem:tx.opened], args, err != nil)
	if tx.OnRead != nil && cmd.Flags&(ReadOnly|RunsScript) == ReadOnly {
		tx.noteReads(cmd, args)
	}
	tx.closeItems(firstItem)
	tx.frame, tx.Out = outer, outerOut
	return err
}

// finishItems accounts for, records and notes what a command did to its Items.
func (tx *Tx) finishItems(items []*Item, args [][]byte, failed bool) {
	changed, scattered := false, false
	for _, it := range items {
		scattered = scattered || it.slot != items[0].slot
		if it.dirty {
			changed = true
			it.remeasure()
			tx.noteChange(it.slot, it.Key, Written)
			if it.sampled() {
				it.forecastWrite()
			}
		}
	}
	if !changed {
		return
	}
	tx.wrote = true
	if !tx.recording || tx.frame.rewritten {
		return
	}
	if tx.depth == 0 && tx.block == nil { // it is the client's own command, and will not run again
		tx.spare = args
	}
	if tx.frame.flags&ByValue != 0 || scattered || failed {
		for _, it := range items {
			if it.dirty {
				tx.recordValue(it)
			}
		}
	} else {
		tx.recordCommand(items[0].slot, args)
	}
	tx.spare = nil
}

// Done ends the use of the Item that was opened last, so that a command over many
// keys needs no memory for each. The command must be ReadOnly or ByValue.
func (tx *Tx) Done() {
	last := tx.opened - 1
	tx.finishItems(tx.items[last:tx.opened], nil, false)
	tx.closeItems(last)
}
