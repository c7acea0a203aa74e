// Package cluster joins a node's replication and gossip. It starts and stops the two, passes news
// between them, and puts together the parts that work on them, each a package below this one.
//
// A standalone node is a cluster of one that talks to nobody.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/cluster/failover"
	"github.com/shoal-cache/shoal/node/internal/cluster/forming"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/membership"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/placing"
	"github.com/shoal-cache/shoal/node/internal/cluster/router"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// Options configures a Cluster.
type Options struct {
	Standalone bool
	// Gossip and Replication lack the callbacks and ids, which the Cluster fills in.
	Gossip      gossip.Options
	Replication replication.Options
	State       state.Options
	Keyspace    local.Keyspace
	// Shape is that of the cluster to form, if Gossip has seeds.
	Shape   forming.Shape
	Placing placing.Options
	// OnFailure reports that the node cannot go on. It must not block.
	OnFailure func(error)
	Logger    *slog.Logger
	// MinLogBytes is the Platform's.
	MinLogBytes int64
}

// Cluster is one node's part in a cluster. The rest of the node is given those fields that it needs.
type Cluster struct {
	*Observer
	Router   router.Router
	Slots    *ownership.Editor
	Members  *membership.Manager
	Failover *failover.Driver
	Bus      *bus.Bus
	Wide     *clusterwide.Store
	Placer   *placing.Driver

	opts   Options
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	news   chan struct{}
}

// New reads the node's identity. It serves nothing until Start.
func New(opts Options) (*Cluster, error) {
	c := &Cluster{opts: opts, news: make(chan struct{}, 1)}
	opts.Gossip.OnChange, opts.Gossip.OnFailure, opts.Gossip.Logger = c.wake, opts.OnFailure, opts.Logger
	opts.Gossip.Features = slices.Concat(opts.Gossip.Features, replication.Features(), store.Features(), []string{state.FeaturePieces, state.FeaturePlacement, clusterwide.Feature})
	g, err := gossip.Open(opts.Gossip)
	if err != nil {
		return nil, err
	}
	if opts.Standalone && len(g.Topology().Nodes()) > 1 {
		return nil, errors.Join(
			fmt.Errorf("%s belongs to a node of a cluster: set cluster-enabled yes, or choose another dir", opts.Gossip.File), g.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	node := local.New(ctx, g, opts.State, opts.Keyspace, opts.Logger)
	node.SwapTimeout(opts.Replication.Timeout)
	c.Observer, c.Router, c.cancel = &Observer{node, opts.Standalone}, router.Router{Source: node}, cancel
	c.Slots, c.Failover, c.Bus = ownership.New(node), failover.New(node), bus.New(node)
	if c.Wide, err = clusterwide.Open(node, c.Bus); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", opts.Gossip.File, err), c.Close())
	}
	c.Members = membership.New(node)
	c.Members.OnReset = c.Wide.Clear
	c.Placer = placing.New(node, c.Slots, c.Failover, c.Wide, opts.Shape, opts.Placing)
	return c, nil
}

// Start loads the node's data and begins to talk to peers, on sockets that it takes over.
// A node that is alone in its shard is its master when Start returns.
func (c *Cluster) Start(listeners []net.Listener, sockets []net.PacketConn) (err error) {
	if !c.opts.Standalone {
		// First of all: a copy of a member's directory holds its Raft identity too.
		if err := c.node.Gossip.ClaimID(listeners); err != nil {
			return err
		}
	}
	opts := c.opts.Replication
	opts.Node, opts.Shard = c.node.ID(), c.node.Gossip.Topology().Self().Shard
	opts.Machine, opts.Peers = c.node.Keyspace, peers{c.node.Gossip, c.node.State, c.opts.State.Defect, c.opts.MinLogBytes}
	opts.Understands = func(node, feature string) bool { return c.node.Gossip.Topology().Understands(node, feature) }
	opts.OnChange, opts.OnFailure, opts.Logger = c.statusChanged, c.opts.OnFailure, c.node.Logger
	opts.OnBootstrap = c.Slots.ListForGeneration
	if c.node.Host, err = replication.Open(opts); err != nil {
		return err
	}
	if opts.Shard == "" {
		if err := c.Members.CreateShard(); err != nil {
			return err
		}
	}
	former := forming.New(c.node, c.Slots, c.Members, c.Bus, c.opts.Shape)
	if !c.opts.Standalone {
		c.node.Gossip.Handle(serviceReplication, c.node.Host.Serve)
		if err := c.node.Gossip.ServeOn(listeners, sockets); err != nil {
			return err
		}
	}
	c.tasks.Go(c.follow)
	c.tasks.Go(c.Members.KeepMended)
	c.tasks.Go(c.Wide.Spread)
	if !c.opts.Standalone {
		c.tasks.Go(c.Placer.Run)
	}
	if len(c.opts.Gossip.Seeds) > 0 {
		c.tasks.Go(former.Run)
	}
	if len(c.node.Gossip.Topology().Nodes()) > 1 {
		return nil
	}
	const startTimeout = 30 * time.Second // for a slow disk
	leads := c.node.Await(c.node.Ctx, startTimeout, (*state.State).IsMaster)
	if !leads && c.opts.Standalone {
		return errors.New("the node could not take charge of its own data")
	}
	c.node.Announce()
	return nil
}

// CatchUp waits, for one timeout at most, for the cluster-wide entries that the node has missed.
// A blank node must first be let in by a seed. It waits only briefly for that, as it may be the first of all.
func (c *Cluster) CatchUp() {
	const seedWait = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(c.node.Ctx, c.node.Timeout())
	defer cancel()
	if len(c.opts.Gossip.Seeds) > 0 {
		c.node.Await(ctx, seedWait, func(s *state.State) bool { return len(s.Topology.Nodes()) > 1 || s.Topology.Formed() })
	}
	c.Wide.CatchUp(ctx)
}

// Close stops all replication and gossip. Call Failover.Leave first.
func (c *Cluster) Close() (err error) {
	c.cancel()
	c.tasks.Wait()
	if c.node.Host != nil {
		err = c.node.Host.Close()
	}
	return errors.Join(err, c.node.Gossip.Close())
}

// Secure sets what the node demands of its peers from now on.
func (c *Cluster) Secure(s gossip.Security) error { return c.node.Gossip.Secure(s) }

// Announce changes the addresses and ports at which the node is reached.
func (c *Cluster) Announce(opts gossip.Options) { c.node.Gossip.Announce(opts) }

// SetTimeout changes how long a silent master keeps its place.
func (c *Cluster) SetTimeout(d time.Duration) {
	if c.node.SwapTimeout(d) != d {
		c.node.Host.SetTimeout(d)
	}
}

func (c *Cluster) wake() {
	select {
	case c.news <- struct{}{}:
	default:
	}
}

func (c *Cluster) statusChanged(status replication.Status) {
	if err := c.node.Publish(&status); err != nil {
		c.opts.OnFailure(err)
	}
	c.wake()
}

// follow passes news between replication and gossip.
func (c *Cluster) follow() {
	var seen *gossip.Topology
	for {
		c.node.Announce()
		if topology := c.node.State().Topology; topology != seen {
			seen = topology
			c.node.Host.Wake()
		}
		select {
		case <-c.news:
		case <-c.node.Ctx.Done():
			return
		}
	}
}
