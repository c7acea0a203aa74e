package cluster

import (
	"errors"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/slots"
)

// This file takes the steps that package formation decides on.

var errNotBlank = errors.New("this node has been given a role meanwhile")

// form takes this node's steps in forming a cluster and as a spare, for as long as it runs.
func (c *Cluster) form() {
	const (
		recheck      = 100 * time.Millisecond // the seed quorum is not in the Picture
		complainEach = 10 * time.Second
	)
	var timer formation.Timer
	complained := time.Now()
	for {
		p := c.Picture()
		step, changed := c.nextStep(p), p.changed
		wait := timer.Remaining(step, time.Now())
		if wait == 0 && step.Action != formation.Nothing {
			timer = formation.Timer{} // a step that fails waits anew
			if err := c.take(step); err != nil && c.ctx.Err() == nil {
				step.Waiting = err.Error()
				changed = nil // the try itself has made a new Picture, which is no reason for another
			}
			wait = recheck
		}
		if step.Waiting != "" {
			wait = recheck
			if time.Since(complained) > complainEach {
				complained = time.Now()
				c.opts.Logger.Info("the cluster has not formed yet", "because", step.Waiting)
			}
		}
		var again <-chan time.Time
		if wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-changed:
		case <-again:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Cluster) nextStep(p *Picture) formation.Step {
	t, self := p.Topology, p.Topology.Self()
	if !p.blank() && !self.Spare && self.Plan == nil {
		return formation.Step{} // most nodes, most of the time
	}
	state := formation.State{
		Self: self.ID, Slots: map[string][]slots.Range{}, Masters: c.opts.Masters, Replicas: c.opts.Replicas,
		Timeout: time.Duration(c.timeout.Load()), SeedQuorum: c.gossip.SeedQuorum(), Formed: t.Formed(),
	}
	for _, n := range t.Nodes() {
		state.Nodes = append(state.Nodes, p.formationNode(n))
		state.Slots[n.Shard] = t.Ranges(n.Shard)
	}
	return state.Next()
}

// blank reports whether this node is the master of a shard that was never given anything.
func (p *Picture) blank() bool {
	self := p.Topology.Self()
	alone := self.Shard == p.Status.Shard && len(p.Topology.Members(self.Shard)) == 1
	empty := p.owned.highestEpoch() == 0 && len(p.owned.Imports) == 0
	return p.IsMaster() && alone && empty && !self.Leaving
}

func (p *Picture) formationNode(n gossip.Node) formation.Node {
	t, record := p.Topology, p.Topology.Shard(n.Shard)
	node := formation.Node{
		Node: n, Failed: t.Health(n.ID) == gossip.Failed,
		Blank:  record.Epoch == 0 && len(record.Claims) == 0 && len(t.Members(n.Shard)) == 1,
		Serves: record.Master == n.ID && len(t.Ranges(n.Shard)) > 0,
	}
	if n.ID == t.Self().ID {
		node.Blank = p.blank() // its log knows before gossip does
	}
	return node
}

func (c *Cluster) take(step formation.Step) error {
	switch step.Action {
	case formation.Back:
		return c.commit(func(n *gossip.Node) { n.Backs = step.Target })
	case formation.DrawUp:
		c.opts.Logger.Info("forming the cluster", "masters", len(step.Plan))
		return c.commit(func(n *gossip.Node) { n.Plan = step.Plan })
	case formation.CopyPlan:
		return c.commit(func(n *gossip.Node) { n.Plan = step.Plan })
	case formation.DropPlan:
		return c.commit(func(n *gossip.Node) { n.Plan = nil })
	case formation.Claim:
		return c.claim(step.Slots, step.Epoch)
	case formation.Join, formation.StandIn:
		return c.fillVacancy(step.Target, step.Action == formation.StandIn)
	case formation.Release:
		if err := c.release(step.Target); err != nil {
			c.opts.Logger.Info("this spare looks surplus, but stays in its shard for now", "because", err)
		}
	}
	return nil
}

func (c *Cluster) claim(share slots.Range, epoch uint64) error {
	var claim slots.Set
	claim.Add(share)
	return c.editOwnership(c.ctx, func(p *Picture, o *ownership) error {
		if !p.blank() {
			return errNotBlank
		}
		o.Epoch = epoch
		return p.addSlots(o, &claim)
	})
}

func (c *Cluster) fillVacancy(shard string, asSpare bool) error {
	c.beginChange()
	defer c.endChange()
	defer c.announce()
	if !c.Picture().blank() {
		return errNotBlank
	}
	c.opts.Logger.Info("joining a shard that lacks a replica", "shard", shard, "spare", asSpare)
	return c.joinShard(shard, asSpare)
}

// commit saves a change to the node's record, and has the next Picture show it.
func (c *Cluster) commit(change func(*gossip.Node)) error {
	defer c.announce()
	return c.gossip.Commit(change, nil)
}
