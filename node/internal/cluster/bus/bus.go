// Package bus lets the parts of a node talk to their like on other nodes, by named service.
//
// A new message between peers is a JSON request with a JSON reply, sent with Ask or AskAll and
// answered with Answer. See "Mixed versions" in docs/architecture.md.
package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
)

// maxMessage and answerTimeout bound a request, and its reply.
const (
	maxMessage    = 16 << 20
	answerTimeout = 5 * time.Second
)

// Bus reaches the other nodes.
type Bus struct{ node *local.Node }

// New returns a node's Bus.
func New(node *local.Node) *Bus { return &Bus{node} }

// Shard returns the id of this node's shard.
func (b *Bus) Shard() string { return b.node.State().Status.Shard }

// ID returns the id of this node.
func (b *Bus) ID() string { return b.node.ID() }

// ShardOf returns the id of any node's shard.
func (b *Bus) ShardOf(node string) string {
	if node == b.ID() {
		return b.Shard()
	}
	n, _ := b.node.Gossip.Topology().Node(node)
	return n.Shard
}

// Addr returns where clients reach a node.
func (b *Bus) Addr(node string) string {
	n, _ := b.node.Gossip.Topology().Node(node)
	return n.Addr()
}

// Understands reports whether a node has a feature.
func (b *Bus) Understands(node, feature string) bool {
	return b.node.Gossip.Topology().Understands(node, feature)
}

// Others returns the ids of the other nodes that have not failed.
func (b *Bus) Others() []string { return b.reachable(b.node.Gossip.Topology().Nodes()) }

// Mates returns those of the Others that are in this node's shard.
func (b *Bus) Mates() []string { return b.reachable(b.node.Gossip.Topology().Members(b.Shard())) }

func (b *Bus) reachable(nodes []gossip.Node) (ids []string) {
	t := b.node.Gossip.Topology()
	for _, n := range nodes {
		if n.ID != b.node.ID() && t.Health(n.ID) != gossip.Failed {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// Dial connects to a service of another node.
func (b *Bus) Dial(ctx context.Context, node, service string) (net.Conn, error) {
	return b.node.Gossip.Dial(ctx, node, service)
}

// Handle has serve take the connections that peers dial for a service. It must close them.
func (b *Bus) Handle(service string, serve func(net.Conn)) { b.node.Gossip.Handle(service, serve) }

// Ask sends a request to a service of one node, and waits for the reply until ctx ends.
func Ask[Reply any](ctx context.Context, b *Bus, node, service string, request any) (reply Reply, err error) {
	conn, err := b.Dial(ctx, node, service)
	if err != nil {
		return reply, err
	}
	return exchange[Reply](ctx, conn, node, request)
}

// AskUnlessSilent is Ask for a reply that may take long. It gives up on a node that does not take the call within dialWait.
func AskUnlessSilent[Reply any](ctx context.Context, b *Bus, dialWait time.Duration, node, service string, request any) (reply Reply, err error) {
	dialing, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	conn, err := b.Dial(dialing, node, service)
	if err != nil {
		return reply, err
	}
	return exchange[Reply](ctx, conn, node, request)
}

func exchange[Reply any](ctx context.Context, conn net.Conn, node string, request any) (reply Reply, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = json.NewEncoder(conn).Encode(request)
	if err == nil {
		reply, err = read[Reply](conn)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no reply from node %s: %w", node, ctx.Err()) // err says only that conn was closed
	}
	return reply, err
}

// From is a reply, with the node that gave it.
type From[Reply any] struct {
	Node, Shard string
	Reply       Reply
}

// AskAll sends a request to all Others at once, and returns the replies that came before ctx ended.
func AskAll[Reply any](ctx context.Context, b *Bus, service string, request any) []From[Reply] {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	others := b.Others()
	replies := make([]From[Reply], len(others))
	var calls sync.WaitGroup
	for i, node := range others {
		calls.Go(func() {
			reply, err := Ask[Reply](ctx, b, node, service, request)
			if err == nil {
				n, _ := b.node.Gossip.Topology().Node(node)
				replies[i] = From[Reply]{node, n.Shard, reply}
			}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(replies, func(r From[Reply]) bool { return r.Node == "" })
}

// Answer has reply answer the requests that peers send to a service.
func Answer[Request, Reply any](b *Bus, service string, reply func(Request) Reply) {
	b.Handle(service, func(conn net.Conn) {
		defer conn.Close()
		conn.SetDeadline(time.Now().Add(answerTimeout))
		request, err := read[Request](conn)
		if err == nil {
			_ = json.NewEncoder(conn).Encode(reply(request)) // the asker does without
		}
	})
}

func read[Message any](r io.Reader) (msg Message, err error) {
	err = json.NewDecoder(io.LimitReader(r, maxMessage)).Decode(&msg)
	return msg, err
}
