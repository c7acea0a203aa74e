package formation

import "slices"

// release takes the step of a node that is in a shard. A spare that has looked surplus
// for the grace period, under one master, asks that master. Only the master knows who
// is in sync, and only it can keep two spares from leaving at once.
func (s State) release(self Node) Step {
	if !self.Spare || self.Serves {
		return Step{}
	}
	healthy := slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return n.Shard != self.Shard || !n.Healthy() })
	master := slices.IndexFunc(healthy, func(n Node) bool { return n.Serves })
	if master < 0 || !Surplus(self.ID, healthy, s.Replicas) {
		return Step{}
	}
	return Step{Action: Release, Target: healthy[master].ID, After: s.grace()}
}

// Healthy reports whether a member of a shard has its data and is there to stay, as far as gossip knows.
func (n Node) Healthy() bool { return n.Settled() && !n.Drained }

// Settled reports whether a node runs, and is neither taking a copy, electing a master nor stopping.
func (n Node) Settled() bool { return !n.Failed && !n.Loading && !n.Electing && !n.Leaving }

// Surplus reports whether a shard can do without one of its healthy members: the master and the
// wanted replicas, at least one, remain, and they are as widely spread as so many nodes were before.
func Surplus(spare string, members []Node, replicas int) bool {
	size, rest := 1+max(replicas, 1), without(members, spare)
	if len(rest) == len(members) || len(rest) < size {
		return false
	}
	keepsZones := distinct(rest, zoneOf) >= min(distinct(members, zoneOf), size)
	keepsHosts := distinct(rest, hostOf) >= min(distinct(members, hostOf), size)
	return keepsZones && keepsHosts
}
