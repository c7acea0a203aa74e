package slots

import "iter"

// Claim says that a shard took a range of slots at an epoch, which is at least 1.
type Claim struct {
	Range
	Epoch uint64 `json:"epoch"`
}

// Table records the owner of every slot. In the zero Table no slot has one.
type Table struct {
	holders []holder
	// held gives each slot's place in holders, counted from 1. Every node builds a new Table
	// for every slot that moves, so it is small and gives the collector nothing to scan.
	held [Count]uint32
}

type holder struct {
	shard string
	epoch uint64
}

func (h holder) yields(shard string, epoch uint64) bool {
	return epoch > h.epoch || epoch == h.epoch && shard <= h.shard
}

func (t *Table) holder(slot int) holder {
	if t.held[slot] == 0 {
		return holder{}
	}
	return t.holders[t.held[slot]-1]
}

// runs cuts r where its holder changes.
func (t *Table) runs(r Range) iter.Seq2[Range, holder] {
	return func(yield func(Range, holder) bool) {
		for first, next := r.First, r.First; first <= r.Last; first = next {
			for held := t.held[first]; next <= r.Last && t.held[next] == held; {
				next++
			}
			if !yield(Range{First: first, Last: next - 1}, t.holder(first)) {
				return
			}
		}
	}
}

// Merge gives shard every claimed slot for which it has the highest epoch so
// far. At equal epochs the lower shard id wins.
func (t *Table) Merge(shard string, claims []Claim) {
	for _, c := range claims {
		t.holders = append(t.holders, holder{shard, c.Epoch})
		place := uint32(len(t.holders))
		for run, h := range t.runs(c.Range) {
			if h.yields(shard, c.Epoch) {
				for slot := run.First; slot <= run.Last; slot++ {
					t.held[slot] = place
				}
			}
		}
	}
}

// Unbeaten returns the slots in a shard's claims for which no other shard has a better claim.
func (t *Table) Unbeaten(shard string, claims []Claim) (set Set) {
	for _, c := range claims {
		for run, h := range t.runs(c.Range) {
			if h.shard == shard || h.yields(shard, c.Epoch) {
				set.Add(run)
			}
		}
	}
	return set
}

// Owner returns the shard that owns slot, or "" if none does.
func (t *Table) Owner(slot int) string { return t.holder(slot).shard }

// Ranges returns each owner's slots as the fewest ranges, in order.
func (t *Table) Ranges() map[string][]Range {
	ranges := map[string][]Range{}
	for run, h := range t.runs(Range{Last: Count - 1}) {
		switch own := ranges[h.shard]; {
		case h.shard == "":
		case len(own) > 0 && own[len(own)-1].Last == run.First-1:
			own[len(own)-1].Last = run.Last
		default:
			ranges[h.shard] = append(own, run)
		}
	}
	return ranges
}
