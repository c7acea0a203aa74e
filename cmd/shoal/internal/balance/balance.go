// Package balance plans which slots to move so that shards carry equal weight. It does no I/O.
//
// A slot that weighs more than a tenth of a shard's share is heavy. Heavy slots
// move only away from other heavy slots; the light ones then fill up around them,
// taken in runs from the top of each shard so that ranges stay whole.
package balance

import (
	"cmp"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// Shard is a shard before the moves.
type Shard struct {
	Slots []int // rising
	// Leaving says that it must end with no slots.
	Leaving bool
}

// Move is slots that go from one shard to another, by their indexes.
type Move struct {
	From, To int
	Slots    []slots.Range
}

type pan struct {
	index        int
	leaving      bool
	heavy, light []int
	pinned, load int64 // the weight of the heavy slots, and of all
	target       int64
}

// Plan returns the moves that even out weight, which is indexed by slot. There are
// none if every shard is within tolerance of its share. At least one shard must stay.
func Plan(shards []Shard, weight []int64, tolerance float64) []Move {
	all, staying := weigh(shards, weight)
	goes := map[int]int{} // slot to shard
	partHeavy(all, staying, weight, goes)
	setTargets(all, staying)
	uneven := slices.ContainsFunc(all, func(p *pan) bool {
		return p.leaving || math.Abs(float64(p.load-p.target)) > tolerance*float64(p.target)
	})
	if !uneven && len(goes) == 0 {
		return nil
	}
	var to *pan
	for _, from := range all {
		moving := false
		for _, slot := range slices.Backward(from.light) {
			w := weight[slot]
			if !from.leaving && (from.load <= from.target || 2*(from.load-from.target) < w || w == 0 && !moving) {
				continue
			}
			if to == nil || to.load >= to.target {
				to = slices.MaxFunc(staying, func(a, b *pan) int { return cmp.Compare(a.target-a.load, b.target-b.load) })
			}
			goes[slot], moving = to.index, true
			from.load, to.load = from.load-w, to.load+w
		}
	}
	return group(shards, goes)
}

func weigh(shards []Shard, weight []int64) (all, staying []*pan) {
	var total int64
	for i, s := range shards {
		p := &pan{index: i, leaving: s.Leaving}
		for _, slot := range s.Slots {
			p.load += weight[slot]
		}
		if all, total = append(all, p), total+p.load; !s.Leaving {
			staying = append(staying, p)
		}
	}
	limit := max(total/int64(10*len(staying)), 1)
	for i, p := range all {
		for _, slot := range shards[i].Slots {
			if weight[slot] > limit {
				p.heavy, p.pinned = append(p.heavy, slot), p.pinned+weight[slot]
			} else {
				p.light = append(p.light, slot)
			}
		}
	}
	return all, staying
}

// partHeavy moves heavy slots out of shards that no moving of light ones could bring down to their share.
func partHeavy(all, staying []*pan, weight []int64, goes map[int]int) {
	share := totalLoad(all) / int64(len(staying))
	for _, from := range all {
		slices.SortStableFunc(from.heavy, func(a, b int) int { return cmp.Compare(weight[a], weight[b]) })
		for _, slot := range from.heavy {
			w := weight[slot]
			to := slices.MinFunc(staying, func(a, b *pan) int { return cmp.Compare(a.pinned, b.pinned) })
			if from.leaving || from.pinned > share && to.pinned+w < from.pinned {
				goes[slot] = to.index
				from.pinned, from.load, to.pinned, to.load = from.pinned-w, from.load-w, to.pinned+w, to.load+w
			}
		}
	}
}

func totalLoad(pans []*pan) (total int64) {
	for _, p := range pans {
		total += p.load
	}
	return total
}

// setTargets shares the weight out equally, except that no shard can go below its
// heavy slots. Of equal shares the fuller shards get those that are rounded up.
func setTargets(all, staying []*pan) {
	left := totalLoad(all)
	order := slices.SortedStableFunc(slices.Values(staying), func(a, b *pan) int {
		return cmp.Or(cmp.Compare(b.pinned, a.pinned), cmp.Compare(b.load, a.load))
	})
	for i, p := range order {
		rest := int64(len(order) - i)
		p.target = max(p.pinned, (left+rest-1)/rest)
		left -= p.target
	}
}

func group(shards []Shard, goes map[int]int) (moves []Move) {
	for from, s := range shards {
		sets := map[int]*slots.Set{}
		for _, slot := range s.Slots {
			if to, ok := goes[slot]; ok && to != from {
				sets[to] = cmp.Or(sets[to], &slots.Set{})
				sets[to].Add(slots.Range{First: slot, Last: slot})
			}
		}
		for to := range shards {
			if set := sets[to]; set != nil {
				moves = append(moves, Move{From: from, To: to, Slots: set.Ranges()})
			}
		}
	}
	return moves
}
