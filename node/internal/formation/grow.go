package formation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

// This file grows a cluster, one shard at a time. A spare founds the shard, other spares fill
// its vacancies, and its master then takes its share of the slots.
//
// A shard too many would stay for good, so two spares must never found one each for the same place.
// A founder first says so in its record. It then needs the consent of most nodes that hold slots, and
// a node consents only if it knows of no other founder and no growing shard. Any two majorities share
// a node, and that node knows of the first founder when it answers the second.

// grow takes the step of a spare that no shard needs.
func (s State) grow() Step {
	spares := slices.DeleteFunc(s.available(nil), func(n Node) bool { return !n.Joins })
	if len(spares) < 1+s.Replicas || s.ObjectionTo(s.Self) != nil {
		return Step{}
	}
	masters := slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return !n.Serves })
	slices.SortStableFunc(spares, func(a, b Node) int { return cmp.Compare(closeness(a, masters), closeness(b, masters)) })
	turn := slices.IndexFunc(spares, func(n Node) bool { return n.ID == s.Self })
	if turn < 0 {
		return Step{}
	}
	// Even the first waits, since better placed nodes may be starting. The others act only if it does not.
	return Step{Action: Found, After: time.Duration(1+turn) * s.propagationDelay()}
}

// ObjectionTo says why a node may not found a shard now, or returns nil.
func (s State) ObjectionTo(founder string) error {
	if shards := s.ShardsWithSlots(); shards >= s.GrowTo {
		return fmt.Errorf("the cluster has %d shards already", shards)
	}
	if !s.AllServed() {
		return errors.New("not all slots are served")
	}
	for _, n := range s.Nodes {
		switch {
		case n.Growing, n.Founding && n.ID != founder: // even if it has failed: it may be growing unseen
			return fmt.Errorf("the node at %s is adding a shard", n.Addr())
		case !n.Places && !n.Failed:
			return fmt.Errorf("the node at %s runs an older version", n.Addr())
		}
	}
	return nil
}

// IsMajority reports whether nodes are most of those that hold slots, dead or alive.
func (s State) IsMajority(nodes []string) bool {
	margin := 0
	for _, n := range s.Nodes {
		switch {
		case len(s.Slots[n.Shard]) == 0:
		case slices.Contains(nodes, n.ID):
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}

// ShardsWithSlots counts them.
func (s State) ShardsWithSlots() (shards int) {
	for _, ranges := range s.Slots {
		shards += min(len(ranges), 1)
	}
	return shards
}

// SlotCount returns how many slots a shard owns.
func (s State) SlotCount(shard string) (count int) {
	for _, r := range s.Slots[shard] {
		count += r.Last - r.First + 1
	}
	return count
}

// AllServed reports whether every slot has a master that is there to stay.
func (s State) AllServed() bool {
	served := 0
	for _, n := range s.Nodes {
		if n.Serves && n.Settled() {
			served += s.SlotCount(n.Shard)
		}
	}
	return served == slots.Count
}
