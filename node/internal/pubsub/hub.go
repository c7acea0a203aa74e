// Package pubsub carries published messages to subscribers. A Hub knows one node's
// subscriptions, a Queue keeps messages until the writes they tell of are committed,
// and a Relay passes them to the other nodes. The clients of a proxy port have a Hub of
// their own, the wide one, which hears from every shard.
//
// Invariants:
//   - A subscriber gets a message at most once for each subscription that matches it.
//   - Messages published through one node arrive in the order of publication.
//   - Nothing here waits for a subscriber or a peer: what does not fit a queue is dropped.
package pubsub

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// MaxMessage is the most bytes in a message's channel and payload together.
	MaxMessage = 30 << 20
	// overhead is about what a subscription or a queued message takes besides its text.
	overhead = 256
)

// Kind is a kind of subscription. The numbers are part of the Relay's format.
type Kind uint8

// The kinds.
const (
	Channel Kind = iota
	Pattern
	Shard
	kinds
)

// Prefix returns the letter that sets the Kind's commands and messages apart.
func (k Kind) Prefix() string { return [kinds]string{"", "p", "s"}[k] }

// Message is something published. It never changes.
type Message struct {
	Kind             Kind // Channel or Shard
	Channel, Payload string
	Scope            Scope
}

// Scope says who hears of a message.
type Scope uint8

const (
	// Published is for every subscriber that its Kind reaches.
	Published Scope = iota
	// ReplicaEvent is a keyspace event for the subscribers of this node's ordinary port.
	ReplicaEvent
	// MasterEvent is one for those, and for the subscribers of every proxy port.
	MasterEvent
)

func (m Message) size() int { return len(m.Channel) + len(m.Payload) + overhead }

// Client is the connection of a Subscriber. Its methods must not block or use the Hub.
type Client interface {
	Resp3() bool
	// Push copies a frame, and sends it after the replies made so far.
	Push(frame []byte)
}

// Subscriber is one client's subscriptions.
type Subscriber struct {
	Client Client

	active atomic.Bool
	names  [kinds]map[string]struct{} // guarded by Hub.mu, as is size
	size   int64
}

// Active reports whether it has any subscription.
func (s *Subscriber) Active() bool { return s.active.Load() }

// reported is the count that confirms a change to a subscription of kind k.
func (s *Subscriber) reported(k Kind) int {
	if k == Shard {
		return len(s.names[Shard])
	}
	return len(s.names[Channel]) + len(s.names[Pattern])
}

// Hub holds a node's subscriptions. The zero Hub has none.
type Hub struct {
	subscribers atomic.Int64 // that are active
	// onChange, if set, hears under the lock that a name has gained or lost a subscriber.
	onChange func(k Kind, name string)

	mu     sync.RWMutex
	topics [kinds]map[string]map[*Subscriber]struct{}
}

// Subscribers returns the number of clients that have a subscription.
func (h *Hub) Subscribers() int64 { return h.subscribers.Load() }

// AnySubscription reports whether one of s's subscriptions matches.
func (h *Hub) AnySubscription(s *Subscriber, match func(k Kind, name string) bool) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for k := range kinds {
		for name := range s.names[k] {
			if match(k, name) {
				return true
			}
		}
	}
	return false
}

// Subscribe adds a subscription, and confirms it on out.
func (h *Hub) Subscribe(s *Subscriber, k Kind, name string, out *protocol.Writer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, again := s.names[k][name]; !again {
		put(&s.names[k], name, struct{}{})
		topic := h.topics[k][name]
		put(&topic, s, struct{}{})
		put(&h.topics[k], name, topic)
		h.resize(s, k, name, +1)
	}
	confirm(out, k.Prefix()+"subscribe", &name, s.reported(k))
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// drop lets go of a map that becomes empty, since maps never shrink.
func drop[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
}

// resize accounts for a subscription that was added or removed.
func (h *Hub) resize(s *Subscriber, k Kind, name string, sign int) {
	if s.size += int64(sign * (len(name) + overhead)); h.onChange != nil {
		h.onChange(k, name)
	}
	if active := s.size > 0; s.active.Swap(active) != active {
		if active {
			h.subscribers.Add(1)
		} else {
			h.subscribers.Add(-1)
		}
	}
}

// Unsubscribe ends the named subscriptions, or if none is named all of kind k, and
// confirms each on out. Nothing is pushed for them once it returns.
func (h *Hub) Unsubscribe(s *Subscriber, k Kind, names []string, out *protocol.Writer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(s.names[k]))
	}
	if len(names) == 0 {
		confirm(out, k.Prefix()+"unsubscribe", nil, s.reported(k))
	}
	for _, name := range names {
		h.remove(s, k, name)
		confirm(out, k.Prefix()+"unsubscribe", &name, s.reported(k))
	}
}

func (h *Hub) remove(s *Subscriber, k Kind, name string) {
	if _, found := s.names[k][name]; !found {
		return
	}
	drop(&s.names[k], name)
	if delete(h.topics[k][name], s); len(h.topics[k][name]) == 0 {
		drop(&h.topics[k], name)
	}
	h.resize(s, k, name, -1)
}

func confirm(out *protocol.Writer, verb string, name *string, count int) {
	out.Push(3)
	out.BulkString(verb)
	if name == nil {
		out.Null()
	} else {
		out.BulkString(*name)
	}
	out.Int(int64(count))
}

// Leave ends all of a client's subscriptions, without a word.
func (h *Hub) Leave(s *Subscriber) {
	if !s.Active() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for k := range kinds {
		for name := range s.names[k] {
			h.remove(s, k, name)
		}
	}
}

// Keep ends the subscriptions to shard channels outside served, and tells their clients.
func (h *Hub) Keep(served *slots.Set) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, topic := range h.topics[Shard] {
		if served.Has(slots.Of([]byte(name))) {
			continue
		}
		for s := range topic {
			h.remove(s, Shard, name)
			out := protocol.Writer{Resp3: s.Client.Resp3()}
			confirm(&out, "sunsubscribe", &name, s.reported(Shard))
			s.Client.Push(out.Buf)
		}
	}
}

// Describe returns how many subscriptions of each Kind a client has, and about how much memory they take.
func (h *Hub) Describe(s *Subscriber) (counts [kinds]int, size int64) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for k := range kinds {
		counts[k] = len(s.names[k])
	}
	return counts, s.size
}

// Names returns what is subscribed to and fits a pattern.
func (h *Hub) Names(k Kind, pattern []byte) (names []string) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for name := range h.topics[k] {
		if store.Match(pattern, name) {
			names = append(names, name)
		}
	}
	return names
}

// Len returns the number of channels or patterns that have subscribers.
func (h *Hub) Len(k Kind) int64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return int64(len(h.topics[k]))
}

// Count returns the number of subscribers to exactly that name.
func (h *Hub) Count(k Kind, name []byte) int64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return int64(len(h.topics[k][string(name)]))
}

// Audience returns the number of subscriptions that a message would reach now.
func (h *Hub) Audience(m Message) (n int64) {
	h.match(m, func(_ Kind, _ string, topic map[*Subscriber]struct{}) { n += int64(len(topic)) })
	return n
}

// Deliver pushes a message to this node's subscribers.
func (h *Hub) Deliver(m Message) {
	h.match(m, func(k Kind, name string, topic map[*Subscriber]struct{}) {
		out := protocol.Writer{Buf: make([]byte, 0, 64+len(name)+len(m.Channel)+len(m.Payload))}
		if k == Pattern {
			out.Array(4)
			out.BulkString("pmessage")
			out.BulkString(name)
		} else {
			out.Array(3)
			out.BulkString(k.Prefix() + "message")
		}
		out.BulkString(m.Channel)
		out.BulkString(m.Payload)
		for s := range topic {
			// The two protocols differ in the first byte alone.
			if out.Buf[0] = '*'; s.Client.Resp3() {
				out.Buf[0] = '>'
			}
			s.Client.Push(out.Buf)
		}
	})
}

func (h *Hub) match(m Message, visit func(k Kind, name string, topic map[*Subscriber]struct{})) {
	if h.subscribers.Load() == 0 {
		return
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	if topic := h.topics[m.Kind][m.Channel]; topic != nil {
		visit(m.Kind, m.Channel, topic)
	}
	if m.Kind == Shard {
		return
	}
	for pattern, topic := range h.topics[Pattern] {
		if store.Match([]byte(pattern), m.Channel) {
			visit(Pattern, pattern, topic)
		}
	}
}
