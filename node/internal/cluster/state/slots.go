package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file says how the slots of the node's own shard stand, by its log and by gossip.

// Accepted reports whether id is the last handoff that the shard accepted from source.
func (s *State) Accepted(source, id string) bool {
	last, ok := s.Owned.Accepted[source]
	return ok && last == id
}

// Frozen reports whether slot is in the open handoff.
func (s *State) Frozen(slot int) bool {
	within := func(r slots.Range) bool { return r.First <= slot && slot <= r.Last }
	return s.Owned.Handoff != nil && slices.ContainsFunc(s.Owned.Handoff.Slots, within)
}

// Holds reports whether the shard serves slot, or has frozen it.
func (s *State) Holds(slot int) bool { return s.View.Slots.Has(slot) || s.Frozen(slot) }

// Stranded reports whether a handoff is open whose target has no node left in the cluster.
// A forgotten node may still run and serve the slots, so only an operator can end such a handoff.
func (s *State) Stranded() bool {
	h := s.Owned.Handoff
	return h != nil && len(s.Topology.Members(h.Target)) == 0
}

// HandoffError explains why the open handoff is in the way, and what to do about it.
func (s *State) HandoffError() error {
	if !s.Stranded() {
		return slotlist.ErrMoving
	}
	var bounds []string
	for _, r := range s.Owned.Handoff.Slots {
		bounds = append(bounds, fmt.Sprint(r.First, r.Last))
	}
	return fmt.Errorf("slots are frozen, since the shard that they were moving to has left the cluster and may be serving them. "+
		"Bring it back with CLUSTER MEET. If it has stopped for good, CLUSTER ADDSLOTSRANGE %s on %s takes them back, empty",
		strings.Join(bounds, " "), s.Topology.Self().Addr())
}

// Kept returns the slots whose keys count: those that the shard claims, has frozen or has unassigned.
func (s *State) Kept() slots.Set {
	kept, unclaimed := slotset.ClaimedBy(s.Owned.Claims), s.Owned.Unassigned
	if h := s.Owned.Handoff; h != nil {
		unclaimed = slices.Concat(unclaimed, h.Slots)
	}
	for _, r := range unclaimed {
		kept.Add(r)
	}
	return kept
}

// Lost returns the kept slots that the shard should let go of.
func (s *State) Lost() slots.Set {
	lost := slotset.Without(s.Kept(), s.Topology.Unbeaten(s.Status.Shard, s.Owned.Claims))
	if !s.Stranded() {
		lost = slotset.Without(lost, s.Owned.Frozen()) // the target's verdict decides those
	}
	unassigned := slotset.Without(slotset.Of(s.Owned.Unassigned), slotset.ClaimedBy(s.Owned.Claims))
	lost = slotset.Without(lost, unassigned)
	for _, r := range s.Owned.Unassigned {
		for slot := r.First; slot <= r.Last; slot++ {
			if owner := s.Topology.Owner(slot); owner != "" && owner != s.Status.Shard {
				lost.Add(slots.Range{First: slot, Last: slot})
			}
		}
	}
	return lost
}
