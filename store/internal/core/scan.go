package core

import (
	"math/rand/v2"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// A hand is a place in a walk over all keys: a position, above a cursor in that
// position's table. Positions order the slots stripe by stripe.
type hand uint64

const handEnd hand = allSlots << table.CursorBits

func (h hand) stripe() int { return int(h>>table.CursorBits) / slotsPerStripe }

func (h hand) slot() int { return int(h>>table.CursorBits)%slotsPerStripe*stripeCount + h.stripe() }

func (h hand) cursor() uint64 { return uint64(h) % (1 << table.CursorBits) }

// advance moves to a table's next cursor, where 0 means the next slot.
func (h hand) advance(cursor uint64) hand {
	if cursor == 0 {
		cursor = 1 << table.CursorBits
	}
	return h - hand(h.cursor()) + hand(cursor)
}

// skipVirtual moves past the virtual slots, which come last in a stripe.
func (h hand) skipVirtual() hand {
	if isVirtual(h.slot()) {
		return stripeStart(h.stripe() + 1)
	}
	return h
}

func stripeStart(stripe int) hand { return hand(stripe*slotsPerStripe) << table.CursorBits }

func slotStart(slot int) hand {
	return stripeStart(slot%stripeCount) + hand(slot/stripeCount)<<table.CursorBits
}

func (e Env) serves(slot int) bool { return e.Slots == nil || e.Slots.Has(realSlot(slot)) }

// Scan visits about count keys of the selected database from a cursor on, and returns the next cursor. A
// scan starts and ends with 0, and visits each key that exists throughout at least
// once. The command must have no keys; visit must not use the Tx but for Out.
func (tx *Tx) Scan(cursor uint64, count int, visit func(key []byte, id TypeID)) uint64 {
	if tx.frame.database != 0 {
		return table.Shorten(tx.scanNumbered(table.Lengthen(cursor%(1<<table.ShortCursorBits)), count, visit))
	}
	// Clients get the slot in the low bits, below a short cursor, so that few keys make small numbers.
	slot, short := int(cursor%slots.Count), cursor/slots.Count
	if short >= 1<<table.ShortCursorBits {
		return 0
	}
	h := tx.scan(slotStart(slot)+hand(table.Lengthen(short)), count, visit)
	return table.Shorten(h.cursor())*slots.Count + uint64(h.slot())
}

// scan is Scan in database 0, from a hand to the next.
func (tx *Tx) scan(h hand, count int, visit func(key []byte, id TypeID)) hand {
	var refs []arena.Ref
	leastStep := max(count/2, 1) // finer steps would lengthen the cursor
	for h < handEnd && count > 0 {
		stripe := h.stripe()
		borrowed := tx.borrowLock(stripe)
		mem := tx.db.memory.Load()
		tx.seen = max(tx.seen, tx.db.stripes[stripe].appliedSeq)
		for budget := table.WholeLeaf; h.stripe() == stripe && count > 0 && budget > 0; {
			s, next := tx.db.slot(h.slot()), uint64(0)
			if refs = refs[:0]; s.Len() > 0 && tx.env.serves(h.slot()) {
				refs, next = s.ScanRound(mem, h.cursor(), max(count, leastStep), refs)
			}
			tx.visitLive(mem, refs, visit)
			h, count, budget = h.advance(next).skipVirtual(), count-len(refs), budget-len(refs)
		}
		tx.db.unlock(borrowed)
	}
	return h % handEnd
}

// scanNumbered is Scan in any other database, whose lock the command has. The cursors are those of its table.
func (tx *Tx) scanNumbered(cursor uint64, count int, visit func(key []byte, id TypeID)) uint64 {
	s, leastStep := tx.db.slot(virtualSlot(tx.frame.database)), max(count/2, 1)
	tx.seen = max(tx.seen, s.appliedSeq)
	if s.Len() == 0 {
		return 0
	}
	var refs []arena.Ref
	for more := true; more; more = cursor != 0 && count > 0 {
		refs, cursor = s.ScanRound(tx.memory, cursor, max(count, leastStep), refs[:0])
		tx.visitLive(tx.memory, refs, visit)
		count -= len(refs)
	}
	return cursor
}

func (tx *Tx) visitLive(mem *table.Memory, refs []arena.Ref, visit func(key []byte, id TypeID)) {
	for i := range refs {
		if e := entryAt(mem, refs, i); tx.live(e) {
			visit(e.Key(), TypeID(e.Kind()&^onHeap))
		}
	}
}

func (tx *Tx) live(e table.Entry) bool {
	deadline := e.Times().Deadline
	return deadline == 0 || deadline >= tx.env.Now
}

// Len returns the number of keys in the selected database. The command must have the AllKeys flag.
func (tx *Tx) Len() int {
	for held := tx.held; held != 0; held &= held - 1 {
		tx.seen = max(tx.seen, tx.db.stripes[held.first()].appliedSeq)
	}
	return tx.db.lenOf(tx.frame.database)
}

// RandomKey returns a copy of some key, or nil if there is none.
func (tx *Tx) RandomKey() (key []byte) {
	const sample = 16
	seen := 0
	pick := func(candidate []byte, _ TypeID) {
		if seen++; rand.IntN(seen) == 0 {
			key = append([]byte{}, candidate...)
		}
	}
	step := func(cursor uint64) uint64 { return tx.scanNumbered(cursor, sample, pick) }
	cursor := rand.Uint64N(1 << table.CursorBits)
	if tx.frame.database == 0 {
		step = func(cursor uint64) uint64 { return uint64(tx.scan(hand(cursor), sample, pick)) }
		cursor = uint64(tx.randomHand())
	}
	for laps := 0; laps < 2 && seen == 0; {
		if cursor = step(cursor); cursor == 0 {
			laps++
		}
	}
	return key
}

// randomHand returns a place in a slot that is chosen by its share of the keys.
func (tx *Tx) randomHand() hand {
	n := int64(rand.IntN(tx.db.lenOf(0) + 1))
	stripe := 0
	for ; stripe < stripeCount-1 && n >= tx.db.stripes[stripe].keys.Load(); stripe++ {
		n -= tx.db.stripes[stripe].keys.Load()
	}
	defer tx.db.unlock(tx.borrowLock(stripe))
	for h := stripeStart(stripe); h.stripe() == stripe; h = h.advance(0).skipVirtual() {
		if n -= int64(tx.db.slot(h.slot()).Len()); n < 0 {
			return h + hand(rand.Uint64N(1<<table.CursorBits))
		}
	}
	return 0
}
