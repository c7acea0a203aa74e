package overview

import (
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// This file warns of what waits for an operator: a lost shard, a drained host, a shard that is missing. It does no I/O.

func (o *Overview) judgeLayout(p *state.State) {
	o.Drained, o.GrowTo = append([]string{}, p.Policy.Drained...), p.Policy.Masters
	for _, host := range o.Drained {
		o.warn(fmt.Sprintf("host %s is drained, until shoal cluster undrain %[1]s", host))
	}
	shards, withSlots := 0, 0
	for _, s := range o.Shards {
		withSlots += min(s.SlotCount, 1)
	}
	for _, s := range o.Shards {
		if s.SlotCount > 0 || s.Growing {
			shards++
		}
		answers := slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.State != "down" })
		switch name := "the shard of " + s.Nodes[0].Addr; {
		case s.SlotCount > 0 && !answers:
			o.warn("no node of " + name + " answers; if they are gone for good, run shoal cluster repair")
		case s.Growing && !answers:
			o.warn("no node of " + name + " answers, which is new; no other is added until they return, or shoal cluster remove takes them out")
		case s.Growing && s.SlotCount == 0 && withSlots >= p.Policy.Masters:
			o.warn(name + " is new, but cluster-masters no longer asks for it; raise that, or take it out with shoal cluster remove")
		case s.Growing:
			o.warn(name + " is new, and takes its share of the slots once its replicas are in sync and if it has room; its log says what fails")
		case s.Served && s.FrozenFor != "" && len(p.Topology.Members(s.FrozenFor)) == 0:
			o.warn(name + " has slots that are frozen for a shard that has left; run shoal cluster repair")
		}
	}
	if shards < p.Policy.Masters {
		o.warn(fmt.Sprintf("the cluster has %d of the %d shards that cluster-masters asks for; "+
			"a further one needs blank --join nodes for its master and replicas, all slots served, and no node of the first release", shards, p.Policy.Masters))
	}
}
