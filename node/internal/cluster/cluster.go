// Package cluster joins a node's replication and gossip: it turns what they know
// into what the node serves, where it sends clients, and what it tells its peers.
//
// Invariants:
//   - The gate's View follows the shard's own log. Gossip can only take slots away from it.
//   - A standalone node is a cluster of one that talks to nobody.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

// FeaturePieces is the record that holds a piece of a slot.
const FeaturePieces = "pieces"

// Keyspace is the data that a shard replicates.
type Keyspace interface {
	replication.Machine
	Empty() bool
}

// Options configures a Cluster.
type Options struct {
	Standalone bool
	// Gossip and Replication lack the callbacks and ids, which the Cluster fills in.
	Gossip      gossip.Options
	Replication replication.Options
	Keyspace    Keyspace
	// Masters and Replicas give the shape of the cluster to form, if Gossip has seeds.
	Masters, Replicas int
	// PreferHostname sends clients to the hostname of a node that announces one.
	PreferHostname bool
	Gate           *gate.Gate
	// OnView is called after each new View has been published.
	OnView func(before, after *gate.View)
	// OnFailure reports that the node cannot go on. It must not block.
	OnFailure func(error)
	Logger    *slog.Logger
	// These are the Platform's.
	Defect      platform.Defect
	MinLogBytes int64
}

// Cluster is one node's membership of a cluster.
type Cluster struct {
	opts    Options
	self    string
	gossip  *gossip.Gossip
	host    *replication.Host
	timeout atomic.Int64
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	news    chan struct{}
	// halfMoved signals that the disk has failed in the middle of a change of shard.
	halfMoved chan struct{}

	picture    atomic.Pointer[Picture]
	repainting sync.Mutex
	announcing sync.Mutex
	// changing is held, by sending to it, while the node's shard or slots are changed.
	changing chan struct{}
	// editing ends when the node stops, and with it any wait for a change of slots to commit.
	editing     context.Context
	stopEditing context.CancelFunc
}

// New reads the node's identity. It serves nothing until Start.
func New(opts Options) (*Cluster, error) {
	c := &Cluster{opts: opts, news: make(chan struct{}, 1), halfMoved: make(chan struct{}, 1), changing: make(chan struct{}, 1)}
	c.timeout.Store(int64(opts.Replication.Timeout))
	bus := opts.Gossip
	bus.OnChange, bus.OnFailure, bus.Logger = c.wake, opts.OnFailure, opts.Logger
	bus.Features = append(replication.Features(), FeaturePieces)
	var err error
	if c.gossip, err = gossip.Open(bus); err != nil {
		return nil, err
	}
	topology := c.gossip.Topology()
	if opts.Standalone && len(topology.Nodes()) > 1 {
		return nil, errors.Join(
			fmt.Errorf("%s belongs to a node of a cluster: set cluster-enabled yes, or choose another dir", bus.File), c.gossip.Close())
	}
	c.self = topology.Self().ID
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.editing, c.stopEditing = context.WithCancel(c.ctx)
	c.picture.Store(&Picture{Topology: topology, View: &gate.View{}, preferHostname: opts.PreferHostname, defect: opts.Defect, changed: make(chan struct{})})
	return c, nil
}

// Start loads the node's data and begins to talk to peers, on sockets that it takes over.
// A node that is alone in its shard is its master when Start returns.
func (c *Cluster) Start(listeners []net.Listener, sockets []net.PacketConn) (err error) {
	if !c.opts.Standalone {
		// First of all: a copy of a member's directory holds its Raft identity too.
		if err := c.gossip.ClaimID(listeners); err != nil {
			return err
		}
	}
	opts := c.opts.Replication
	opts.Node, opts.Shard = c.self, c.gossip.Topology().Self().Shard
	opts.Machine, opts.Peers = c.opts.Keyspace, peers{c.gossip, c.opts.Defect, c.opts.MinLogBytes}
	opts.Understands = func(node, feature string) bool { return c.gossip.Topology().Understands(node, feature) }
	opts.OnChange, opts.OnFailure, opts.Logger = c.statusChanged, c.opts.OnFailure, c.opts.Logger
	opts.OnFounding = c.founding
	if c.host, err = replication.Open(opts); err != nil {
		return err
	}
	if opts.Shard == "" {
		if err := c.createShard(); err != nil {
			return err
		}
	}
	if !c.opts.Standalone {
		c.gossip.Handle(serviceReplication, c.host.Serve)
		c.gossip.Handle(serviceRelease, (&releaser{cluster: c}).serve)
		if err := c.gossip.ServeOn(listeners, sockets); err != nil {
			return err
		}
	}
	c.tasks.Go(c.follow)
	c.tasks.Go(c.mendShard)
	if len(c.opts.Gossip.Seeds) > 0 {
		c.tasks.Go(c.form)
	}
	if len(c.gossip.Topology().Nodes()) > 1 {
		return nil
	}
	const patience = 30 * time.Second // for a slow disk
	if !c.await(c.ctx, patience, (*Picture).IsMaster) && c.opts.Standalone {
		return errors.New("the node could not take charge of its own data")
	}
	c.announce()
	return nil
}

// Close stops all replication and gossip. Call Leave first.
func (c *Cluster) Close() (err error) {
	c.cancel()
	c.tasks.Wait()
	if c.host != nil {
		err = c.host.Close()
	}
	return errors.Join(err, c.gossip.Close())
}

// ID returns the node's id.
func (c *Cluster) ID() string { return c.self }

// Standalone reports whether the node is outside any cluster.
func (c *Cluster) Standalone() bool { return c.opts.Standalone }

// Picture returns what the node knows now.
func (c *Cluster) Picture() *Picture { return c.picture.Load() }

// Replication returns the figures of the node's shard, which move too fast for the Picture.
func (c *Cluster) Replication() (replication.Status, replication.Stats) {
	return c.host.Status(), c.host.Stats()
}

// Transfers returns the copies and snapshots under way.
func (c *Cluster) Transfers() []replication.Transfer { return c.host.Transfers() }

// NodesSaveError says why the node cannot save what it knows of the cluster, or is nil if it can.
func (c *Cluster) NodesSaveError() error { return c.gossip.SaveError() }

// WaitReplicas waits until want replicas have applied record seq or ctx ends, and returns how many have.
func (c *Cluster) WaitReplicas(ctx context.Context, seq uint64, want int) (int, error) {
	return c.host.WaitReplicas(ctx, seq, want)
}

// Secure sets what the node demands of its peers from now on.
func (c *Cluster) Secure(s gossip.Security) error { return c.gossip.Secure(s) }

// SetTimeout changes how long a silent master keeps its place.
func (c *Cluster) SetTimeout(d time.Duration) {
	if c.timeout.Swap(int64(d)) != int64(d) {
		c.host.SetTimeout(d)
	}
}

// Changed returns a channel that is closed at the next change of view, lease or topology.
func (c *Cluster) Changed() <-chan struct{} { return c.Picture().changed }

// HoldLimit is how long a command is held for a shard without a master: time for
// the timeout, the election, and a second one.
func (c *Cluster) HoldLimit() time.Duration { return 4 * time.Duration(c.timeout.Load()) }

// Refuse returns the reply to a command that the View does not allow, or "" to have it held.
func (c *Cluster) Refuse(slot int, patient bool) string {
	return string(c.Picture().refuse(slot, patient, time.Now().Add(-c.HoldLimit())))
}

func (c *Cluster) beginChange() { c.changing <- struct{}{} }
func (c *Cluster) endChange()   { <-c.changing }

func (c *Cluster) wake() {
	select {
	case c.news <- struct{}{}:
	default:
	}
}

func (c *Cluster) statusChanged(status replication.Status) {
	c.repaint(&status)
	c.wake()
}

// repaint publishes a Picture with the present topology, and with status unless that is nil.
func (c *Cluster) repaint(status *replication.Status) {
	c.repainting.Lock()
	defer c.repainting.Unlock()
	before := c.Picture()
	if status == nil {
		status = &before.Status
	}
	after, err := before.next(*status, c.gossip.Topology(), time.Now())
	if err != nil {
		c.opts.OnFailure(err)
	}
	c.opts.Gate.SetElecting(status.Role == replication.Replica && status.Master == "")
	if after.View != before.View {
		c.opts.Gate.Publish(after.View)
	}
	c.picture.Store(after)
	close(before.changed)
	if after.View != before.View {
		c.opts.OnView(before.View, after.View)
	}
}

// follow passes news between replication and gossip.
func (c *Cluster) follow() {
	var seen *gossip.Topology
	for {
		c.announce()
		if topology := c.Picture().Topology; topology != seen {
			seen = topology
			c.host.Wake()
		}
		select {
		case <-c.news:
		case <-c.ctx.Done():
			return
		}
	}
}

// announce brings gossip up to date with the node's shard, and the Picture with gossip.
func (c *Cluster) announce() {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	p := c.Picture()
	var shard *gossip.Shard
	if s := p.Status; p.IsMaster() {
		shard = &gossip.Shard{
			ID: s.Shard, Generation: s.Generation, Term: s.Term, Master: c.self,
			Epoch: p.owned.Epoch, Claims: p.owned.Claims, Heir: p.owned.Heir,
		}
	}
	c.gossip.Update(func(n *gossip.Node) {
		if n.Shard == p.Status.Shard { // otherwise the node is between two shards
			n.Loading = p.Status.Role == replication.Unready
			n.Electing = !n.Loading && p.Status.Master == ""
		}
	}, shard)
	if c.gossip.Topology() != c.Picture().Topology {
		c.repaint(nil)
	}
}

// await reports whether the Picture came to satisfy cond within limit.
func (c *Cluster) await(ctx context.Context, limit time.Duration, cond func(*Picture) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		p := c.Picture()
		if cond(p) {
			return true
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return false
		}
	}
}
