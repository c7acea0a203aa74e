package slotlist

import (
	"cmp"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// This file decides which slots a new generation of a shard starts with.
//
// The founder's record replaces the shard's old one on every node. If the founder was away
// while slots arrived, and went by its own list, they would have no owner for good. Gossip can
// be behind too, and going by that would claim slots that were given away. So the later wins.

// GossipVersion orders a shard's records in gossip.
type GossipVersion struct {
	Generation uint64 `json:"generation"`
	Term       uint64 `json:"term"`
	Revision   uint64 `json:"revision"`
}

func (v GossipVersion) before(record gossip.Shard) bool {
	return cmp.Or(cmp.Compare(v.Generation, record.Generation), cmp.Compare(v.Term, record.Term), cmp.Compare(v.Revision, record.Revision)) < 0
}

// CaughtUp returns l with what gossip has heard of the shard since. The list of an older build
// does not say which is later. If it may be stale, the founder claims what either of them does.
func (l List) CaughtUp(record gossip.Shard, mayBeStale bool) List {
	dated := l.Follows != GossipVersion{}
	if dated && !l.Follows.before(record) {
		return l
	}
	if !dated && !mayBeStale {
		return l
	}
	heard := List{Claims: record.Claims}.Epochs()
	var changed slots.Set
	l.Reclaim(func(slot int, own uint64) uint64 {
		epoch := heard[slot]
		if !dated {
			epoch = max(epoch, own)
		}
		if epoch != own {
			changed.Add(slots.Range{First: slot, Last: slot})
		}
		return epoch
	})
	// Their handoff is long over. Its verdict could take away slots that have come back since.
	l.Unfreeze(changed)
	l.Epoch, l.Heir = max(l.Epoch, record.Epoch), cmp.Or(record.Heir, l.Heir)
	l.Growing = record.Growing
	l.MarkArrived()
	return l
}

// Outdated returns the slots of l in which data that goes with another list may be out of date.
// A slot that has arrived since has a new epoch, even if the shard owned it before. So has every slot
// after CLUSTER BUMPEPOCH, which gives them the shard's own. Their keys stay: they may be the last copy.
func (l List) Outdated(data List) (set slots.Set) {
	had := data.Epochs()
	for slot, epoch := range l.Epochs() {
		bumped := had[slot] != 0 && epoch == l.Epoch && l.Epoch != data.Epoch
		if epoch != 0 && epoch != had[slot] && !bumped {
			set.Add(slots.Range{First: slot, Last: slot})
		}
	}
	return set
}
