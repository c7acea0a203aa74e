package core

import (
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

// The errors with which Call refuses a command.
const (
	ErrNotLocal  protocol.Error = "ERR Script attempted to access a non local key in a cluster node"
	ErrOtherSlot protocol.Error = "ERR Script attempted to access keys that do not hash to the same slot"
	ErrContended protocol.Error = "ERR Script could not lock the whole keyspace, which another client is using"
)

// widenTimeout is how long a unit waits for locks out of order, where waiting for ever could deadlock.
const widenTimeout = 250 * time.Millisecond

// Call runs a command from inside one that has the AnyKeys flag, as part of the
// same unit. It writes the reply to out, or else returns it as an error.
func (tx *Tx) Call(cmd *Command, args [][]byte, out *protocol.Writer) error {
	if tx.OnCall != nil {
		if err := tx.OnCall(args); err != nil {
			return err
		}
	}
	if tx.frame.database != 0 && cmd.UsesDatabase() {
		return tx.run(cmd, args, virtualSlot(tx.frame.database), out)
	}
	slot := NoSlot
	tx.indexes = cmd.KeyIndexes(tx.indexes[:0], args)
	for n, i := range tx.indexes {
		of := slots.Of(args[i])
		switch {
		case n == 0:
			slot = of
		case of == slot:
			continue
		case tx.env.Slots != nil:
			return Errorf("Command '%s' in script attempted to access keys that don't hash to the same slot", cmd.Name)
		default:
			slot = ManySlots
		}
		if err := tx.reach(of); err != nil {
			return err
		}
	}
	walks := slot == NoSlot && cmd.Flags&(ReadOnly|Write) != 0
	if (walks || cmd.Flags&AllKeys != 0) && !tx.widen() {
		return ErrContended
	}
	return tx.run(cmd, args, slot, out)
}

// Reach returns nil if a command with the AnyKeys flag may open a key of database 0, and else the reason.
func (tx *Tx) Reach(key []byte) error { return tx.reach(slots.Of(key)) }

// CrossSlots lets the running command reach every slot that is served, until KeepToSlot.
// It has no effect in another database than 0, which lies in one slot.
func (tx *Tx) CrossSlots() error {
	if tx.frame.database != 0 {
		return nil
	}
	if !tx.widen() {
		return ErrContended
	}
	tx.crossing = true
	return nil
}

// KeepToSlot undoes CrossSlots.
func (tx *Tx) KeepToSlot() { tx.crossing = false }

func (tx *Tx) reach(slot int) error {
	switch {
	case tx.env.Slots != nil && !tx.env.Slots.Has(slot):
		return ErrNotLocal
	case tx.crossing:
		return nil
	case tx.held&lockOf(slot) == 0, tx.env.Slots != nil && tx.home != NoSlot && tx.home != slot:
		return ErrOtherSlot
	}
	tx.home = slot
	return nil
}

// widen adds all other locks to those that the unit holds.
func (tx *Tx) widen() bool {
	if tx.held == allLocks {
		return true
	}
	before, began := tx.held, time.Now()
	for tx.held != allLocks {
		if next := (^tx.held).first(); tx.db.lockAt(next).TryLock() {
			tx.held |= 1 << next
		} else if time.Since(began) < widenTimeout {
			time.Sleep(20 * time.Microsecond)
		} else {
			tx.db.unlock(tx.held &^ before)
			tx.held = before
			return false
		}
	}
	return true
}
