package formation

import (
	"fmt"
	"slices"
)

// agree takes a node's step before there is a plan.
//
// Every node backs the lowest id that it knows, and saves that before it says so.
// A node draws up the plan once it has traded records with most seeds and all
// nodes that it knows back it. Two plans cannot arise: of two nodes that reached
// most seeds one knows the other, so it would need the backing of a node that
// backs itself, or else would not be the lowest.
func (s State) agree() Step {
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), s.Replaced)
	if need := s.Masters * (1 + s.Replicas); len(nodes) < need {
		return Step{Waiting: fmt.Sprintf("%d of %d nodes have met", len(nodes), need)}
	}
	lowest := nodes[0].ID
	if s.node(s.Self).Backs != lowest {
		return Step{Action: Back, Target: lowest}
	}
	for _, n := range nodes {
		switch {
		case n.Failed:
			return Step{Waiting: absent(n)}
		case n.Backs != lowest:
			return Step{Waiting: fmt.Sprintf("node %s at %s has not agreed; it needs the same --join line", n.ID, n.Addr())}
		}
	}
	switch {
	case !s.SeedQuorum:
		return Step{Waiting: "most of the nodes named by --join have not been reached"}
	case lowest != s.Self:
		return Step{Waiting: "node " + lowest + " has yet to draw up the plan"}
	}
	shards := layOut(nodes, s.Masters, s.Replicas)
	step := Step{Action: DrawUp, Plan: ids(shards)}
	if cramped(nodes, shards) {
		step.After = s.propagationDelay() // more nodes than needed may be starting, and those on other hosts come last
	}
	return step
}

func absent(n Node) string {
	return fmt.Sprintf("node %s at %s does not answer; start it, or CLUSTER FORGET it", n.ID, n.Addr())
}
