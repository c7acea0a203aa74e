package formation

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// fillVacancy finds the shard that this blank node should join, and when.
//
// Every node works out the same assignment, so two do not take one place. A place that
// nobody holds, or only a drained node, is filled at once, and that of a failed node after the grace period. The
// chosen node may never act, as when it was started without --join. So the assignment is
// made again without the chosen, for a grace period later, until it includes this node.
func (s State) fillVacancy(plan [][]string) Step {
	rows := s.rows(plan)
	blanks := s.available(rows)
	for wait := time.Duration(0); ; wait += s.grace() {
		before := len(blanks)
		a := s.newAssignment(rows)
		blanks = a.assign(a.placePlanned(rows, blanks))
		if step, chosen := a.steps[s.Self]; chosen {
			step.After = wait
			return step
		}
		clear(a.failed)
		blanks = a.assign(a.placePlanned(rows, blanks))
		if step, chosen := a.steps[s.Self]; chosen {
			step.After = wait + s.grace()
			return step
		}
		if len(blanks) == before {
			return Step{}
		}
	}
}

// available returns the live, blank nodes that are not waiting for their row to be claimed.
func (s State) available(rows []row) []Node {
	var waiting []string
	for _, r := range rows {
		if claimant, unclaimed := s.claimant(r); unclaimed {
			waiting = append(append(waiting, claimant.ID), r.nodes...)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool {
		return !n.Blank || n.Failed || n.Leaving || n.Drained || slices.Contains(waiting, n.ID)
	})
}

// An assignment gives blank nodes places in shards.
type assignment struct {
	size    int               // of a whole shard
	serving map[string]bool   // the shards that have a master to copy from
	growing map[string]bool   // those of them that are new, so that nobody stands in for another
	live    map[string][]Node // by shard, with the nodes assigned so far
	failed  map[string]int    // by shard, the places that failed nodes hold
	steps   map[string]Step   // by node
}

func (s State) newAssignment(rows []row) *assignment {
	a := &assignment{
		size: 1 + s.Replicas, serving: map[string]bool{}, growing: map[string]bool{},
		live: map[string][]Node{}, failed: map[string]int{}, steps: map[string]Step{},
	}
	for _, n := range s.Nodes {
		if n.Serves && !n.Failed && !n.Blank {
			a.serving[n.Shard], a.growing[n.Shard] = true, n.Growing
		}
		switch {
		case n.Blank || n.Drained || s.Replaced(n):
		case n.Failed:
			a.failed[n.Shard]++
		default:
			a.live[n.Shard] = append(a.live[n.Shard], n)
		}
	}
	// A planned node that failed before it joined holds its place like one that failed after.
	for _, r := range rows {
		for _, id := range r.nodes {
			if n, ok := s.present(id); ok && n.Blank && n.Failed {
				a.failed[r.owner]++
			}
		}
	}
	return a
}

func (a *assignment) hasRoom(shard string) bool { return len(a.live[shard])+a.failed[shard] < a.size }

// placePlanned gives planned nodes their places, and returns the other blanks. A planned
// node whose place has been taken is a spare like any other.
func (a *assignment) placePlanned(rows []row, blanks []Node) (spares []Node) {
	for _, n := range blanks {
		i := slices.IndexFunc(rows, func(r row) bool { return r.owner != "" && slices.Contains(r.nodes, n.ID) })
		if i < 0 || !a.hasRoom(rows[i].owner) {
			spares = append(spares, n)
			continue
		}
		shard := rows[i].owner
		a.live[shard] = append(a.live[shard], n)
		a.steps[n.ID] = Step{} // it waits, and stays blank, while its shard has no master
		if a.serving[shard] {
			a.steps[n.ID] = Step{Action: Join, Target: shard}
		}
	}
	return spares
}

// An offer is a place for a spare.
type offer struct {
	spare Node
	shard string
}

// assign gives the remaining places to the best placed spares, and returns the others.
func (a *assignment) assign(spares []Node) []Node {
	var taken []offer
	for {
		o, ok := a.bestOffer(spares)
		if !ok {
			break
		}
		taken = append(taken, o)
		a.live[o.shard] = append(a.live[o.shard], o.spare)
		spares = slices.DeleteFunc(spares, func(n Node) bool { return n.ID == o.spare.ID })
	}
	// The last shards took what was left over, so trade spares where that helps.
	for i := range taken {
		for j := range i {
			a.trade(&taken[i], &taken[j])
		}
	}
	for _, o := range taken {
		a.steps[o.spare.ID] = Step{Action: StandIn, Target: o.shard}
		if a.growing[o.shard] {
			a.steps[o.spare.ID] = Step{Action: Join, Target: o.shard}
		}
	}
	return spares
}

// bestOffer pairs a shard that has the fewest copies with the spare that is furthest from them.
func (a *assignment) bestOffer(spares []Node) (offer, bool) {
	var offers []offer
	for _, shard := range slices.Sorted(maps.Keys(a.serving)) {
		if !a.hasRoom(shard) {
			continue
		}
		for _, n := range spares {
			offers = append(offers, offer{n, shard})
		}
	}
	if len(offers) == 0 {
		return offer{}, false
	}
	return slices.MinFunc(offers, func(x, y offer) int {
		xs, ys := a.live[x.shard], a.live[y.shard]
		return cmp.Or(cmp.Compare(len(xs), len(ys)), cmp.Compare(closeness(x.spare, xs), closeness(y.spare, ys)))
	}), true
}

// trade swaps the spares of two offers if that sets the shards' nodes further apart.
func (a *assignment) trade(x, y *offer) {
	if x.shard == y.shard {
		return
	}
	xs, ys := without(a.live[x.shard], x.spare.ID), without(a.live[y.shard], y.spare.ID)
	if closeness(y.spare, xs)+closeness(x.spare, ys) < closeness(x.spare, xs)+closeness(y.spare, ys) {
		x.spare, y.spare = y.spare, x.spare
		a.live[x.shard], a.live[y.shard] = append(xs, x.spare), append(ys, y.spare)
	}
}

func without(nodes []Node, id string) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.ID == id })
}
