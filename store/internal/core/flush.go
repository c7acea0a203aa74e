package core

import "github.com/shoal-cache/shoal/slots"

// Flush removes the keys of every database. The command must have the AllKeys and AllDatabases flags.
func (tx *Tx) Flush() {
	tx.clearAll()
	tx.noteCleared(ManySlots)
}

func (tx *Tx) clearAll() {
	tx.db.notePeak()
	tx.db.stripes[0].changes += int64(tx.db.Len())
	tx.db.clear()
	tx.db.flushes.Add(1)
	tx.memory, tx.wrote = tx.db.memory.Load(), true
	tx.version++
	tx.recordFlush(opFlush, allSlots)
}

// recordFlush records an op that empties the slots below end.
func (tx *Tx) recordFlush(op byte, end int) {
	if tx.recording {
		record := tx.startEffect(op, 0)
		tx.buffers.record = record
		for slot := range end {
			tx.markChanged(slot)
		}
	}
}

// FlushDatabase removes the keys of the selected database. The command must have the AllKeys flag.
// Unless no other database has keys, that takes a time in proportion to their number.
func (tx *Tx) FlushDatabase() {
	db, database := tx.db, tx.frame.database
	db.notePeak()
	tx.wrote = true
	tx.version++
	switch slot := virtualSlot(database); {
	case database != 0:
		tx.seen = max(tx.seen, db.slot(slot).appliedSeq)
		if tx.recording && db.slot(slot).Len() > 0 {
			record := tx.startEffect(opFlushDatabase, slot)
			tx.buffers.record = record
		}
		db.stripe(slot).changes += int64(db.lenOf(database))
		db.clearSlot(slot)
	case db.lenOfNumbered() == 0:
		tx.clearAll() // which the first release can apply too
	default:
		db.stripes[0].changes += int64(db.lenOf(0))
		for slot := range slots.Count {
			db.clearSlot(slot)
		}
		db.flushes.Add(1)
		tx.recordFlush(opFlushDatabase, slots.Count)
	}
	tx.noteFlushed(database)
}

// flushesMany reports whether an effect empties all slots of database 0, and maybe more.
func (e *effect) flushesMany() bool {
	return e.op == opFlush || e.op == opFlushDatabase && !isVirtual(e.slot)
}

// flush applies such an effect. It spares the slots that were copied after it, or are still to come.
func (a *applier) flush(op byte, seq uint64) {
	tx, end := a.tx, allSlots
	if op == opFlushDatabase {
		end = slots.Count
	}
	due := make([]int, 0, end)
	for slot := range end {
		if tx.db.slot(slot).appliedSeq < seq {
			due = append(due, slot)
			tx.markChanged(slot)
		}
	}
	if len(due) == allSlots {
		tx.Flush()
		return
	}
	for _, slot := range due {
		tx.db.clearSlot(slot)
	}
	if op == opFlush {
		tx.noteCleared(ManySlots)
	} else {
		tx.noteFlushed(0)
	}
}

func (tx *Tx) announceFlush(database int, seq uint64) {
	tx.db.leases.VoidSlots(func(slot int) bool { return databaseOf(slot) == database })
	for _, o := range tx.db.observers {
		o.Flushed(database, tx.env.Journal, seq)
	}
}
