package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// This file decides which slots a new generation of a shard starts with.
//
// The founder's record replaces the shard's old one on every node. If the founder was away
// while slots arrived, and went by its own list, they would have no owner for good. Gossip can
// be behind too, and going by that would claim slots that were given away. So the later wins.

// recordVersion orders a shard's records in gossip.
type recordVersion struct {
	Generation uint64 `json:"generation"`
	Term       uint64 `json:"term"`
	Revision   uint64 `json:"revision"`
}

func (v recordVersion) before(record gossip.Shard) bool {
	return cmp.Or(cmp.Compare(v.Generation, record.Generation), cmp.Compare(v.Term, record.Term), cmp.Compare(v.Revision, record.Revision)) < 0
}

// caughtUp returns o with what gossip has heard of the shard since. The list of an older build
// does not say which is later. If it may be stale, the founder claims what either of them does.
func (o ownership) caughtUp(record gossip.Shard, mayBeStale bool) ownership {
	dated := o.Follows != recordVersion{}
	if dated && !o.Follows.before(record) {
		return o
	}
	if !dated && !mayBeStale {
		return o
	}
	heard := ownership{Claims: record.Claims}.epochs()
	var changed slots.Set
	o.reclaim(func(slot int, own uint64) uint64 {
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
	o.unfreeze(changed)
	o.Epoch, o.Heir = max(o.Epoch, record.Epoch), cmp.Or(record.Heir, o.Heir)
	o.markArrived()
	return o
}

// outdated returns the slots of o in which data that goes with another list may be out of date.
// A slot that has arrived since has a new epoch, even if the shard owned it before. So has every slot
// after CLUSTER BUMPEPOCH, which gives them the shard's own. Their keys stay: they may be the last copy.
func (o ownership) outdated(data ownership) (set slots.Set) {
	had := data.epochs()
	for slot, epoch := range o.epochs() {
		bumped := had[slot] != 0 && epoch == o.Epoch && o.Epoch != data.Epoch
		if epoch != 0 && epoch != had[slot] && !bumped {
			set.Add(slots.Range{First: slot, Last: slot})
		}
	}
	return set
}

// founding returns the slot list of a new generation, and drops the keys that do not go with it.
func (c *Cluster) founding(f replication.Founding) []byte {
	if len(c.gossip.Topology().Members(f.Shard)) == 0 {
		return f.Meta // a new shard
	}
	own, ownErr := parseOwnership(f.Meta)
	data, dataErr := parseOwnership(f.MachineMeta)
	if ownErr != nil || dataErr != nil {
		return f.Meta // the next Picture reports a list that cannot be read
	}
	if !f.TakeOver { // which has asked already, and for longer
		c.refresh(time.Duration(c.timeout.Load()) / 2)
	}
	o := own.caughtUp(c.gossip.Topology().Shard(f.Shard), f.TakeOver || len(f.Meta) == 0)
	if len(f.Meta) == 0 && o.highestEpoch() == 0 {
		return nil // a blank shard stays blank
	}
	o.Follows, o.Unassigned = recordVersion{Generation: f.Generation}, data.Unassigned
	o.dropUnassigned(ClaimedBy(o.Claims))
	if outdated := o.outdated(data); !isEmpty(outdated) && !c.opts.Keyspace.Empty() {
		c.opts.Logger.Warn("this node has missed the arrival of some slots, which start empty", "slots", outdated.Ranges())
		for slot := range slots.Count {
			if outdated.Has(slot) {
				must(c.opts.Keyspace.Load(slot, nil, 0) == nil, "an empty image always loads")
			}
		}
	}
	return o.encode()
}

// refresh asks the other nodes what they know. One that has just started knows only its file.
func (c *Cluster) refresh(limit time.Duration) {
	ctx, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	c.gossip.Refresh(ctx)
}
