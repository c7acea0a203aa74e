// Package subscribe keeps a set of subscriptions alive, and says where messages may have been lost.
//
// A topic is a channel or a pattern. Which line carries it is decided by the server's confirmations
// alone, in the order in which they come between the messages. One goroutine subscribes to the topics
// that have no line, again and again.
//
// Invariants:
//   - A topic has at most one line, and only messages from that are delivered.
//   - A topic that has had a line gets a gap when its next is confirmed: after all that was
//     lost, and before any message of the new line.
package subscribe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
)

// Kind is a kind of topic, by its words in the protocol.
type Kind struct{ subscribe, unsubscribe, message string }

// The kinds.
var (
	Channels      = Kind{"subscribe", "unsubscribe", "message"}
	Patterns      = Kind{"psubscribe", "punsubscribe", "pmessage"}
	ShardChannels = Kind{"ssubscribe", "sunsubscribe", "smessage"}
)

// Config is what a Set needs.
type Config struct {
	Router  *route.Router
	Kind    Kind
	Timeout time.Duration          // of Add
	Refused func(resp.Value) error // the caller's error for an error reply
}

// Set is the topics of one subscriber. It is safe for concurrent use.
type Set struct {
	config  Config
	ctx     context.Context // its cause is why the Set has ended
	end     context.CancelCauseFunc
	changed chan struct{} // wakes run
	arrived chan struct{} // wakes a caller of Receive
	stopped chan struct{}

	mu     sync.Mutex
	topics map[string]*topic
	lines  map[string]*route.Line // by address
	queue  queue
	// trouble is the latest reason for which a topic has no line.
	trouble error
}

type topic struct {
	order *order
	line  *route.Line
	heard bool // it has had a line
}

// order is a call of Add. Its topics are subscribed to together, and fail together.
type order struct {
	names   []string
	settled chan struct{} // closed once all have had a line, or err is set
	done    bool
	err     error
}

func (o *order) settle(err error) {
	if !o.done {
		o.done, o.err = true, err
		close(o.settled)
	}
}

// New returns an empty Set, which lasts until Close or until ctx ends.
func New(ctx context.Context, config Config) *Set {
	s := &Set{
		config: config, changed: make(chan struct{}, 1), arrived: make(chan struct{}, 1), stopped: make(chan struct{}),
		topics: map[string]*topic{}, lines: map[string]*route.Line{},
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	go s.run()
	return s
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Close returns once the lines have been told to close.
func (s *Set) Close() {
	s.end(route.ErrClosed)
	<-s.stopped
}

// err is for a Set that has ended.
func (s *Set) err() error {
	if cause := context.Cause(s.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return route.ErrClosed
}

// Add returns once the server has confirmed all topics. After an error, those that were new are gone again.
func (s *Set) Add(ctx context.Context, names []string) error {
	if s.ctx.Err() != nil {
		return s.err()
	}
	mine := &order{settled: make(chan struct{})}
	awaited := map[*order]bool{} // a topic may be on its way for another caller
	s.mu.Lock()
	for _, name := range names {
		if s.topics[name] == nil {
			s.topics[name], mine.names = &topic{order: mine}, append(mine.names, name)
		}
		awaited[s.topics[name].order] = true
	}
	s.mu.Unlock()
	signal(s.changed)

	err := s.await(ctx, awaited)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cancel(mine, err)
	}
	return err
}

func (s *Set) await(ctx context.Context, orders map[*order]bool) error {
	limit := time.After(s.config.Timeout)
	for o := range orders {
		select {
		case <-o.settled:
			if o.err != nil {
				return o.err
			}
		case <-limit:
			s.mu.Lock()
			defer s.mu.Unlock()
			return errors.Join(route.ErrUnavailable, s.trouble)
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ctx.Done():
			return s.err()
		}
	}
	return nil
}

// cancel removes an order's topics. It needs s.mu.
func (s *Set) cancel(o *order, why error) {
	o.settle(why)
	for _, name := range o.names {
		if t := s.topics[name]; t != nil && t.order == o {
			s.remove(name)
		}
	}
	s.queue.drop(s.isRemoved)
}

// Remove ends subscriptions, and drops what is queued of them.
func (s *Set) Remove(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.remove(name)
	}
	s.queue.drop(s.isRemoved)
}

func (s *Set) isRemoved(name string) bool { return s.topics[name] == nil }

func (s *Set) remove(name string) {
	t := s.topics[name]
	if t == nil {
		return
	}
	delete(s.topics, name)
	if t.line != nil {
		t.line.Send(s.config.Kind.unsubscribe, name)
	}
	if !t.order.done {
		t.order.settle(fmt.Errorf("shoal: %q was removed before it was subscribed to", name))
	}
}

// Receive returns the next message or gap.
func (s *Set) Receive(ctx context.Context) (Message, error) {
	for {
		if s.ctx.Err() != nil {
			return Message{}, s.err()
		}
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
		if m := s.take(); m != nil {
			return *m, nil
		}
		select {
		case <-s.arrived:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
}

func (s *Set) take() *Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.announce()
	return s.queue.take()
}

// announce wakes a receiver if there is something for it. It needs s.mu.
func (s *Set) announce() {
	if len(s.queue.items) > 0 {
		signal(s.arrived)
	}
}

func (s *Set) onPush(line *route.Line, push resp.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.announce()
	kind, name := s.config.Kind, push.At(1).String()
	t := s.topics[name]
	switch word := push.At(0).String(); {
	case word == kind.subscribe && t != nil && t.line == nil:
		if t.heard {
			s.queue.addGap(name)
		}
		t.line, t.heard = line, true
	case word == kind.subscribe && (t == nil || t.line != line): // it was removed meanwhile
		line.Send(kind.unsubscribe, name)
	case t == nil || t.line != line:
	case word == kind.unsubscribe: // its slot is moving
		t.line = nil
		signal(s.changed)
	case word == kind.message && kind == Patterns:
		s.queue.add(Message{Topic: name, Channel: push.At(2).String(), Payload: push.At(3).Bytes})
	case word == kind.message:
		s.queue.add(Message{Topic: name, Channel: name, Payload: push.At(2).Bytes})
	}
}

func (s *Set) onEnd(line *route.Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for addr, l := range s.lines {
		if l == line {
			delete(s.lines, addr)
		}
	}
	for _, t := range s.topics {
		if t.line == line {
			t.line = nil
		}
	}
	signal(s.changed)
}
