// Package forming carries out the steps that package formation decides on: it forms a
// cluster of nodes that were started with --join, and puts its spares to use, as replicas or as further shards.
package forming

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/membership"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/slots"
)

var errNotBlank = errors.New("this node has been given a role meanwhile")

// Shape is that of the cluster to form.
type Shape struct{ Masters, Replicas int }

// Driver takes one node's steps.
type Driver struct {
	node    *local.Node
	slots   *ownership.Editor
	members *membership.Manager
	bus     *bus.Bus
	shape   Shape

	mu          sync.Mutex
	nextRelease time.Time // when another spare may go; the last one has left by then
}

// New returns a Driver, which answers other nodes even if it does not Run.
func New(node *local.Node, editor *ownership.Editor, members *membership.Manager, b *bus.Bus, shape Shape) *Driver {
	d := &Driver{node: node, slots: editor, members: members, bus: b, shape: shape}
	bus.Answer(b, serviceRelease, d.answerRelease)
	bus.Answer(b, serviceFound, d.answerFound)
	return d
}

// Run takes this node's steps in forming a cluster and as a spare, until the node stops.
func (d *Driver) Run() {
	const (
		recheck      = 100 * time.Millisecond // the seed quorum is not in the State
		complainEach = 10 * time.Second
	)
	var timer formation.Timer
	complained := time.Now()
	for {
		s := d.node.State()
		step, changed := d.nextStep(s), s.Changed()
		wait := timer.Remaining(step, time.Now())
		if wait == 0 && step.Action != formation.Nothing {
			timer = formation.Timer{} // a step that fails waits anew
			if err := d.carryOut(step); err != nil && d.node.Ctx.Err() == nil {
				step.Waiting = err.Error()
				changed = nil // the try itself has made a new State, which is no reason for another
			}
			wait = recheck
		}
		if step.Waiting != "" {
			wait = recheck
			if time.Since(complained) > complainEach {
				complained = time.Now()
				d.node.Logger.Info("the cluster has not formed yet", "because", step.Waiting)
			}
		}
		var again <-chan time.Time
		if wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-changed:
		case <-again:
		case <-d.node.Ctx.Done():
			return
		}
	}
}

func (d *Driver) nextStep(s *state.State) formation.Step {
	self := s.Topology.Self()
	if !blank(s) && !self.Spare && self.Plan == nil {
		return formation.Step{} // most nodes, most of the time
	}
	known := Describe(s, d.shape)
	known.Timeout, known.SeedQuorum = d.node.Timeout(), d.node.Gossip.SeedQuorum()
	return known.Next()
}

// Describe returns the cluster as package formation sees it.
func Describe(s *state.State, shape Shape) formation.State {
	t := s.Topology
	known := formation.State{
		Self: t.Self().ID, Slots: map[string][]slots.Range{}, Masters: shape.Masters, Replicas: shape.Replicas,
		GrowTo: s.Policy.Masters, Formed: t.Formed(),
	}
	for _, n := range t.Nodes() {
		known.Nodes = append(known.Nodes, formationNode(s, n))
		known.Slots[n.Shard] = t.Ranges(n.Shard)
	}
	return known
}

// blank reports whether this node is the master of a shard that was never given anything.
func blank(s *state.State) bool {
	self := s.Topology.Self()
	alone := self.Shard == s.Status.Shard && len(s.Topology.Members(self.Shard)) == 1
	empty := s.Owned.HighestEpoch() == 0 && len(s.Owned.Imports) == 0 && !s.Owned.Growing
	return s.IsMaster() && alone && empty && !self.Leaving
}

func checkBlank(s *state.State) error {
	if !blank(s) {
		return errNotBlank
	}
	return nil
}

func formationNode(s *state.State, n gossip.Node) formation.Node {
	t, record := s.Topology, s.Topology.Shard(n.Shard)
	node := formation.Node{
		Node: n, Failed: t.Health(n.ID) == gossip.Failed, Drained: s.Policy.Drains(n),
		Blank:   record.Epoch == 0 && len(record.Claims) == 0 && !record.Growing && len(t.Members(n.Shard)) == 1,
		Serves:  record.Master == n.ID && (len(t.Ranges(n.Shard)) > 0 || record.Growing),
		Growing: record.Growing, Places: slices.Contains(n.Features, state.FeaturePlacement),
	}
	if n.ID == t.Self().ID {
		node.Blank = blank(s) // its log knows before gossip does
	}
	return node
}

func (d *Driver) carryOut(step formation.Step) error {
	switch step.Action {
	case formation.Back:
		return d.node.Commit(func(n *gossip.Node) { n.Backs = step.Target })
	case formation.DrawUp:
		d.node.Logger.Info("forming the cluster", "masters", len(step.Plan))
		return d.node.Commit(func(n *gossip.Node) { n.Plan = step.Plan })
	case formation.CopyPlan:
		return d.node.Commit(func(n *gossip.Node) { n.Plan = step.Plan })
	case formation.DropPlan:
		return d.node.Commit(func(n *gossip.Node) { n.Plan = nil })
	case formation.Claim:
		return d.slots.AddFirstSlots(step.Slots, step.Epoch, checkBlank)
	case formation.Join, formation.StandIn:
		return d.fillVacancy(step.Target, step.Action == formation.StandIn)
	case formation.Found:
		if err := d.found(); err != nil {
			d.node.Logger.Info("this spare does not found a shard for now", "because", err)
		}
	case formation.Release:
		if err := d.release(step.Target); err != nil {
			d.node.Logger.Info("this spare looks surplus, but stays in its shard for now", "because", err)
		}
	}
	return nil
}

func (d *Driver) fillVacancy(shard string, asSpare bool) error {
	d.node.BeginChange()
	defer d.node.EndChange()
	defer d.node.Announce()
	if err := checkBlank(d.node.State()); err != nil {
		return err
	}
	d.node.Logger.Info("joining a shard that lacks a replica", "shard", shard, "spare", asSpare)
	return d.members.JoinShard(shard, asSpare)
}
