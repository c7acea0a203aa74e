package placement

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/formation"
)

// Retirement is a dead node that is to be forgotten. Should it run again after all, it is let back in.
type Retirement struct {
	Node string
	// After is how long that must have been so, without a break.
	After time.Duration
	// FromShard says that it is in this node's shard. It is then up to the master, once the shard has committed its removal.
	FromShard bool
}

// Retirements returns the dead nodes that have been replaced, and that are up to this node to forget.
// The nodes of a shard that has slots and no master never are: only an operator gives up their data.
func Retirements(s formation.State, calm time.Duration) (all []Retirement) {
	// With a spare in its place a node may only be under repair, and should stay in sight for the person on call.
	afterSuccessor, afterStandIn := calm/3, 120*calm
	i := slices.IndexFunc(s.Nodes, func(n formation.Node) bool { return n.ID == s.Self })
	self := s.Nodes[i]
	for _, n := range s.Nodes {
		switch isMate := n.Shard == self.Shard; {
		case !n.Failed:
		case isMate && s.Replaced(n):
			all = append(all, Retirement{n.ID, afterSuccessor, true})
		case isMate && n.Places && !n.Drained && isWholeBySpares(s, n.Shard): // an older version could not come back
			all = append(all, Retirement{n.ID, afterStandIn, true})
		// A cluster that is still forming finds the heir of a planned master by that master's record.
		case n.Addr() == self.Addr() && s.AllServed() && isEmptyAndReplaced(s, n.Shard):
			all = append(all, Retirement{n.ID, afterSuccessor, false})
		}
	}
	return all
}

// isWholeBySpares reports whether a shard has all its replicas, of which one came as a spare.
func isWholeBySpares(s formation.State, shard string) bool {
	healthy := slices.DeleteFunc(slices.Clone(s.Nodes), func(n formation.Node) bool { return n.Shard != shard || !n.Healthy() })
	return len(healthy) >= 1+s.Replicas && slices.ContainsFunc(healthy, func(n formation.Node) bool { return n.Spare })
}

// isEmptyAndReplaced reports whether a shard has no slots, and others have the addresses of all its nodes.
func isEmptyAndReplaced(s formation.State, shard string) bool {
	mayReturn := func(n formation.Node) bool { return n.Shard == shard && !s.Replaced(n) }
	return len(s.Slots[shard]) == 0 && !slices.ContainsFunc(s.Nodes, mayReturn)
}
