package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
)

// Urgency says how far a replica may go to become the master.
type Urgency uint8

const (
	// Planned asks the master to hand over.
	Planned Urgency = iota
	// Force also does without the master, but not without a majority of the shard's voters.
	Force
	// Takeover also does without the majority, and so may lose acknowledged writes.
	Takeover
)

// Failover makes this replica its shard's master, and returns when it is.
func (c *Cluster) Failover(ctx context.Context, urgency Urgency) error {
	c.beginChange()
	defer c.endChange()
	if c.Picture().IsMaster() {
		return errors.New("You should send CLUSTER FAILOVER to a replica") //nolint:staticcheck // Redis's text
	}
	err := c.askToLead(ctx)
	if errors.Is(err, errMasterDown) && urgency == Force {
		c.await(ctx, c.HoldLimit(), func(p *Picture) bool { return p.Status.Master != "" })
		err = c.askToLead(ctx) // another replica may have won
	}
	if err != nil && urgency == Takeover {
		c.opts.Logger.Warn("taking over without the shard's consent; acknowledged writes may be lost", "because", err)
		c.refresh(c.HoldLimit() / 2)
		err = c.host.TakeOver(nil) // founding decides the slots
	}
	switch {
	case errors.Is(err, errMasterDown) && urgency == Force:
		return errors.New("no majority of the shard's voters can be reached; CLUSTER FAILOVER TAKEOVER needs none, but may lose acknowledged writes")
	case err != nil:
		return err
	case !c.await(ctx, c.HoldLimit(), (*Picture).IsMaster):
		return errors.New("this node has not become the master in time")
	}
	c.announce()
	return nil
}

var errMasterDown = errors.New("Master is down or failed, please use CLUSTER FAILOVER FORCE")

// askToLead has the master hand over. A replica that is just catching up gets a while for it.
func (c *Cluster) askToLead(ctx context.Context) error {
	const pause = 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, c.HoldLimit())
	defer cancel()
	go func() { // a silent master never answers, and is replaced meanwhile
		c.await(ctx, c.HoldLimit(), (*Picture).IsMaster)
		cancel()
	}()
	for err := context.Canceled; ; c.await(ctx, pause, (*Picture).IsMaster) {
		switch p := c.Picture(); {
		case p.IsMaster():
			return nil
		case !p.Served(p.Status.Shard) || !p.troubled[p.Status.Shard].IsZero():
			return errMasterDown
		case ctx.Err() != nil:
			return fmt.Errorf("the master did not hand over: %w", err)
		default:
			master, _ := p.Master(p.Status.Shard)
			if err = c.host.AskHandOver(ctx, master.ID); err == nil {
				return nil
			}
		}
	}
}

// Leave prepares for a stop that nobody notices: it hands the shard over, and lets
// the witnesses that this node hosts move. It reports whether other nodes stay, so
// that clients are worth redirecting.
func (c *Cluster) Leave() bool {
	const (
		// successorPatience is how long a replica that is taking its copy is waited for.
		successorPatience = 10 * time.Second
		pause             = 10 * time.Millisecond
	)
	c.gossip.Update(func(n *gossip.Node) { n.Leaving = true }, nil)
	staying := func(nodes []gossip.Node) []gossip.Node {
		t := c.gossip.Topology()
		return slices.DeleteFunc(slices.Clone(nodes), func(n gossip.Node) bool { return n.Leaving || t.Health(n.ID) == gossip.Failed })
	}
	heirs := func() []gossip.Node { return staying(c.gossip.Topology().Members(c.Picture().Status.Shard)) }

	isHeir := func(node string) bool {
		return slices.ContainsFunc(heirs(), func(n gossip.Node) bool { return n.ID == node })
	}

	for deadline := time.Now().Add(successorPatience); c.Picture().IsMaster() && len(heirs()) > 0; time.Sleep(pause) {
		if err := c.handOverBy(deadline, isHeir); err != nil && !time.Now().Before(deadline) {
			c.opts.Logger.Warn("stopping without a handover", "error", err)
			break
		}
	}
	// The successor may still need this node's vote.
	c.await(c.ctx, c.HoldLimit(), func(p *Picture) bool {
		master, _ := p.Topology.Master(p.Status.Shard)
		return master.ID != c.self || len(heirs()) == 0
	})
	for began := time.Now(); time.Since(began) < c.HoldLimit(); time.Sleep(pause) {
		// A master and its replica need a third node for their witness.
		if c.host.Stats().WitnessVotes == 0 || len(staying(c.gossip.Topology().Nodes())) < 3 {
			break
		}
	}
	return len(heirs()) > 0
}

// handOverBy stops waiting for a handover at the deadline. One that waits for a disk or for
// a commit may take as long as the trouble lasts, and ends when the node does.
func (c *Cluster) handOverBy(deadline time.Time, accept func(node string) bool) error {
	done := make(chan error, 1)
	go func() { done <- c.host.HandOver(accept) }()
	select {
	case err := <-done:
		return err
	case <-time.After(time.Until(deadline)):
		return errors.New("no replica could take over in time")
	}
}
