package cluster

import (
	"context"
	"net"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

const serviceReplication = "replication"

// peers shows replication the other nodes.
type peers struct {
	gossip      *gossip.Gossip
	state       func() *state.State
	defect      platform.Defect
	minLogBytes int64
}

// MinLogBytes is replication's hook for the setting of that name in a Platform.
func (p peers) MinLogBytes() int64 { return p.minLogBytes }

// UncheckedRemovals is replication's hook for that defect.
func (p peers) UncheckedRemovals() bool { return p.defect == platform.UncheckedRemoval }

// BreaksPromises is replication's hook for the defect of waived promises.
func (p peers) BreaksPromises() bool { return p.defect == platform.WaivedPromise }

func (p peers) Dial(ctx context.Context, node string) (net.Conn, error) {
	return p.gossip.Dial(ctx, node, serviceReplication)
}

func (p peers) Shard(shard string) (nodes []string, generation uint64) {
	t := p.gossip.Topology()
	for _, n := range t.Members(shard) {
		nodes = append(nodes, n.ID)
	}
	return nodes, t.Shard(shard).Generation
}

func (p peers) Places(shard string) []replication.Place {
	t, policy := p.gossip.Topology(), p.state().Policy
	places := make([]replication.Place, 0, len(t.Nodes()))
	for _, n := range t.Nodes() {
		places = append(places, replication.Place{
			Node: n.ID, Host: n.IP, Zone: n.Zone, Drained: policy.Drains(n),
			Master:    t.Shard(n.Shard).Master == n.ID && len(t.Ranges(n.Shard)) > 0,
			Available: n.Shard != shard && !n.Leaving && t.Health(n.ID) != gossip.Failed,
		})
	}
	return places
}
