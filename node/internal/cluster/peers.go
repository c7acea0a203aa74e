package cluster

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

const (
	serviceReplication = "replication"

	// maxMessage and answerTimeout bound a question to a peer, and its answer.
	maxMessage    = 16 << 20
	answerTimeout = 5 * time.Second
)

// peers shows replication the other nodes.
type peers struct {
	gossip      *gossip.Gossip
	defect      platform.Defect
	minLogBytes int64
}

// MinLogBytes is replication's hook for the setting of that name in a Platform.
func (p peers) MinLogBytes() int64 { return p.minLogBytes }

// UncheckedRemovals is replication's hook for that defect.
func (p peers) UncheckedRemovals() bool { return p.defect == platform.UncheckedRemoval }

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
	t := p.gossip.Topology()
	places := make([]replication.Place, 0, len(t.Nodes()))
	for _, n := range t.Nodes() {
		places = append(places, replication.Place{
			Node: n.ID, Host: n.IP, Zone: n.Zone,
			Master:    t.Shard(n.Shard).Master == n.ID && len(t.Ranges(n.Shard)) > 0,
			Available: n.Shard != shard && !n.Leaving && t.Health(n.ID) != gossip.Failed,
		})
	}
	return places
}

// ShardID returns the id of this node's shard.
func (c *Cluster) ShardID() string { return c.Picture().Status.Shard }

// Others returns the ids of the other nodes that have not failed.
func (c *Cluster) Others() []string {
	t := c.gossip.Topology()
	var others []string
	for _, n := range t.Nodes() {
		if n.ID != c.self && t.Health(n.ID) != gossip.Failed {
			others = append(others, n.ID)
		}
	}
	return others
}

// Mates returns the ids of the other nodes of this node's shard that have not failed.
func (c *Cluster) Mates() []string {
	t := c.gossip.Topology()
	var mates []string
	for _, n := range t.Members(c.ShardID()) {
		if n.ID != c.self && t.Health(n.ID) != gossip.Failed {
			mates = append(mates, n.ID)
		}
	}
	return mates
}

// Dial connects to a service of another node.
func (c *Cluster) Dial(ctx context.Context, node, service string) (net.Conn, error) {
	return c.gossip.Dial(ctx, node, service)
}

// Handle has serve take the connections that peers dial for a service. It must close them.
func (c *Cluster) Handle(service string, serve func(net.Conn)) { c.gossip.Handle(service, serve) }

// Answer is one node's reply to Ask.
type Answer struct {
	Node, Shard string
	Reply       []byte
}

// Ask puts a question to all other nodes at once, and returns the answers that came before ctx ended.
func (c *Cluster) Ask(ctx context.Context, service string, request []byte) []Answer {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	others := c.Others()
	answers := make([]Answer, len(others))
	var calls sync.WaitGroup
	for i, node := range others {
		calls.Go(func() {
			conn, err := c.Dial(ctx, node, service)
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			var reply []byte
			if json.NewEncoder(conn).Encode(request) == nil && json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&reply) == nil {
				n, _ := c.gossip.Topology().Node(node)
				answers[i] = Answer{Node: node, Shard: n.Shard, Reply: reply}
			}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(answers, func(a Answer) bool { return a.Node == "" })
}

// Answer has reply answer the questions that peers Ask of a service.
func (c *Cluster) Answer(service string, reply func(request []byte) []byte) {
	c.Handle(service, func(conn net.Conn) {
		defer conn.Close()
		conn.SetDeadline(time.Now().Add(answerTimeout))
		var request []byte
		if json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&request) == nil {
			_ = json.NewEncoder(conn).Encode(reply(request)) // the asker does without
		}
	})
}
