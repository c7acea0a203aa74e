package ownership

import (
	"fmt"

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
	if len(b.Meta) == 0 && l.HighestEpoch() == 0 && !l.Growing {
		return nil // a blank shard stays blank
	}
	l.Follows, l.Unassigned = slotlist.GossipVersion{Generation: b.Generation}, data.Unassigned
	l.DropUnassigned(slotset.ClaimedBy(l.Claims))
	outdated := l.Outdated(data)
	if loss := describeLoss(b, l, outdated); loss != "" && e.OnLoss != nil {
		e.OnLoss(b.Shard, b.GenerationNumber, loss)
	}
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

// describeLoss says what a new generation with the list l lacks of its shard's data, or returns "".
func describeLoss(b replication.Bootstrap, l slotlist.List, outdated slots.Set) string {
	claimed := slotset.ClaimedBy(l.Claims)
	cause := "restarted its shard, which had lost its quorum"
	if b.TakeOver {
		cause = "was told to take its shard over"
	}
	switch {
	case claimed.Len() == 0:
		return ""
	case b.MachineMeta == nil:
		return fmt.Sprintf("%s; no complete copy was left, so all keys of its %d slots are lost", cause, claimed.Len())
	case outdated.Len() > 0:
		return fmt.Sprintf("%s; the keys of %d slots are lost, as it had missed their arrival", cause, outdated.Len())
	case b.MayLackWrites:
		return cause + "; its copy may lack the last acknowledged writes"
	}
	return ""
}
