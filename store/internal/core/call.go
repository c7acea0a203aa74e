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
		if err := tx.reach(of); err != nil {
			return err
		}
		if n == 0 {
			slot = of
		} else if of != slot {
			slot = ManySlots
		}
	}
	walks := slot == NoSlot && cmd.Flags&(ReadOnly|Write) != 0
	if (walks || cmd.Flags&AllKeys != 0) && !tx.widen() {
		return ErrContended
	}
	return tx.run(cmd, args, slot, out)
}

// Reaches reports whether a command with the AnyKeys flag may open a key of database 0.
func (tx *Tx) Reaches(key []byte) bool { return tx.reach(slots.Of(key)) == nil }

func (tx *Tx) reach(slot int) error {
	switch {
	case tx.env.Slots != nil && !tx.env.Slots.Has(slot):
		return ErrNotLocal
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
		if next := (^tx.held).first(); tx.db.stripes[next].mu.TryLock() {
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
