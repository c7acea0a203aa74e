//nolint:staticcheck // the errors are in Redis's words
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/shoal-cache/shoal/gossip"
)

// This file changes which nodes and which shard a node belongs with.

// createShard makes the node the master of a new, empty shard.
func (c *Cluster) createShard() error {
	shard := gossip.NewID()
	if err := c.host.Create(shard, nil); err != nil {
		return err
	}
	// Only now: a node that crashed earlier would wait for ever for a shard that nobody founded.
	return c.mendOn(c.gossip.Commit(func(n *gossip.Node) { n.Shard, n.Spare = shard, false }, nil))
}

// mendOn takes the outcome of the second of two saves that move a node to another shard. If that one
// has failed, gossip's record and replication name different shards, which mendShard puts right.
func (c *Cluster) mendOn(err error) error {
	if err != nil {
		select {
		case c.halfMoved <- struct{}{}:
		default:
		}
	}
	return err
}

// mendShard has replication follow the shard that gossip has saved, as a restart would.
func (c *Cluster) mendShard() {
	const retryPause = time.Second
	var again <-chan time.Time
	for {
		select {
		case <-c.halfMoved:
		case <-again:
		case <-c.ctx.Done():
			return
		}
		again = nil
		c.beginChange()
		if saved := c.gossip.Topology().Self().Shard; saved != c.host.Status().Shard && c.host.Join(saved) != nil {
			again = time.After(retryPause)
		}
		c.endChange()
	}
}

// Meet introduces this node to the one with a peer port at addr.
func (c *Cluster) Meet(addr netip.AddrPort) {
	c.gossip.Meet(addr)
	c.announce()
}

func unknownNode(id string) error { return fmt.Errorf("Unknown node %.64s", id) }

// Replicate makes this node a replica of a master. It returns once the node is in
// sync, so that a cluster is safe when its tool ends, or else after a short while.
func (c *Cluster) Replicate(ctx context.Context, master string) error {
	if err := c.replicate(master); err != nil {
		return err
	}
	c.await(ctx, c.HoldLimit(), func(p *Picture) bool { return p.Status.InSync })
	c.announce()
	return nil
}

func (c *Cluster) replicate(master string) error {
	c.beginChange()
	defer c.endChange()
	c.announce()
	p := c.Picture()
	target, known := p.Topology.Node(master)
	switch leader, _ := p.Master(target.Shard); {
	case !known:
		return unknownNode(master)
	case master == c.self:
		return errors.New("Can't replicate myself")
	case leader.ID != master:
		return errors.New("I can only replicate a master, not a replica.")
	case target.Shard == p.Status.Shard:
		return c.commit(func(n *gossip.Node) { n.Spare = false }) // it is here on purpose now
	case c.leads(p) && (p.SlotCount(p.Status.Shard) > 0 || !c.opts.Keyspace.Empty()):
		return errors.New("To set a master the node must be empty and without assigned slots.")
	}
	return c.joinShard(target.Shard, false)
}

// leads reports whether this node is its shard's master, or was the last one.
func (c *Cluster) leads(p *Picture) bool {
	master, _ := p.Master(p.Status.Shard)
	return master.ID == c.self
}

// joinShard needs changing.
func (c *Cluster) joinShard(shard string, asSpare bool) error {
	_ = c.host.HandOver(func(string) bool { return true }) // if it has a replica to leave in charge
	if err := c.gossip.Commit(func(n *gossip.Node) { n.Shard, n.Spare, n.Loading, n.Electing = shard, asSpare, true, false }, nil); err != nil {
		return err
	}
	return c.mendOn(c.host.Join(shard))
}

// Forget removes a node from the whole cluster's picture.
func (c *Cluster) Forget(node string) error {
	p := c.Picture()
	_, known := p.Topology.Node(node)
	switch master, _ := p.Master(p.Status.Shard); {
	case node == c.self:
		return errors.New("I tried hard but I can't forget myself...")
	case node == master.ID:
		return errors.New("Can't forget my master!")
	case known:
		c.gossip.Forget(node)
		c.announce()
	case !p.Topology.Forgotten(node): // tools tell every node, and gossip is quicker
		return unknownNode(node)
	}
	return c.saveDone()
}

// Reset makes the node blank again. It keeps its id.
func (c *Cluster) Reset(ctx context.Context) error {
	c.beginChange()
	defer c.endChange()
	if c.leads(c.Picture()) && !c.opts.Keyspace.Empty() {
		return errors.New("CLUSTER RESET can't be called with master nodes containing keys")
	}
	_ = c.host.HandOver(func(string) bool { return true }) // if it has a replica to leave in charge
	if err := c.createShard(); err != nil {
		return err
	}
	c.gossip.Reset()
	c.await(ctx, c.HoldLimit(), (*Picture).IsMaster)
	c.announce()
	return c.saveDone()
}

// Save writes what the node knows of the cluster to its directory.
func (c *Cluster) Save() error { return c.gossip.Commit(func(*gossip.Node) {}, nil) }

// saveDone is Save for a change that is in force already.
func (c *Cluster) saveDone() error {
	if err := c.Save(); err != nil {
		return fmt.Errorf("it is done, but a restart may undo it: %w", err)
	}
	return nil
}
