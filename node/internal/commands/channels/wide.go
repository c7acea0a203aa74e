package channels

import (
	"slices"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
)

// The ordinary port counts the subscribers of its node. This file has a proxy port count those of the cluster.

func (b *Broker) joinCensus() {
	b.reporter = pubsub.NewReporter(pubsub.ReporterOptions{
		Self: b.Cluster.ID(), Peers: b.Peers, Ordinary: b.Hub, Wide: b.WideHub,
		HasProxyPort: func(node string) bool {
			n, _ := b.Cluster.State().Topology.Node(node)
			return n.HasProxyPort()
		},
	})
	b.closers = append(b.closers, b.reporter.Close, b.census.Listen(b.Peers))
}

// Maintain keeps new nodes told of this one's subscriptions. It must be called often.
func (b *Broker) Maintain() {
	if b.reporter != nil {
		b.reporter.Refresh()
	}
}

// Announce sends a message to the subscribers on this node's proxy ports.
func (b *Broker) Announce(channel, payload string) {
	b.WideHub.Deliver(pubsub.Message{Channel: channel, Payload: payload})
}

func (b *Broker) hubOf(c command.Call) *pubsub.Hub {
	if c.Caller().AtEntry {
		return b.WideHub
	}
	return b.Hub
}

// makeKnown delays the confirmation of a change to a proxy client's subscriptions until the other
// nodes have it. They send shard messages and keyspace events only where those are wanted.
func (b *Broker) makeKnown(c command.Call) {
	if c.Caller().AtEntry {
		b.reporter.Sync()
	}
}

func (b *Broker) audience(c command.Call, m pubsub.Message) int64 {
	n := b.Hub.Audience(m) + b.WideHub.Audience(m)
	if c.Caller().Proxied {
		n += b.census.Audience(m)
	}
	return n
}

func (b *Broker) count(c command.Call, kind pubsub.Kind, name []byte) int64 {
	n := b.Hub.Count(kind, name) + b.WideHub.Count(kind, name)
	if c.Caller().Proxied {
		n += b.census.Count(kind, name)
	}
	return n
}

func (b *Broker) names(c command.Call, kind pubsub.Kind, pattern []byte) []string {
	names := append(b.Hub.Names(kind, pattern), b.WideHub.Names(kind, pattern)...)
	if c.Caller().Proxied {
		names = append(names, b.census.Names(kind, pattern)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
