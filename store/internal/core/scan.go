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

const handEnd hand = slots.Count << table.CursorBits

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

func stripeStart(stripe int) hand { return hand(stripe*slotsPerStripe) << table.CursorBits }

func slotStart(slot int) hand {
	return stripeStart(slot%stripeCount) + hand(slot/stripeCount)<<table.CursorBits
}

func (e Env) serves(slot int) bool { return e.Slots == nil || e.Slots.Has(slot) }

// Scan visits about count keys from a cursor on, and returns the next cursor. A
// scan starts and ends with 0, and visits each key that exists throughout at least
// once. The command must have no keys; visit must not use the Tx but for Out.
func (tx *Tx) Scan(cursor uint64, count int, visit func(key []byte, id TypeID)) uint64 {
	// Clients get the slot in the low bits, below a short cursor, so that few keys make small numbers.
	slot, short := int(cursor%slots.Count), cursor/slots.Count
	if short >= 1<<table.ShortCursorBits {
		return 0
	}
	h := tx.scan(slotStart(slot)+hand(table.Lengthen(short)), count, visit)
	return table.Shorten(h.cursor())*slots.Count + uint64(h.slot())
}

// scan is Scan from a hand to the next.
func (tx *Tx) scan(h hand, count int, visit func(key []byte, id TypeID)) hand {
	var refs []arena.Ref
	leastStep := max(count/2, 1) // finer steps would lengthen the cursor
	for h < handEnd && count > 0 {
		stripe := h.stripe()
		borrowed := lockOf(stripe) &^ tx.held
		tx.db.lock(borrowed)
		mem := tx.db.memory.Load()
		tx.seen = max(tx.seen, tx.db.stripes[stripe].appliedSeq)
		for budget := table.WholeLeaf; h.stripe() == stripe && count > 0 && budget > 0; {
			s, next := tx.db.slot(h.slot()), uint64(0)
			if refs = refs[:0]; s.Len() > 0 && tx.env.serves(h.slot()) {
				refs, next = s.ScanRound(mem, h.cursor(), max(count, leastStep), refs)
			}
			for i := range refs {
				if e := entryAt(mem, refs, i); tx.live(e) {
					visit(e.Key(), TypeID(e.Kind()&^onHeap))
				}
			}
			h, count, budget = h.advance(next), count-len(refs), budget-len(refs)
		}
		tx.db.unlock(borrowed)
	}
	return h % handEnd
}

func (tx *Tx) live(e table.Entry) bool {
	deadline := e.Times().Deadline
	return deadline == 0 || deadline >= tx.env.Now
}

// Len returns the number of keys. The command must have the AllKeys flag.
func (tx *Tx) Len() int {
	for i := range tx.db.stripes {
		tx.seen = max(tx.seen, tx.db.stripes[i].appliedSeq)
	}
	return tx.db.Len()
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
	for h, laps := tx.randomHand(), 0; laps < 2 && seen == 0; {
		if h = tx.scan(h, sample, pick); h == 0 {
			laps++
		}
	}
	return key
}

// randomHand returns a place in a slot that is chosen by its share of the keys.
func (tx *Tx) randomHand() hand {
	n := int64(rand.IntN(tx.db.Len() + 1))
	stripe := 0
	for ; stripe < stripeCount-1 && n >= tx.db.stripes[stripe].keys.Load(); stripe++ {
		n -= tx.db.stripes[stripe].keys.Load()
	}
	borrowed := lockOf(stripe) &^ tx.held
	tx.db.lock(borrowed)
	defer tx.db.unlock(borrowed)
	for h := stripeStart(stripe); h.stripe() == stripe; h = h.advance(0) {
		if n -= int64(tx.db.slot(h.slot()).Len()); n < 0 {
			return h + hand(rand.Uint64N(1<<table.CursorBits))
		}
	}
	return 0
}
