// Package formation decides how nodes that were started with --join become a
// cluster, and how its spares keep the shards whole. It does no I/O.
//
// The nodes first agree on one of them, which draws up a plan (agree.go, layout.go).
// The planned masters claim their slots (plan.go). Planned replicas and spares fill
// the vacancies (vacancy.go), and a spare leaves again once it is surplus (release.go).
// Spares that are left over found further shards, if the cluster is to grow (grow.go).
//
// Records reach a node in any order. So a node copies the plan into its own record
// before it acts on it, and whoever hears of a claim hears of the plan with it.
package formation

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// Node is a node's record, with what follows from the rest of the topology.
type Node struct {
	gossip.Node
	Failed bool
	// Blank says that it is alone in a shard that was never given anything.
	Blank bool
	// Serves says that it is the master of a shard with slots, or of a growing one.
	Serves bool
	// Growing says that its shard was founded to grow the cluster, and lacks its share of the slots.
	Growing bool
	// Drained says that its host is to have no master and no vote.
	Drained bool
	// Places says that its version knows of growing, spreading and draining.
	Places bool
}

// State is all that a node's next step rests on.
type State struct {
	Self              string
	Nodes             []Node                   // by rising id
	Slots             map[string][]slots.Range // by shard
	Masters, Replicas int
	Timeout           time.Duration // cluster-node-timeout
	SeedQuorum        bool
	// GrowTo is how many shards the cluster is to grow to, or 0. Masters only forms it.
	GrowTo int
	// Formed says that some slot has an owner, or is planned to.
	Formed bool
}

// Action is a kind of step.
type Action uint8

// The actions, with the fields of Step that each uses.
const (
	Nothing  Action = iota
	Back            // let the node Target draw up the plan
	DrawUp          // record Plan as a new plan
	CopyPlan        // record Plan, which another node drew up
	DropPlan        // remove the copy, since the plan has been carried out
	Claim           // claim Slots at Epoch
	Join            // become a planned replica of the shard Target
	StandIn         // become a replica of the shard Target, as a spare
	Release         // ask the master Target for leave, and become blank again
	Found           // become the master of a growing shard, if the cluster agrees
)

// Step is what a node does next.
type Step struct {
	Action Action
	Target string
	Plan   [][]string
	Slots  slots.Range
	Epoch  uint64
	// After is how long the step must have been due, without a break, before it is taken.
	After time.Duration
	// Waiting says why the cluster cannot form yet.
	Waiting string
}

// Next returns the step that is due.
func (s State) Next() Step {
	self, plan := s.node(s.Self), s.plan()
	underWay := plan != nil && !s.carriedOut(plan)
	drewItUp := self.Backs == self.ID
	switch {
	case self.Plan != nil && !underWay && !drewItUp:
		return Step{Action: DropPlan} // a copy in every record would swell gossip for good
	case !self.Blank:
		return s.release(self)
	case !s.Formed:
		return s.agree()
	case underWay && self.Plan == nil:
		return Step{Action: CopyPlan, Plan: plan}
	}
	if step, planned := s.awaitSlots(plan); planned {
		return step
	}
	step := s.fillVacancy(plan)
	if step.Action == Nothing && !underWay {
		step = s.grow()
	}
	if _, plannerKnown := s.find(self.Backs); plan == nil && plannerKnown {
		// A master of an older build claims without a copy of the plan, which may be on its way.
		step.After = max(step.After, s.propagationDelay())
	}
	return step
}

// grace is how long a failed replica keeps its place, and a spare that is surplus its own.
// It is as long as a master keeps its log for a silent replica.
func (s State) grace() time.Duration { return 20 * s.Timeout }

// propagationDelay is time for records and nodes that are on their way to arrive.
func (s State) propagationDelay() time.Duration { return 4 * s.Timeout }

func (s State) find(id string) (Node, bool) {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i], true
	}
	return Node{}, false
}

func (s State) node(id string) Node {
	n, _ := s.find(id)
	return n
}

// successor returns the live node that has the address of n, which therefore runs no more.
func (s State) successor(n Node) (Node, bool) {
	if !n.Failed {
		return Node{}, false
	}
	i := slices.IndexFunc(s.Nodes, func(other Node) bool { return !other.Failed && other.Addr() == n.Addr() })
	if i < 0 {
		return Node{}, false
	}
	return s.Nodes[i], true
}

// Replaced reports whether a node has failed, and another has its address.
func (s State) Replaced(n Node) bool {
	_, ok := s.successor(n)
	return ok
}

// present returns a node unless it is gone for good: forgotten, or replaced at its address.
func (s State) present(id string) (Node, bool) {
	n, known := s.find(id)
	return n, known && !s.Replaced(n)
}

// Timer holds each step back until it has been due for its After.
type Timer struct {
	action Action
	target string
	since  time.Time
}

// Remaining notes that step is due at now, and returns how much longer it must wait.
func (t *Timer) Remaining(step Step, now time.Time) time.Duration {
	if step.Action != t.action || step.Target != t.target {
		*t = Timer{step.Action, step.Target, now}
	}
	return max(step.After-now.Sub(t.since), 0)
}
