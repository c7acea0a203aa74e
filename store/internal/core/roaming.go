package core

import (
	"cmp"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// A roaming scan may take its next step in another keyspace: that of the next slot's owner, or of a
// new master. Each process orders a slot's keys by a hash with its own seed. So a cursor that stops within
// a slot bears the mark of its keyspace, and any other begins that slot again.

// marks is how many there are. More would lengthen cursors, which some clients keep in 32 bits.
const marks = 1 << 12

// mark returns a table's cursor as a client gets it. 0 stays 0.
func (db *DB) mark(cursor uint64) uint64 {
	if cursor == 0 {
		return 0
	}
	return table.Shorten(cursor)*marks + db.scanMark
}

// unmark undoes mark, or returns 0 for the cursor of another keyspace.
func (db *DB) unmark(marked uint64) uint64 {
	if marked%marks != db.scanMark {
		return 0
	}
	return table.Lengthen(marked / marks % (1 << table.ShortCursorBits))
}

// errSlotNotHere is for a slot that is frozen, or whose next master is not known yet.
const errSlotNotHere protocol.Error = "TRYAGAIN The slot of this cursor is changing hands"

// CheckRoam redirects a cursor of Roam, unless this is the master of its slot.
func (tx *Tx) CheckRoam(cursor uint64) error {
	slot := int(cursor % slots.Count)
	if tx.env.Slots == nil || tx.frame.database != 0 || tx.env.serves(slot) && !tx.env.Replica {
		return nil
	}
	return cmp.Or(tx.db.Redirect(slot), errSlotNotHere)
}

// Roam is Scan for a Tx that is Roaming, and for SCAN with BYSLOT. In database 0 it walks the slots in order, with the
// slot in the cursor's low bits, and stops at the first that is not served here.
func (tx *Tx) Roam(cursor uint64, count int, visit func(key []byte, id TypeID)) uint64 {
	if tx.frame.database != 0 {
		return tx.db.mark(tx.scanNumbered(tx.db.unmark(cursor), count, visit))
	}
	slot, within := int(cursor%slots.Count), tx.db.unmark(cursor/slots.Count)
	if !tx.env.serves(slot) {
		return uint64(slot) + slots.Count // the start of the slot, but never the 0 that ends a scan
	}
	var refs []arena.Ref
	for leastStep := max(count/2, 1); slot < slots.Count && tx.env.serves(slot) && count > 0; {
		borrowed := tx.borrowLock(slot % stripeCount)
		mem, s := tx.db.memory.Load(), tx.db.slot(slot)
		tx.seen = max(tx.seen, s.appliedSeq)
		if refs = refs[:0]; s.Len() > 0 {
			refs, within = s.ScanRound(mem, within, max(count, leastStep), refs)
		} else {
			within = 0
		}
		tx.visitLive(mem, refs, visit)
		tx.db.unlock(borrowed)
		if count -= len(refs); within == 0 {
			slot++
		}
	}
	return tx.db.mark(within)*slots.Count + uint64(slot%slots.Count)
}
