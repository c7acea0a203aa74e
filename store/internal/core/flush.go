package core

import (
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/table"
)

const (
	// maxClear is the most keys that a flush of everything frees one by one.
	maxClear = 4096
	// A flush of database 0 rather copies the others to a new arena, if they have less than one
	// part in keptShare of its memory. For a moment, they are then in memory twice.
	keptShare = 16
)

// Flush removes the keys of every database. The command must have the AllKeys and AllDatabases flags.
func (tx *Tx) Flush() {
	tx.clearAll()
	tx.noteCleared(ManySlots)
}

func (tx *Tx) clearAll() {
	tx.db.notePeak()
	tx.db.stripes[0].changes += int64(tx.db.Len())
	tx.db.clear(allSlots)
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
func (tx *Tx) FlushDatabase() {
	db, database := tx.db, tx.frame.database
	db.notePeak()
	tx.wrote = true
	tx.version++
	switch slot := virtualSlot(database); {
	case database != 0:
		tx.seen = max(tx.seen, db.slot(slot).appliedSeq)
		if tx.recording && (db.slot(slot).Len() > 0 || db.hasImports(slot)) {
			record := tx.startEffect(opFlushDatabase, slot)
			tx.buffers.record = record
		}
		db.stripe(slot).changes += int64(db.lenOf(database))
		db.clearSlot(slot)
	case db.lenOfNumbered() == 0:
		tx.clearAll() // which the first release can apply too
	default:
		db.stripes[0].changes += int64(db.lenOf(0))
		db.clear(slots.Count)
		tx.memory = db.memory.Load()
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
	if len(due) == end {
		tx.db.clear(end)
		tx.memory = tx.db.memory.Load()
	} else {
		for _, slot := range due {
			tx.db.clearSlot(slot)
		}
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

// clear empties the slots below end. If the rest hold little, its time does not grow with the keys that go. It needs all locks.
func (db *DB) clear(end int) {
	var goingKeys int
	var goingBytes, keptBytes int64
	for slot := range db.slots {
		if s := &db.slots[slot]; slot < end {
			goingKeys, goingBytes = goingKeys+s.Len(), goingBytes+s.bytes
		} else {
			keptBytes += s.bytes
		}
	}
	if goingKeys > maxClear && keptBytes < goingBytes/keptShare {
		db.discard(end)
		return
	}
	for slot := range end {
		db.clearSlot(slot)
	}
}

// discard empties the slots below end by starting on a new arena, to which it copies the
// rest. It gives the old one back in the background. end is slots.Count or allSlots.
func (db *DB) discard(end int) {
	for slot := range end {
		s := &db.slots[slot]
		s.copies.slotCleared()
		db.setImports(slot, nil)
		s.Forget()
		db.sampling.markStale(slot)
		s.version, s.bytes = s.version+1, 0
		db.countsOf(slot).zero()
	}
	db.objectBytes.Store(0)
	old, fresh := db.memory.Load(), new(table.Memory)
	for stripe := range db.stripes {
		st := &db.stripes[stripe]
		oldObjects := st.objects
		if st.objects = (objects{}); end == allSlots {
			st.soonest.Store(0)
		}
		for slot := end + stripe; slot < allSlots; slot += stripeCount {
			db.slot(slot).Transplant(old, fresh, slot, func(e table.Entry) { db.rehold(st, &oldObjects, e) })
		}
	}
	db.ghosts.Store(nil)
	db.memory.Store(fresh)
	db.discarding.Go(old.Discard)
}
