// Package local is what the parts of package cluster share: this node's gossip, its
// replication host and its published state. The rest of the node cannot import it, and so
// changes the cluster only through those parts.
package local

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/replication"
)

// Keyspace is the data that a shard replicates.
type Keyspace interface {
	replication.Machine
	Empty() bool
}

// Node is this node. It implements state.Source.
type Node struct {
	*state.Publisher
	Gossip   *gossip.Gossip
	Host     *replication.Host // nil until the cluster has started
	Keyspace Keyspace
	Logger   *slog.Logger
	// Ctx ends when the node stops.
	Ctx context.Context

	id      string
	timeout atomic.Int64
	// See "Lock order" in docs/architecture.md.
	changing   chan struct{} // held by sending to it
	announcing sync.Mutex
}

// New returns the Node that g speaks for.
func New(ctx context.Context, g *gossip.Gossip, opts state.Options, keyspace Keyspace, logger *slog.Logger) *Node {
	return &Node{
		Publisher: state.NewPublisher(g.Topology, opts), Gossip: g, Keyspace: keyspace, Logger: logger, Ctx: ctx,
		id: g.Topology().Self().ID, changing: make(chan struct{}, 1),
	}
}

// ID returns the node's id.
func (n *Node) ID() string { return n.id }

// Timeout is how long a silent master keeps its place.
func (n *Node) Timeout() time.Duration { return time.Duration(n.timeout.Load()) }

// SwapTimeout sets Timeout, and returns what it was.
func (n *Node) SwapTimeout(d time.Duration) time.Duration {
	return time.Duration(n.timeout.Swap(int64(d)))
}

// HoldLimit is how long a command is held for a shard without a master: time for
// the timeout, the election, and a second one.
func (n *Node) HoldLimit() time.Duration { return 4 * n.Timeout() }

// BeginChange waits until nobody else is changing the node's shard, role or slots.
func (n *Node) BeginChange() { n.changing <- struct{}{} }

// EndChange ends what BeginChange began.
func (n *Node) EndChange() { <-n.changing }

// Announce brings gossip up to date with the node's shard, and the State with gossip.
func (n *Node) Announce() {
	n.announcing.Lock()
	defer n.announcing.Unlock()
	s := n.State()
	var shard *gossip.Shard
	if s.IsMaster() {
		shard = &gossip.Shard{
			ID: s.Status.Shard, Generation: s.Status.Generation, Term: s.Status.Term, Master: n.id,
			Epoch: s.Owned.Epoch, Claims: s.Owned.Claims, Heir: s.Owned.Heir, Growing: s.Owned.Growing,
		}
	}
	n.Gossip.Update(func(self *gossip.Node) {
		if self.Shard == s.Status.Shard { // otherwise the node is between two shards
			self.Loading = s.Status.Role == replication.Unready
			self.Electing = !self.Loading && s.Status.Master == ""
		}
	}, shard)
	if n.Gossip.Topology() != n.State().Topology {
		_ = n.Publish(nil) // only a new status can be unreadable
	}
}

// Commit saves a change to the node's record, and has the next State show it.
func (n *Node) Commit(change func(*gossip.Node)) error {
	defer n.Announce()
	return n.Gossip.Commit(change, nil)
}

// Refresh asks the other nodes what they know. One that has just started knows only its file.
func (n *Node) Refresh(limit time.Duration) {
	ctx, cancel := context.WithTimeout(n.Ctx, limit)
	defer cancel()
	n.Gossip.Refresh(ctx)
}
