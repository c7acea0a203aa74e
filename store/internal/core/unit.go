package core

import "github.com/shoal-cache/shoal/protocol"

// This file begins and ends units: it takes their locks, and hands their record to the Journal.

// Include has the next Begin lock what a command needs.
func (tx *Tx) Include(cmd *Command, args [][]byte, env Env) {
	locks := tx.locksFor(cmd, args, env)
	if locks == 0 && cmd.Flags&(ReadOnly|Write) != 0 {
		locks = allLocks // it walks over the slots
	}
	tx.wanted |= locks
}

// IncludeSlot has the next Begin lock a slot.
func (tx *Tx) IncludeSlot(slot int) { tx.wanted |= lockOf(slot) }

// Begin starts a unit of several commands. It returns false if memory is over the
// limit, in which case DenyOOM commands fail unless the unit has written already.
func (tx *Tx) Begin(env Env) (room bool) {
	room = tx.db.makeRoom(&env, nil)
	tx.begin(tx.wanted, env)
	tx.wanted, tx.grouped, tx.full = 0, true, !room
	return room
}

// TryBegin is Begin, but that it does not wait for a busy script. It then begins nothing, and returns the reply.
func (tx *Tx) TryBegin(env Env) (room bool, busy protocol.Error) {
	locks := tx.wanted
	tx.wanted, room = 0, tx.db.makeRoom(&env, nil)
	if busy = tx.beginForClient(locks, &env, false); busy == "" {
		tx.grouped, tx.full = true, !room
	}
	return room, busy
}

// End ends the unit that Begin started.
func (tx *Tx) End() Result {
	tx.grouped = false
	return tx.end()
}

func (tx *Tx) begin(locks lockSet, env Env) {
	tx.db.lock(locks)
	tx.beginLocked(locks, &env)
}

// beginLocked begins a unit whose locks have been taken.
func (tx *Tx) beginLocked(locks lockSet, env *Env) {
	tx.held, tx.env, tx.memory = locks, *env, tx.db.memory.Load()
	tx.recording = env.Journal != nil && !env.Replica && env.Journal.Recording()
	tx.home, tx.seen, tx.wrote, tx.full = NoSlot, 0, false, false
}

// beginForClient begins a unit, or returns the reply if a busy script is in its way. Any such
// script is in the way of a unit that lacks room, since it keeps its keys from being evicted.
func (tx *Tx) beginForClient(locks lockSet, env *Env, lacksRoom bool) (busy protocol.Error) {
	if lacksRoom {
		if busy = tx.db.Busy(ManySlots); busy != "" {
			return busy
		}
	}
	if busy = tx.db.lockForClient(locks); busy == "" {
		tx.beginLocked(locks, env)
	}
	return busy
}

func (tx *Tx) beginForReplication(locks lockSet, env Env) {
	tx.db.lockForReplication(locks)
	tx.beginLocked(locks, &env)
}

func (tx *Tx) end() Result {
	var seq uint64
	if tx.draft != nil {
		seq = tx.endDraft()
	} else if len(tx.changedSlots) > 0 {
		seq = tx.env.Journal.Append(tx.buffers.record)
	} else if tx.withheld {
		seq = tx.appendBlank()
	}
	return tx.endAt(seq)
}

// endAt ends a unit whose record has the given number, or 0 if it has none.
func (tx *Tx) endAt(seq uint64) Result {
	if len(tx.changedSlots) > 0 {
		for _, slot := range tx.changedSlots {
			tx.db.setAppliedSeq(slot, seq)
		}
		tx.changedSlots = trimmed(tx.changedSlots, maxIdleItems)
	}
	if len(tx.notices.last) > 0 {
		tx.announce(seq)
	}
	tx.db.unlock(tx.held)
	result := Result{Seq: max(seq, tx.seen), Wrote: tx.wrote, Block: tx.block, ForMaster: tx.forMaster}
	tx.held, tx.block, tx.forMaster, tx.withheld, tx.memory = 0, nil, false, false, nil
	if tx.closeItems(0); len(tx.items) > maxIdleItems {
		tx.items = nil
	}
	if b := tx.buffers; b != nil {
		b.record, b.scratch = trimmed(b.record, maxPooledBytes), trimmed(b.scratch, maxPooledBytes)
		bufferPool.Put(b)
		tx.buffers = nil
	}
	return result
}

// closeItems ends the use of all Items but the first n, which lets go of the client's input.
func (tx *Tx) closeItems(n int) {
	for _, it := range tx.items[n:tx.opened] {
		it.Key = nil
	}
	tx.opened = n
}
