package server

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errSubscriptionLimit protocol.Error = "ERR The subscriptions exceed client-query-buffer-limit"

// broker is the node's part in publishing.
type broker struct {
	hub   pubsub.Hub
	queue pubsub.Queue
	relay *pubsub.Relay // nil outside a cluster
}

func (b *broker) send(m pubsub.Message) {
	b.hub.Deliver(m)
	if b.relay != nil && !m.Local {
		b.relay.Send(m)
	}
}

func (b *broker) close() {
	if b.relay != nil {
		b.relay.Close()
	}
}

// listener is a Conn as a Hub sees it.
type listener struct{ *Conn }

func (l listener) Resp3() bool       { return l.resp3.Load() }
func (l listener) Push(frame []byte) { l.outbox.push(frame, nil, 0) }

func (s *Server) addPubSub() {
	s.broker.queue.Send = s.broker.send
	if s.clustered && s.opts.Relay != nil {
		s.broker.relay = pubsub.NewRelay(s.opts.Relay, &s.broker.hub)
	}
	const open, own = anytime | store.PubSub, anytime | store.PubSub | store.NoScript
	add := func(name string, arity int, flags store.Flags, summary string, run func(*Conn, [][]byte) error) *store.Command {
		s.Add(row(name, arity, flags, "pubsub", summary, run))
		return s.commands.rows[len(s.commands.rows)-1].spec
	}
	first, all := store.KeyRange{First: 1, Last: 1, Step: 1}, store.KeyRange{First: 1, Last: -1, Step: 1}
	add("subscribe", -2, own, "Listens to channels of the whole cluster.", subscribe(pubsub.Channel))
	add("psubscribe", -2, own, "Listens to the channels that fit patterns.", subscribe(pubsub.Pattern))
	add("ssubscribe", -2, own, "Listens to channels of this shard.", subscribe(pubsub.Shard)).Keys = all
	add("unsubscribe", -1, own, "Undoes SUBSCRIBE.", unsubscribe(pubsub.Channel))
	add("punsubscribe", -1, own, "Undoes PSUBSCRIBE.", unsubscribe(pubsub.Pattern))
	add("sunsubscribe", -1, own, "Undoes SSUBSCRIBE.", unsubscribe(pubsub.Shard)).Keys = all
	add("publish", 3, open|store.Fast, "Sends a message to a channel's subscribers on every node.", publish(pubsub.Channel))
	add("spublish", 3, open|store.Fast, "Sends a message to a shard channel's subscribers.", publish(pubsub.Shard)).Keys = first
	add("pubsub|channels", -2, open, "Lists the channels that have subscribers here.", listChannels(pubsub.Channel))
	add("pubsub|shardchannels", -2, open, "Lists the shard channels that have subscribers here.", listChannels(pubsub.Shard))
	add("pubsub|numsub", -2, open, "Counts this node's subscribers to channels.", countSubscribers(pubsub.Channel))
	add("pubsub|shardnumsub", -2, open, "Counts this node's subscribers to shard channels.", countSubscribers(pubsub.Shard))
	add("pubsub|numpat", 2, open, "Counts the patterns that have subscribers here.", countPatterns)
	s.route(callRouted, "spublish", "ssubscribe")

	s.AddInfo("Clients", func(i *Info) { i.Int("pubsub_clients", s.broker.hub.Subscribers()) })
	s.AddInfo("Stats", s.infoPubSub)
	s.opts.Config.OnChange(s.subscribeToStore)
}

func (s *Server) infoPubSub(i *Info) {
	b := &s.broker
	dropped := b.queue.Dropped.Load()
	if b.relay != nil {
		dropped += b.relay.Dropped.Load()
	}
	i.Int("pubsub_channels", b.hub.Len(pubsub.Channel))
	i.Int("pubsub_patterns", b.hub.Len(pubsub.Pattern))
	i.Int("pubsubshard_channels", b.hub.Len(pubsub.Shard))
	i.Int("pubsub_dropped_messages", dropped)
}

func subscribe(kind pubsub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		hub := &c.server.broker.hub
		if kind == pubsub.Shard && c.nested > 0 {
			return protocol.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		if _, size := hub.Describe(&c.subs); size > c.server.opts.Config.Current().ClientQueryBufferLimit {
			return errSubscriptionLimit
		}
		for _, name := range args[1:] {
			hub.Subscribe(&c.subs, kind, string(name), c.Out())
		}
		return nil
	}
}

func unsubscribe(kind pubsub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		names := make([]string, len(args)-1)
		for i := range names {
			names[i] = string(args[i+1])
		}
		confirmations := protocol.Writer{Resp3: c.resp3.Load()}
		c.server.broker.hub.Unsubscribe(&c.subs, kind, names, &confirmations)
		c.takeMessages()
		c.ws.out.Buf = append(c.ws.out.Buf, confirmations.Buf...)
		return nil
	}
}

// takeMessages puts the pushes that wait behind the connection's replies before its
// next reply. Once told that it has left a channel, a client expects no more from it.
func (c *Conn) takeMessages() {
	if c.nested > 0 || c.replies != repliesOn {
		return
	}
	o, ws := &c.outbox, c.ws
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deferred != nil {
		all := parcel{ws.out.Buf, ws.holds}
		all.add(o.deferred.buf, o.deferred.holds)
		ws.out.Buf, ws.holds = all.buf, all.holds
		o.deferred.release()
		o.deferred = nil
	}
}

func publish(kind pubsub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		if len(args[1])+len(args[2]) > pubsub.MaxMessage {
			return fmt.Errorf("a message with its channel cannot be longer than %d bytes", pubsub.MaxMessage)
		}
		b, m := &c.server.broker, pubsub.Message{Kind: kind, Channel: string(args[1]), Payload: string(args[2])}
		c.Out().Int(b.hub.Audience(m))
		if c.nested == 0 {
			b.queue.Add(m, nil, 0)
		} else {
			c.session.Defer(func(in store.Journal, seq uint64) { b.queue.Add(m, causeOf(in, seq).Stream, seq) })
		}
		return nil
	}
}

func listChannels(kind pubsub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		pattern := []byte("*")
		if len(args) > 3 {
			return protocol.Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try PUBSUB HELP.", args[1]))
		} else if len(args) == 3 {
			pattern = args[2]
		}
		names := c.server.broker.hub.Names(kind, pattern)
		c.Out().Array(len(names))
		writeStrings(c.Out(), names...)
		return nil
	}
}

func countSubscribers(kind pubsub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		c.Out().Array(2 * len(args[2:]))
		for _, name := range args[2:] {
			c.Out().Bulk(name)
			c.Out().Int(c.server.broker.hub.Count(kind, name))
		}
		return nil
	}
}

func countPatterns(c *Conn, _ [][]byte) error {
	c.Out().Int(c.server.broker.hub.Len(pubsub.Pattern))
	return nil
}

// subscribeToStore turns the keyspace events that cfg asks for into messages.
func (s *Server) subscribeToStore(cfg *config.Config) {
	byKey, byEvent := strings.Contains(cfg.NotifyKeyspaceEvents, "K"), strings.Contains(cfg.NotifyKeyspaceEvents, "E")
	classes := strings.NewReplacer("K", "", "E", "", "d", "").Replace(cfg.NotifyKeyspaceEvents)
	if !byKey && !byEvent {
		classes = ""
	}
	b := &s.broker
	err := s.opts.Store.Subscribe(classes, func(event string, key []byte, in store.Journal, seq uint64) {
		if b.hub.Subscribers() == 0 {
			return
		}
		stream := causeOf(in, seq).Stream
		if byKey {
			b.queue.Add(pubsub.Message{Channel: "__keyspace@0__:" + string(key), Payload: event, Local: true}, stream, seq)
		}
		if byEvent {
			b.queue.Add(pubsub.Message{Channel: "__keyevent@0__:" + event, Payload: string(key), Local: true}, stream, seq)
		}
	})
	if err != nil {
		panic("server: notify-keyspace-events accepted what the store does not: " + err.Error())
	}
}

// moveSubscribers sends the subscribers to shard channels after their slots. When a
// slot moves they are unsubscribed, as in Redis. When its master changes they are
// disconnected, which is what makes every client library subscribe again.
func (s *Server) moveSubscribers(before, after *gate.View) {
	hub := &s.broker.hub
	switch {
	case hub.Len(pubsub.Shard) == 0:
	case before != nil && before.Role == gate.Master && after.Role != gate.Master:
		s.kill(func(c *Conn) bool {
			counts, _ := hub.Describe(&c.subs)
			return counts[pubsub.Shard] > 0
		})
	case after.Role != gate.Closed:
		hub.Keep(&after.Slots)
	}
}
