// Package channels holds the commands of publishing and subscribing, and turns keyspace events into messages.
package channels

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errSubscriptionLimit protocol.Error = "ERR The subscriptions exceed client-query-buffer-limit"

// Parts are what a Broker uses.
type Parts struct {
	Config *config.Live
	Store  *store.Store
	// WideHub has the subscribers on a cluster node's proxy ports, and Hub all others.
	Hub, WideHub *pubsub.Hub
	Callers      caller.Directory
	Peers        pubsub.Peers // may be nil if there are none
	Cluster      state.Source // may be nil if no node has a proxy port
}

// Broker is a node's part in publishing.
type Broker struct {
	Parts
	queue    pubsub.Queue
	relay    *pubsub.Relay // nil outside a cluster
	census   pubsub.Census
	reporter *pubsub.Reporter // nil without a Cluster
	closers  []func()
}

// New returns a Broker, which must be closed.
func New(p Parts) *Broker {
	b := &Broker{Parts: p}
	b.queue.Send = b.send
	if p.Config.Current().ClusterEnabled && p.Peers != nil {
		b.relay = pubsub.NewRelay(p.Peers, &b.census, b.receive)
		b.closers = append(b.closers, b.relay.Close)
	}
	if p.Cluster != nil {
		b.joinCensus()
	}
	p.Config.OnChange(b.subscribeToStore)
	return b
}

// send passes on a message that was published on this node.
func (b *Broker) send(m pubsub.Message) {
	b.Hub.Deliver(m)
	if m.Scope != pubsub.ReplicaEvent {
		b.WideHub.Deliver(m)
	}
	if b.relay != nil {
		b.relay.Send(m)
	}
}

// receive takes a message from another node.
func (b *Broker) receive(m pubsub.Message) {
	if m.Scope == pubsub.Published {
		b.Hub.Deliver(m)
	}
	b.WideHub.Deliver(m)
}

// Close stops talking to peers.
func (b *Broker) Close() {
	for _, stop := range b.closers {
		stop()
	}
}

// Family returns the commands.
func (b *Broker) Family() command.Family {
	const open = command.Anytime | store.PubSub
	row := func(name string, arity int, flags store.Flags, summary string, run command.Handler) command.Row {
		return command.New(name, arity, open|flags, "pubsub", summary, run)
	}
	listen := func(name string, arity int, summary string, run command.Handler) command.Row {
		return row(name, arity, store.NoScript, summary, run).With(command.WhileListening | command.Stateful | command.Confirms)
	}
	first, all := store.KeyRange{First: 1, Last: 1, Step: 1}, store.KeyRange{First: 1, Last: -1, Step: 1}
	return command.Family{
		Traits: command.LockFree,
		Rows: []command.Row{
			listen("subscribe", -2, "Listens to channels of the whole cluster.", b.subscribe(pubsub.Channel)).On(acl.Channels{At: all}),
			listen("psubscribe", -2, "Listens to the channels that fit patterns.", b.subscribe(pubsub.Pattern)).On(acl.Channels{At: all, Patterns: true}),
			listen("ssubscribe", -2, "Listens to channels of this shard.", b.subscribe(pubsub.Shard)).
				On(acl.Channels{At: all}).Keyed(all).With(command.Routed),
			listen("unsubscribe", -1, "Undoes SUBSCRIBE.", b.unsubscribe(pubsub.Channel)),
			listen("punsubscribe", -1, "Undoes PSUBSCRIBE.", b.unsubscribe(pubsub.Pattern)),
			listen("sunsubscribe", -1, "Undoes SSUBSCRIBE.", b.unsubscribe(pubsub.Shard)).Keyed(all),
			row("publish", 3, store.Fast|store.Publishes, "Sends a message to a channel's subscribers on every node.", b.publish(pubsub.Channel)).On(acl.Channels{At: first}),
			row("spublish", 3, store.Fast|store.Publishes, "Sends a message to a shard channel's subscribers.", b.publish(pubsub.Shard)).
				On(acl.Channels{At: first}).Keyed(first).With(command.Routed),
			row("pubsub|channels", -2, 0, "Lists the channels that have subscribers here.", b.listChannels(pubsub.Channel)),
			row("pubsub|shardchannels", -2, 0, "Lists the shard channels that have subscribers here.", b.listChannels(pubsub.Shard)),
			row("pubsub|numsub", -2, 0, "Counts this node's subscribers to channels.", b.countSubscribers(pubsub.Channel)),
			row("pubsub|shardnumsub", -2, 0, "Counts this node's subscribers to shard channels.", b.countSubscribers(pubsub.Shard)),
			row("pubsub|numpat", 2, 0, "Counts the patterns that have subscribers here.", b.countPatterns),
		},
		Info: []command.Section{
			{Title: "Clients", Write: func(i *command.Info) { i.Int("pubsub_clients", b.Hub.Subscribers()+b.WideHub.Subscribers()) }},
			{Title: "Stats", Write: b.infoPubSub},
		},
		Forget: b.leave,
	}
}

func (b *Broker) leave(c command.Call) {
	if subs := &c.Caller().Subscriptions; subs.Active() {
		b.hubOf(c).Leave(subs)
		c.TakePushes()
	}
}

func (b *Broker) infoPubSub(i *command.Info) {
	dropped := b.queue.Dropped.Load()
	if b.relay != nil {
		dropped += b.relay.Dropped.Load()
	}
	i.Int("pubsub_channels", b.Hub.Len(pubsub.Channel)+b.WideHub.Len(pubsub.Channel))
	i.Int("pubsub_patterns", b.Hub.Len(pubsub.Pattern)+b.WideHub.Len(pubsub.Pattern))
	i.Int("pubsubshard_channels", b.Hub.Len(pubsub.Shard)+b.WideHub.Len(pubsub.Shard))
	i.Int("pubsub_dropped_messages", dropped)
}

func (b *Broker) subscribe(kind pubsub.Kind) command.Handler {
	return func(c command.Call, args [][]byte) error {
		hub, subs := b.hubOf(c), &c.Caller().Subscriptions
		if kind == pubsub.Shard && c.Nested() {
			return protocol.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		if c.Caller().SubscriptionBytes() > b.Config.Current().ClientQueryBufferLimit {
			return errSubscriptionLimit
		}
		for _, name := range args[1:] {
			hub.Subscribe(subs, kind, string(name), c.Out())
		}
		b.makeKnown(c)
		return nil
	}
}

func (b *Broker) unsubscribe(kind pubsub.Kind) command.Handler {
	return func(c command.Call, args [][]byte) error {
		confirmations := protocol.Writer{Resp3: c.Caller().Resp3.Load()}
		b.hubOf(c).Unsubscribe(&c.Caller().Subscriptions, kind, command.Texts(args[1:]), &confirmations)
		b.makeKnown(c)
		c.TakePushes() // once told that it has left a channel, a client expects no more from it
		c.Out().Buf = append(c.Out().Buf, confirmations.Buf...)
		return nil
	}
}

func (b *Broker) publish(kind pubsub.Kind) command.Handler {
	return func(c command.Call, args [][]byte) error {
		if len(args[1])+len(args[2]) > pubsub.MaxMessage {
			return fmt.Errorf("a message with its channel cannot be longer than %d bytes", pubsub.MaxMessage)
		}
		m := pubsub.Message{Kind: kind, Channel: string(args[1]), Payload: string(args[2])}
		c.Out().Int(b.audience(c, m))
		// An entry node runs its part of a transaction after the owner has committed the rest.
		if !c.Nested() || c.Caller().AtEntry {
			b.queue.Add(m, nil, 0)
		} else {
			c.Caller().Store.Defer(func(in store.Journal, seq uint64) { b.queue.Add(m, tracking.CauseOf(in, seq).Stream, seq) })
		}
		return nil
	}
}

func (b *Broker) listChannels(kind pubsub.Kind) command.Handler {
	return func(c command.Call, args [][]byte) error {
		pattern := []byte("*")
		if len(args) > 3 {
			return protocol.Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try PUBSUB HELP.", args[1]))
		} else if len(args) == 3 {
			pattern = args[2]
		}
		names := b.names(c, kind, pattern)
		c.Out().Array(len(names))
		command.WriteStrings(c.Out(), names...)
		return nil
	}
}

func (b *Broker) countSubscribers(kind pubsub.Kind) command.Handler {
	return func(c command.Call, args [][]byte) error {
		c.Out().Array(2 * len(args[2:]))
		for _, name := range args[2:] {
			c.Out().Bulk(name)
			c.Out().Int(b.count(c, kind, name))
		}
		return nil
	}
}

func (b *Broker) countPatterns(c command.Call, _ [][]byte) error {
	c.Out().Int(int64(len(b.names(c, pubsub.Pattern, []byte("*")))))
	return nil
}

// subscribeToStore turns the keyspace events that cfg asks for into messages.
func (b *Broker) subscribeToStore(cfg *config.Config) {
	byKey, byEvent := strings.Contains(cfg.NotifyKeyspaceEvents, "K"), strings.Contains(cfg.NotifyKeyspaceEvents, "E")
	namesNoClass := func(letter byte) bool { return strings.IndexByte("KEdaSTIV", letter) >= 0 }
	classes := string(slices.DeleteFunc([]byte(cfg.NotifyKeyspaceEvents), namesNoClass))
	if !byKey && !byEvent {
		classes = ""
	}
	err := b.Store.SubscribeAll(classes, func(event string, database int, key []byte, in store.Journal, seq uint64) {
		if b.Hub.Subscribers() == 0 && b.WideHub.Subscribers() == 0 && !b.census.Any() {
			return
		}
		stream, scope := tracking.CauseOf(in, seq).Stream, pubsub.MasterEvent
		if stream == nil {
			scope = pubsub.ReplicaEvent
		}
		if byKey {
			b.queue.Add(pubsub.Message{Channel: "__keyspace@" + strconv.Itoa(database) + "__:" + string(key), Payload: event, Scope: scope}, stream, seq)
		}
		if byEvent {
			b.queue.Add(pubsub.Message{Channel: "__keyevent@" + strconv.Itoa(database) + "__:" + event, Payload: string(key), Scope: scope}, stream, seq)
		}
	})
	if err != nil {
		panic("channels: notify-keyspace-events accepted what the store does not: " + err.Error())
	}
}

// ViewChanged sends the subscribers to shard channels after their slots. When a
// slot moves they are unsubscribed, as in Redis. When its master changes they are
// disconnected, which is what makes every client library subscribe again.
func (b *Broker) ViewChanged(before, after *gate.View) {
	hub := b.Hub
	switch {
	case hub.Len(pubsub.Shard) == 0:
	case before != nil && before.Role == gate.Master && after.Role != gate.Master:
		caller.Kill(b.Callers, func(c *caller.Caller) bool {
			counts, _ := hub.Describe(&c.Subscriptions)
			return counts[pubsub.Shard] > 0 && !c.AtEntry
		})
	case after.Role != gate.Closed:
		hub.Keep(&after.Slots)
	}
}
