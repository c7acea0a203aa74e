// Package triage judges a cluster for the operator's commands: what is broken and what would cure it
// (repair.go), what is left on a drained host (drain.go), and whether a master may go (remove.go). It does no I/O.
package triage

import (
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// Cluster is part of the reply to CLUSTER OVERVIEW, with what the operator's own calls have found.
type Cluster struct {
	SlotsServed int `json:"slots_served"`
	Shards      []Shard
	Drained     []string // hosts
	GrowTo      int      `json:"grow_to"`
	Warnings    []string
}

// Shard is one shard.
type Shard struct {
	ID     string
	Slots  []slots.Range
	Served bool
	// Growing says that it has yet to take its share of the slots, which it does by itself.
	Growing bool
	Nodes   []Node   // the master first, if it is known
	Voters  []string // the ids of the replicas and witnesses that vote
	// Frozen are the slots that it is handing to the shard FrozenFor.
	Frozen    []slots.Range
	FrozenFor string `json:"frozen_for"`
}

// Node is one node.
type Node struct {
	ID, Addr, Host string
	State          string // online, syncing, leaving or down
	Keys           int64
	SaveError      string `json:"save_error"`

	// Found is set on a node that is down, and Generation and Offset on the others of a shard that is not served.
	Found              Finding `json:"-"`
	Generation, Offset int64   `json:"-"`
}

// Finding is what the operator has found at the address of a node that the cluster cannot reach.
type Finding uint8

// The findings.
const (
	Nobody   Finding = iota
	Itself           // it answers the operator
	Mute             // something takes connections and does not answer, as a node does that is paused or loads its data
	Another          // a node with another id
	Newcomer         // a blank node that is in no cluster
)

// Down reports whether the node does not answer the cluster.
func (n Node) Down() bool { return n.State == "down" }

func (n Node) up() bool       { return !n.Down() }
func (n Node) replaced() bool { return n.Down() && (n.Found == Another || n.Found == Newcomer) }
func (n Node) mayRun() bool   { return n.Down() && (n.Found == Itself || n.Found == Mute) }

// lost reports whether no node of the shard is known to run.
func (s Shard) lost() bool {
	return !slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.up() || n.mayRun() })
}

// blanks returns the nodes that have no role, and may be given one.
func (c Cluster) blanks() (all []Node) {
	for _, s := range c.Shards {
		if n := s.Nodes[0]; len(s.Nodes) == 1 && len(s.Slots) == 0 && s.Served && !s.Growing && n.Keys == 0 && !c.drains(n) {
			all = append(all, n)
		}
	}
	return all
}

func (c Cluster) drains(n Node) bool { return slices.Contains(c.Drained, n.Host) }

// Nodes returns those of all shards.
func (c Cluster) Nodes() (all []Node) {
	for _, s := range c.Shards {
		all = append(all, s.Nodes...)
	}
	return all
}

func filter(nodes []Node, keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !keep(n) })
}

func setOf(ranges []slots.Range) *slots.Set {
	var set slots.Set
	for _, r := range ranges {
		set.Add(r)
	}
	return &set
}
