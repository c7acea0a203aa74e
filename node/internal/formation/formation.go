// Package formation decides how nodes that were started with --join become a
// cluster. It does no I/O.
//
// Every node backs the lowest id that it knows, and saves that before it says so.
// A node draws up the plan once it has traded records with most seeds and all
// nodes that it knows back it. Two plans cannot arise: of two nodes that reached
// most seeds one knows the other, so it would need the backing of a node that
// backs itself, or else would not be the lowest.
package formation

import (
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// Node is a node's record, with what follows from the rest of the topology.
type Node struct {
	gossip.Node
	Failed bool
	// Blank says that it is alone in a shard that was never given anything.
	Blank bool
	// Serves says that it is the master of a shard with slots.
	Serves bool
}

// State is all that a blank node's next step rests on.
type State struct {
	Self              string
	Nodes             []Node // by rising id
	Masters, Replicas int
	SeedQuorum        bool
	// Formed says that some slot has an owner, or is planned to.
	Formed bool
}

// Step is what a node does next. At most one thing is set, Claim and Epoch being one.
type Step struct {
	Back    string
	Plan    [][]string
	Claim   slots.Range
	Epoch   uint64
	Join    string // a shard
	Waiting string // why nothing can be done yet
}

// Next returns the step that is due.
func (s State) Next() Step {
	if !s.Formed {
		return s.agree()
	}
	var plan [][]string
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Plan != nil }); i >= 0 {
		plan = s.Nodes[i].Plan
	}
	if i := slices.IndexFunc(plan, func(shard []string) bool { return len(shard) > 0 && shard[0] == s.Self }); i >= 0 {
		return Step{Claim: slots.Split(len(plan))[i], Epoch: uint64(i + 1)}
	}
	return Step{Join: s.vacancies(plan)[s.Self]}
}

func (s State) node(id string) Node {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i]
	}
	return Node{}
}

// replaced reports whether a live node has the address of n, which therefore runs no more.
func (s State) replaced(n Node) bool {
	return n.Failed && slices.ContainsFunc(s.Nodes, func(other Node) bool { return !other.Failed && other.Addr() == n.Addr() })
}

func (s State) agree() Step {
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), s.replaced)
	if need := s.Masters * (1 + s.Replicas); len(nodes) < need {
		return Step{Waiting: fmt.Sprintf("%d of %d nodes have met", len(nodes), need)}
	}
	lowest := nodes[0].ID
	if s.node(s.Self).Backs != lowest {
		return Step{Back: lowest}
	}
	for _, n := range nodes {
		switch {
		case n.Failed:
			return Step{Waiting: fmt.Sprintf("node %s at %s does not answer; start it, or CLUSTER FORGET it", n.ID, n.Addr())}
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
	return Step{Plan: layOut(nodes, s.Masters, s.Replicas)}
}

// vacancies gives blank nodes the shards that they should join. Every node works
// out the same answer, so two do not take one place.
func (s State) vacancies(plan [][]string) map[string]string {
	members, joins := map[string][]Node{}, map[string]string{}
	for _, n := range s.Nodes {
		if !n.Failed && !n.Blank {
			members[n.Shard] = append(members[n.Shard], n)
		}
	}
	join := func(n Node, shard string) { joins[n.ID], members[shard] = shard, append(members[shard], n) }
	planned := map[string]bool{}
	for _, ids := range plan {
		for i, id := range ids {
			planned[id] = true
			// Not before the master has claimed its slots: with a member it would no longer be blank.
			if n, master := s.node(id), s.node(ids[0]); i > 0 && n.Blank && !n.Failed && master.ID != "" && !master.Blank {
				join(n, master.Shard)
			}
		}
	}
	for _, n := range s.Nodes {
		if !n.Blank || n.Failed || planned[n.ID] {
			continue
		}
		best, least := "", 0
		for _, master := range s.Nodes {
			others := members[master.Shard]
			if !master.Serves || master.Failed || len(others) > s.Replicas {
				continue
			}
			// The shard with the fewest copies first, and of those the one furthest from n.
			if cost := len(others)<<16 + closeness(n, others); best == "" || cost < least {
				best, least = master.Shard, cost
			}
		}
		if best != "" {
			join(n, best)
		}
	}
	return joins
}
