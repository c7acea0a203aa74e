// Package failover changes a shard's master on purpose: for CLUSTER FAILOVER, for placement, and before a
// node stops. After a failure, Raft elects a master without it.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// Driver takes this node into or out of the role of master.
type Driver struct{ node *local.Node }

// New returns a node's Driver.
func New(node *local.Node) *Driver { return &Driver{node} }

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

// Promote makes this replica its shard's master, and returns when it is.
func (d *Driver) Promote(ctx context.Context, urgency Urgency) error {
	d.node.BeginChange()
	defer d.node.EndChange()
	if d.node.State().IsMaster() {
		return errors.New("You should send CLUSTER FAILOVER to a replica") //nolint:staticcheck // Redis's text
	}
	err := d.askToLead(ctx)
	if errors.Is(err, errMasterDown) && urgency == Force {
		d.node.Await(ctx, d.node.HoldLimit(), func(s *state.State) bool { return s.Status.Master != "" })
		err = d.askToLead(ctx) // another replica may have won
	}
	if err != nil && urgency == Takeover {
		d.node.Logger.Warn("taking over without the shard's consent; acknowledged writes may be lost", "because", err)
		d.node.Refresh(d.node.HoldLimit() / 2)
		err = d.node.Host.TakeOver(nil) // the ownership editor decides the slots
	}
	switch {
	case errors.Is(err, errMasterDown) && urgency == Force:
		return errors.New("no majority of the shard's voters can be reached; CLUSTER FAILOVER TAKEOVER needs none, but may lose acknowledged writes")
	case err != nil:
		return err
	case !d.node.Await(ctx, d.node.HoldLimit(), (*state.State).IsMaster):
		return errors.New("this node has not become the master in time")
	}
	d.node.Announce()
	return nil
}

var errMasterDown = errors.New("Master is down or failed, please use CLUSTER FAILOVER FORCE") //nolint:staticcheck // Redis's text

// askToLead has the master hand over. A replica that is just catching up gets a while for it.
func (d *Driver) askToLead(ctx context.Context) error {
	const pause = 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, d.node.HoldLimit())
	defer cancel()
	go func() { // a silent master never answers, and is replaced meanwhile
		d.node.Await(ctx, d.node.HoldLimit(), (*state.State).IsMaster)
		cancel()
	}()
	for err := context.Canceled; ; d.node.Await(ctx, pause, (*state.State).IsMaster) {
		switch s := d.node.State(); {
		case s.IsMaster():
			return nil
		case !s.Served(s.Status.Shard) || !s.TroubledSince(s.Status.Shard).IsZero():
			return errMasterDown
		case ctx.Err() != nil:
			return fmt.Errorf("the master did not hand over: %w", err)
		default:
			master, _ := s.Master(s.Status.Shard)
			if err = d.node.Host.AskHandOver(ctx, master.ID); err == nil {
				return nil
			}
		}
	}
}

// Leave prepares for a stop that nobody notices: it hands the shard over, and lets
// the witnesses that this node hosts move. It reports whether other nodes stay, so
// that clients are worth redirecting.
func (d *Driver) Leave() bool {
	const (
		// successorTimeout is how long a replica that is taking its copy is waited for.
		successorTimeout = 10 * time.Second
		pause            = 10 * time.Millisecond
	)
	d.node.Gossip.Update(func(n *gossip.Node) { n.Leaving = true }, nil)
	staying := func(nodes []gossip.Node) []gossip.Node {
		t := d.node.Gossip.Topology()
		return slices.DeleteFunc(slices.Clone(nodes), func(n gossip.Node) bool { return n.Leaving || t.Health(n.ID) == gossip.Failed })
	}
	successors := func() []gossip.Node { return staying(d.node.Gossip.Topology().Members(d.node.State().Status.Shard)) }

	isSuccessor := func(node string) bool {
		return slices.ContainsFunc(successors(), func(n gossip.Node) bool { return n.ID == node })
	}

	for deadline := time.Now().Add(successorTimeout); d.node.State().IsMaster() && len(successors()) > 0; time.Sleep(pause) {
		err := d.handOverBy(deadline, isSuccessor)
		if err != nil && !time.Now().Before(deadline) {
			d.node.Logger.Warn("stopping without a handover", "error", err)
			break
		}
	}
	// The successor may still need this node's vote.
	d.node.Await(d.node.Ctx, d.node.HoldLimit(), func(s *state.State) bool {
		master, _ := s.Topology.Master(s.Status.Shard)
		return master.ID != d.node.ID() || len(successors()) == 0
	})
	for began := time.Now(); time.Since(began) < d.node.HoldLimit(); time.Sleep(pause) {
		// A master and its replica need a third node for their witness.
		if d.node.Host.Stats().WitnessVotes == 0 || len(staying(d.node.Gossip.Topology().Nodes())) < 3 {
			break
		}
	}
	return len(successors()) > 0
}

// HandOverTo makes a replica the master in this node's place. It returns at once if the node stops.
func (d *Driver) HandOverTo(replica string) error {
	done := make(chan error, 1)
	go func() { done <- d.node.Host.HandOver(func(node string) bool { return node == replica }) }()
	select {
	case err := <-done:
		return err
	case <-d.node.Ctx.Done():
		return d.node.Ctx.Err()
	}
}

// handOverBy stops waiting for a handover at the deadline. One that waits for a disk or for
// a commit may take as long as the trouble lasts, and ends when the node does.
func (d *Driver) handOverBy(deadline time.Time, accept func(node string) bool) error {
	done := make(chan error, 1)
	go func() { done <- d.node.Host.HandOver(accept) }()
	select {
	case err := <-done:
		return err
	case <-time.After(time.Until(deadline)):
		return errors.New("no replica could take over in time")
	}
}
