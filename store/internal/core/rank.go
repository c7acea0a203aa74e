package core

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// This file picks eviction's victims. Eight keys are ranked for each, and none of them is in
// the processor's cache. So all are listed first, and then loaded well ahead of their turn.
const rankAhead = 24

// rank adds candidates from the hand's stripe.
func (v *evictor) rank(env Env, want int) {
	tx, stripe := v.tx, v.hand.stripe()
	if !tx.tryBegin(&v.locker, stripe, env) {
		v.hand, v.passed = stripeStart(stripe+1), true
		return
	}
	defer tx.end()
	for v.hand.stripe() == stripe && v.seen < want {
		v.list(stripe, want-v.seen)
		v.rankListed(&tx.db.stripes[stripe])
	}
	v.hashVictims()
}

// list moves the hand over at least n keys, or to the end of the stripe.
func (v *evictor) list(stripe, n int) {
	db, mem := v.tx.db, v.tx.memory
	v.refs, v.slots = v.refs[:0], v.slots[:0]
	for v.hand.stripe() == stripe && len(v.refs) < n {
		slot, next := v.hand.slot(), uint64(0)
		if further := slot + 4*stripeCount; further < allSlots {
			arena.PrefetchValue(db.slot(further))
			db.slot(slot + 2*stripeCount).PrefetchScan(mem)
		}
		if db.slot(slot).Len() > 0 && db.mayEvict(slot, v.tx.env) {
			v.refs, next = db.slot(slot).Scan(mem, v.hand.cursor(), sampleSize/4, v.policy.Volatile(), v.refs)
		}
		for len(v.slots) < len(v.refs) {
			v.slots = append(v.slots, int32(slot))
		}
		v.hand = v.hand.advance(next)
	}
}

func (v *evictor) rankListed(st *stripe) {
	tx, mem := v.tx, v.tx.memory
	clock, volatile := tx.clock(), v.policy.Volatile()
	for _, ref := range v.refs[:min(rankAhead, len(v.refs))] {
		mem.PrefetchHead(ref)
	}
	for i, ref := range v.refs {
		if i+rankAhead < len(v.refs) {
			mem.PrefetchHead(v.refs[i+rankAhead])
		}
		e := table.Entry(mem.Bytes(ref))
		var deadline int64
		if volatile { // it lies at the far end of the entry
			if deadline = e.Times().Deadline; deadline == 0 {
				continue
			}
		}
		v.seen++
		rank := v.policy.Rank(usage.Usage(e.Usage()), clock, st.sizeOf(e), deadline, tx.random(), &v.calibration)
		if len(v.victims) < victimsPerSample || rank < v.victims[victimsPerSample-1].rank {
			v.queue(candidate{rank: rank, ref: ref, usage: e.Usage(), slot: v.slots[i]})
		}
	}
}

// queue keeps the lowest candidates, in rising order.
func (v *evictor) queue(c candidate) {
	i := min(len(v.victims), victimsPerSample-1)
	v.victims = v.victims[:i]
	for i > 0 && v.victims[i-1].rank > c.rank {
		i--
	}
	v.victims = slices.Insert(v.victims, i, c)
}

// hashVictims must run before the lock of the new candidates is given up.
func (v *evictor) hashVictims() {
	mem, ghosts := v.tx.memory, v.tx.db.ghosts.Load()
	for i := range v.victims {
		c := &v.victims[i]
		if c.hashed {
			continue
		}
		c.hash, c.hashed = table.Hash(table.Entry(mem.Bytes(c.ref)).Key()), true
		mem.Prefetch(c.ref, 2) // a new key will take its place
		if ghosts != nil {
			arena.PrefetchValue(ghosts.Home(c.hash))
		}
	}
}
