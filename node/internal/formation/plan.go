package formation

import (
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// A row is one shard of the plan.
type row struct {
	nodes []string // the master first
	slots slots.Range
	epoch uint64
	owner string // the shard that has the first of those slots that anybody has, or ""
}

// plan returns the plan in any node's record, or nil.
func (s State) plan() [][]string {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return len(n.Plan) > 0 }); i >= 0 {
		return s.Nodes[i].Plan
	}
	return nil
}

func (s State) rows(plan [][]string) []row {
	if plan == nil {
		return nil
	}
	rows := make([]row, len(plan))
	for i, share := range slots.Split(len(plan)) {
		rows[i] = row{nodes: plan[i], slots: share, epoch: uint64(i + 1), owner: s.firstOwner(share)}
	}
	return rows
}

func (s State) firstOwner(within slots.Range) (owner string) {
	first := slots.Count
	for shard, ranges := range s.Slots {
		for _, r := range ranges {
			overlaps := r.First <= within.Last && r.Last >= within.First
			if overlaps && r.First < first {
				owner, first = shard, r.First
			}
		}
	}
	return owner
}

// carriedOut reports whether every row has been claimed, and no planned node is still blank.
func (s State) carriedOut(plan [][]string) bool {
	for _, r := range s.rows(plan) {
		if r.owner == "" {
			return false
		}
		for _, id := range r.nodes {
			if n, ok := s.present(id); ok && n.Blank {
				return false
			}
		}
	}
	return true
}

// claimant returns the node that is to claim a row's slots, if they still wait for one.
// It is the row's first node that is not gone for good, or else the successor at the
// master's address. A node that has only failed keeps its turn: it may be serving unseen.
func (s State) claimant(r row) (Node, bool) {
	if r.owner != "" || len(r.nodes) == 0 {
		return Node{}, false
	}
	for _, id := range r.nodes {
		if n, ok := s.present(id); ok {
			return n, n.Blank
		}
	}
	n, ok := s.successor(s.node(r.nodes[0]))
	return n, ok && n.Blank
}

// awaitSlots takes the step of a node whose row has yet to be claimed, if it is one.
func (s State) awaitSlots(plan [][]string) (step Step, planned bool) {
	for _, r := range s.rows(plan) {
		claimant, unclaimed := s.claimant(r)
		switch {
		case !unclaimed:
		case claimant.ID == s.Self:
			step = Step{Action: Claim, Slots: r.slots, Epoch: r.epoch}
			if s.Self != r.nodes[0] {
				step.After = s.propagationDelay() // the master may have claimed before it went
			}
			return step, true
		case slices.Contains(r.nodes, s.Self):
			if claimant.Failed {
				step.Waiting = absent(claimant)
			}
			return step, true
		}
	}
	return Step{}, false
}
