package pubsub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// reportEvery is the longest pause between reports. An empty one shows that the node is alive.
	reportEvery = 500 * time.Millisecond
	// syncLimit is how long a subscriber waits for the other nodes to know of it.
	syncLimit = 250 * time.Millisecond
)

// ReporterOptions are what a Reporter uses.
type ReporterOptions struct {
	Self           string // the node's id
	Peers          Peers
	Ordinary, Wide *Hub
	// HasProxyPort reports whether a peer has one. Only those need to know of the ordinary port's subscribers.
	HasProxyPort func(node string) bool
}

// Reporter tells other nodes of this one's subscriptions.
type Reporter struct {
	opts   ReporterOptions
	ctx    context.Context
	stop   context.CancelFunc
	active atomic.Bool // there are couriers

	mu       sync.Mutex // taken after a Hub's
	couriers map[string]*courier
	version  uint64        // rises with each change
	progress chan struct{} // closed, if set, when a courier has news
}

// courier takes the reports to one peer. Reporter.mu guards it.
type courier struct {
	wake    chan struct{}
	stop    context.CancelFunc
	changed map[topic]struct{} // nil while it has no connection
	known   uint64             // the version that the peer has
	late    bool               // the peer is down or slow, and is not waited for
}

// NewReporter returns a Reporter, which must be closed. Nobody may use the hubs meanwhile.
func NewReporter(opts ReporterOptions) *Reporter {
	r := &Reporter{opts: opts, couriers: map[string]*courier{}, version: 1}
	r.ctx, r.stop = context.WithCancel(context.Background())
	opts.Ordinary.onChange = func(k Kind, name string) { r.note(topic{false, k, name}) }
	opts.Wide.onChange = func(k Kind, name string) { r.note(topic{true, k, name}) }
	return r
}

// Close ends the Reporter's connections.
func (r *Reporter) Close() { r.stop() }

func (r *Reporter) note(t topic) {
	if !r.active.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version++
	for _, c := range r.couriers {
		if c.changed != nil {
			c.changed[t] = struct{}{}
			select {
			case c.wake <- struct{}{}:
			default:
			}
		}
	}
}

// Refresh starts couriers to the peers that need one, and stops those to peers that have failed. It must be called often.
func (r *Reporter) Refresh() {
	wide, ordinary := r.opts.Wide.Subscribers() > 0, r.opts.Ordinary.Subscribers() > 0
	if !wide && !ordinary && !r.active.Load() {
		return
	}
	others := r.opts.Peers.Others()
	r.mu.Lock()
	defer r.mu.Unlock()
	for node, c := range r.couriers {
		if !slices.Contains(others, node) {
			c.stop()
			delete(r.couriers, node)
		}
	}
	for _, node := range others {
		if r.couriers[node] == nil && (wide || ordinary && r.opts.HasProxyPort(node)) {
			ctx, stop := context.WithCancel(r.ctx)
			c := &courier{wake: make(chan struct{}, 1), stop: stop}
			r.couriers[node] = c
			go r.carry(ctx, node, c)
		}
	}
	r.active.Store(len(r.couriers) > 0)
}

// Sync waits until the other nodes know this one's subscriptions as they are now, but not for those that are down or slow.
func (r *Reporter) Sync() {
	r.Refresh()
	overdue := time.After(syncLimit)
	r.mu.Lock()
	defer r.mu.Unlock()
	for wanted, isOverdue := r.version, false; ; {
		behind := false
		for _, c := range r.couriers {
			if c.known < wanted && !c.late {
				behind, c.late = true, isOverdue
			}
		}
		if !behind || isOverdue {
			return
		}
		if r.progress == nil {
			r.progress = make(chan struct{})
		}
		progress := r.progress
		r.mu.Unlock()
		select {
		case <-progress:
		case <-overdue:
			isOverdue = true
		}
		r.mu.Lock()
	}
}

// update edits a courier, and wakes those who wait for it.
func (r *Reporter) update(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if edit(); r.progress != nil {
		close(r.progress)
		r.progress = nil
	}
}

func (r *Reporter) carry(ctx context.Context, node string, c *courier) {
	for {
		_ = r.report(ctx, node, c) // gossip tells of a peer that is down, and an older one has no Census
		r.update(func() { c.changed, c.late = nil, true })
		select {
		case <-ctx.Done():
			return
		case <-time.After(reportEvery):
		}
	}
}

// report tells a peer of all subscriptions, and then of each change, until the connection fails.
func (r *Reporter) report(ctx context.Context, node string, c *courier) error {
	dialing, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	conn, err := r.opts.Peers.Dial(dialing, node, reportService)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	conn.SetDeadline(time.Now().Add(peerTimeout))
	if err := json.NewEncoder(conn).Encode(r.opts.Self); err != nil {
		return err
	}
	var version uint64
	r.update(func() { c.changed, version = map[topic]struct{}{}, r.version })
	for topics := r.allTopics(); ; {
		if err := r.send(conn, topics); err != nil {
			return err
		}
		r.update(func() { c.known, c.late = version, false })
		select {
		case <-c.wake:
		case <-time.After(reportEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
		topics = topics[:0]
		r.update(func() {
			for t := range c.changed {
				topics = append(topics, t)
			}
			c.changed, version = map[topic]struct{}{}, r.version
		})
	}
}

func (r *Reporter) hubOf(wide bool) *Hub {
	if wide {
		return r.opts.Wide
	}
	return r.opts.Ordinary
}

func (r *Reporter) allTopics() (topics []topic) {
	for _, wide := range []bool{false, true} {
		for k := range kinds {
			for _, name := range r.hubOf(wide).Names(k, []byte("*")) {
				topics = append(topics, topic{wide, k, name})
			}
		}
	}
	return topics
}

// send reports the present counts of topics, in one report or more, and waits for the peer to have each.
func (r *Reporter) send(conn net.Conn, topics []topic) error {
	for first := true; first || len(topics) > 0; first = false {
		var next report
		for size := 0; len(topics) > 0 && size < maxReport; topics = topics[1:] {
			t := topics[0]
			if len(t.name) > maxReported {
				next.Partial = true
				continue
			}
			next.Counts = append(next.Counts, topicCount{t.wide, t.kind, []byte(t.name), r.hubOf(t.wide).Count(t.kind, []byte(t.name))})
			size += len(t.name) + overhead
		}
		conn.SetDeadline(time.Now().Add(peerTimeout))
		err := json.NewEncoder(conn).Encode(next)
		if _, readErr := io.ReadFull(conn, make([]byte, 1)); err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
	return nil
}
