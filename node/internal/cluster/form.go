package cluster

import (
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/slots"
)

// form takes this node's steps in forming a cluster, for as long as it runs.
func (c *Cluster) form() {
	const (
		recheck      = 100 * time.Millisecond // the seed quorum is not in the Picture
		complainEach = 10 * time.Second
	)
	complained := time.Now()
	for {
		p := c.Picture()
		var again <-chan time.Time
		if p.blank() {
			step := p.formationState(c.opts, c.gossip.SeedQuorum()).Next()
			if err := c.take(step); err != nil && c.ctx.Err() == nil {
				step.Waiting = err.Error()
			}
			if step.Waiting != "" {
				again = time.After(recheck)
				if time.Since(complained) > complainEach {
					complained = time.Now()
					c.opts.Logger.Info("the cluster has not formed yet", "because", step.Waiting)
				}
			}
		}
		select {
		case <-p.changed:
		case <-again:
		case <-c.ctx.Done():
			return
		}
	}
}

// blank reports whether this node is the master of a shard that was never given anything.
func (p *Picture) blank() bool {
	self := p.Topology.Self()
	return p.IsMaster() && p.owned.highestEpoch() == 0 && self.Shard == p.Status.Shard && !self.Leaving && len(p.Topology.Members(self.Shard)) == 1
}

func (p *Picture) formationState(opts Options, seedQuorum bool) formation.State {
	t := p.Topology
	state := formation.State{Self: t.Self().ID, Masters: opts.Masters, Replicas: opts.Replicas, SeedQuorum: seedQuorum, Formed: t.Formed()}
	for _, n := range t.Nodes() {
		record := t.Shard(n.Shard)
		state.Nodes = append(state.Nodes, formation.Node{
			Node: n, Failed: t.Health(n.ID) == gossip.Failed,
			Blank:  record.Epoch == 0 && len(record.Claims) == 0 && len(t.Members(n.Shard)) == 1,
			Serves: record.Master == n.ID && len(t.Ranges(n.Shard)) > 0,
		})
	}
	return state
}

func (c *Cluster) take(step formation.Step) error {
	switch {
	case step.Back != "":
		return c.commit(func(n *gossip.Node) { n.Backs = step.Back })
	case step.Plan != nil:
		c.opts.Logger.Info("forming the cluster", "masters", len(step.Plan))
		return c.commit(func(n *gossip.Node) { n.Plan = step.Plan })
	case step.Epoch != 0:
		var claim slots.Set
		claim.Add(step.Claim)
		return c.editOwnership(c.ctx, func(p *Picture, o *ownership) error {
			o.Epoch = step.Epoch
			return p.addSlots(o, &claim)
		})
	case step.Join != "":
		c.beginChange()
		defer c.endChange()
		if c.Picture().blank() { // an operator may have been quicker
			return c.joinShard(step.Join)
		}
	}
	return nil
}

// commit saves a change to the node's record, and has the next Picture show it.
func (c *Cluster) commit(change func(*gossip.Node)) error {
	defer c.announce()
	return c.gossip.Commit(change, nil)
}
