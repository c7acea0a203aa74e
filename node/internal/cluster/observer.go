package cluster

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/replication"
)

// Observer shows a node's state and figures, and changes nothing. It implements state.Source.
type Observer struct {
	node       *local.Node
	standalone bool
}

// ID returns the node's id.
func (o *Observer) ID() string { return o.node.ID() }

// Standalone reports whether the node is outside any cluster.
func (o *Observer) Standalone() bool { return o.standalone }

// State returns what the node knows now.
func (o *Observer) State() *state.State { return o.node.State() }

// HoldLimit is how long a command is held for a shard without a master.
func (o *Observer) HoldLimit() time.Duration { return o.node.HoldLimit() }

// Replication returns the figures of the node's shard, which move too fast for the State.
func (o *Observer) Replication() (replication.Status, replication.Stats) {
	return o.node.Host.Status(), o.node.Host.Stats()
}

// Transfers returns the copies and snapshots under way.
func (o *Observer) Transfers() []replication.Transfer { return o.node.Host.Transfers() }

// NodesSaveError says why the node cannot save what it knows of the cluster, or is nil if it can.
func (o *Observer) NodesSaveError() error { return o.node.Gossip.SaveError() }

// WaitReplicas waits until want replicas have applied record seq or ctx ends, and returns how many have.
func (o *Observer) WaitReplicas(ctx context.Context, seq uint64, want int) (int, error) {
	return o.node.Host.WaitReplicas(ctx, seq, want)
}
