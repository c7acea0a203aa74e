package core

import (
	"math"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// This file picks eviction's victims. Up to eight keys are ranked for each, and none of them is in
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
	for v.hand.stripe() == stripe && v.quota.Ranked() < want {
		v.list(stripe, want-v.quota.Ranked())
		v.rankListed(&tx.db.stripes[stripe])
		v.keepLowest()
	}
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
	v.order = v.order[:0]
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
		v.quota.Note(usage.Usage(e.Usage()))
		rank := v.policy.Rank(usage.Usage(e.Usage()), clock, st.sizeOf(e), deadline, tx.random(), &v.calibration)
		v.order = append(v.order, standing(rank, i))
	}
}

// A standing is a key's rank, followed by its index in the evictor's refs. So of equal ranks the earlier key goes first.
const indexBits = 13

// The refs are fewer than a sample and a whole leaf. This does not compile if those outgrow the index.
const _ = uint(1<<indexBits - sampleSize - table.WholeLeaf)

func standing(rank int64, index int) int64 {
	const highest = math.MaxInt64 >> indexBits // as a deadline, it is in 35,000 years
	return min(rank, highest)<<indexBits | int64(index)
}

// keepLowest merges the lowest of the ranked keys into the victims, which are in rising order.
// It must run before their lock is given up.
func (v *evictor) keepLowest() {
	sortLowest(v.order, v.most)
	mem := v.tx.memory
	earlier, fresh, merged := v.victims, v.order, v.merged[:0]
	for len(merged) < v.most && len(earlier)+len(fresh) > 0 {
		if len(fresh) == 0 || len(earlier) > 0 && earlier[0].rank <= fresh[0]>>indexBits {
			merged, earlier = append(merged, earlier[0]), earlier[1:]
			continue
		}
		rank, i := fresh[0]>>indexBits, fresh[0]&(1<<indexBits-1)
		e := table.Entry(mem.Bytes(v.refs[i]))
		hash := table.Hash(e.Key())
		merged, fresh = append(merged, candidate{rank, v.refs[i], e.Usage(), hash, v.slots[i]}), fresh[1:]
	}
	v.victims, v.merged = merged, v.victims
}
