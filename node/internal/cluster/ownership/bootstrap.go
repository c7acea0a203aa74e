package ownership

import (
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// ListForGeneration returns the slot list of a new generation, and drops the keys that do not go with it.
func (e *Editor) ListForGeneration(b replication.Bootstrap) []byte {
	if len(e.node.Gossip.Topology().Members(b.Shard)) == 0 {
		return b.Meta // a new shard
	}
	own, ownErr := slotlist.Parse(b.Meta)
	data, dataErr := slotlist.Parse(b.MachineMeta)
	if ownErr != nil || dataErr != nil {
		return b.Meta // the next State reports a list that cannot be read
	}
	if !b.TakeOver { // which has asked already, and for longer
		e.node.Refresh(e.node.Timeout() / 2)
	}
	l := own.CaughtUp(e.node.Gossip.Topology().Shard(b.Shard), b.TakeOver || len(b.Meta) == 0)
	if len(b.Meta) == 0 && l.HighestEpoch() == 0 {
		return nil // a blank shard stays blank
	}
	l.Follows, l.Unassigned = slotlist.GossipVersion{Generation: b.Generation}, data.Unassigned
	l.DropUnassigned(slotset.ClaimedBy(l.Claims))
	outdated := l.Outdated(data)
	if !slotset.IsEmpty(outdated) && !e.node.Keyspace.Empty() {
		e.node.Logger.Warn("this node has missed the arrival of some slots, which start empty", "slots", outdated.Ranges())
		for slot := range slots.Count {
			if outdated.Has(slot) {
				if err := e.node.Keyspace.Load(slot, nil, 0); err != nil {
					panic("ownership: broken invariant: an empty image always loads")
				}
			}
		}
	}
	return l.Encode()
}
