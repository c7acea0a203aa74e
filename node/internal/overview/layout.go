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
	shards := 0
	for _, s := range o.Shards {
		growing := p.Topology.Shard(s.ID).Growing
		if s.SlotCount > 0 || growing {
			shards++
		}
		answers := slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.State != "down" })
		switch name := "the shard of " + s.Nodes[0].Addr; {
		case s.SlotCount > 0 && !answers:
			o.warn("no node of " + name + " answers; if they are gone for good, run shoal cluster repair")
		case growing:
			o.warn(name + " is new, and takes its share of the slots once its replicas are in sync")
		case s.Served && s.FrozenFor != "" && len(p.Topology.Members(s.FrozenFor)) == 0:
			o.warn(name + " has slots that are frozen for a shard that has left; run shoal cluster repair")
		}
	}
	if shards < p.Policy.Masters {
		o.warn(fmt.Sprintf("the cluster has %d of the %d shards that cluster-masters asks for; "+
			"a further one needs blank --join nodes for its master and replicas, all slots served, and no node of the first release", shards, p.Policy.Masters))
	}
}
