// Package placement decides how a formed cluster keeps itself in shape: which masters hand over (spread.go),
// when (calm.go), which slots a new shard takes (share.go), and which dead ids are forgotten (retire.go).
// It does no I/O, and all nodes that know the same come to the same result.
package placement

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/formation"
)

// Handover passes a shard from its master to one of its replicas.
type Handover struct{ From, To string }

// The costs of a layout. Each outweighs any sum of those after it, in a cluster of up to 1,000 shards.
const (
	zoneCost     = 1 << 40 // for each pair of masters in one zone
	hostCost     = 1 << 16 // for each pair on one host
	spareCost    = 2       // for a master that could otherwise be a spare again
	handoverCost = 1
)

// Spread returns the fewest handovers that take the masters off drained hosts, and spread them as evenly
// as their replicas allow: over zones first, and then over hosts. They may be made in any order.
//
// Evening out two hosts at a time is not enough. The fullest host may share no shard with the emptiest,
// and it may take two handovers in opposite directions to keep the zones even. So this looks for the cheapest
// flow in a network, in which each shard sends one unit by way of a node's host and zone:
//
//	shard --- 0 to stay, handoverCost to change ---> host --- hostCost ---> zone --- zoneCost ---> sink
//
// The first unit leaves a host or zone for nothing, the second costs once, the third twice, and so on.
//
// It cannot flap: each of these handovers lowers the cost of reaching the best layout, and a master that
// is as good as its replica stays.
func Spread(s formation.State) (handovers []Handover) {
	members := map[string][]formation.Node{}
	for _, n := range s.Nodes {
		members[n.Shard] = append(members[n.Shard], n)
	}
	type option struct {
		Handover
		arc int
	}
	var options []option
	var shards []vertex
	net := newNetwork()
	for _, master := range s.Nodes {
		if !master.Serves || master.Failed {
			continue
		}
		shard := vertex{shard: master.Shard}
		shards = append(shards, shard)
		healthy := slices.DeleteFunc(members[master.Shard], func(n formation.Node) bool { return !n.Healthy() })
		for _, n := range candidates(master, healthy) {
			var cost int64
			if n.ID != master.ID {
				cost += handoverCost
			}
			if n.Spare && formation.Surplus(n.ID, healthy, s.Replicas) {
				cost += spareCost
			}
			zone := vertex{zone: cmp.Or(n.Zone, "of host "+n.IP)}
			host := vertex{zone: zone.zone, host: n.IP + " "} // never empty, unlike an IP that is yet to be learned
			options = append(options, option{Handover{master.ID, n.ID}, net.add(shard, host, cost)})
			net.addDearer(host, zone, hostCost)
			net.addDearer(zone, sink, zoneCost)
		}
	}
	for _, shard := range shards {
		net.send(shard)
	}
	for _, o := range options {
		if o.From != o.To && net.carries(o.arc) {
			handovers = append(handovers, o.Handover)
		}
	}
	return handovers
}

// candidates returns the nodes that may lead a shard, given its healthy ones.
func candidates(master formation.Node, healthy []formation.Node) []formation.Node {
	heirs := slices.DeleteFunc(slices.Clone(healthy), func(n formation.Node) bool {
		return n.ID == master.ID || slices.Contains(master.PassedOver, n.ID)
	})
	if master.Drained && len(heirs) > 0 {
		return heirs
	}
	spreads := func(n formation.Node) bool { return n.Places && !n.KeepsRole }
	all := []formation.Node{master}
	for _, n := range heirs {
		if spreads(master) && spreads(n) {
			all = append(all, n)
		}
	}
	return all
}

// SpreadOrRetry is Spread as the master s.Self goes by it. If that asks nothing of it, it ends with
// another try of a handover that has failed, provided that one is still worth making.
//
// The other masters must not count on that try. They would make room for it, take that back when it fails, and so flap.
func SpreadOrRetry(s formation.State) []Handover {
	handovers := Spread(s)
	isOwn := func(h Handover) bool { return h.From == s.Self }
	if slices.ContainsFunc(handovers, isOwn) {
		return handovers
	}
	s.Nodes = slices.Clone(s.Nodes)
	self := &s.Nodes[slices.IndexFunc(s.Nodes, func(n formation.Node) bool { return n.ID == s.Self })]
	passedOver := self.PassedOver
	for i := range passedOver {
		self.PassedOver = slices.Concat(passedOver[:i], passedOver[i+1:])
		hopeful := Spread(s)
		if own := slices.IndexFunc(hopeful, isOwn); own >= 0 {
			return append(handovers, hopeful[own])
		}
	}
	return handovers
}
