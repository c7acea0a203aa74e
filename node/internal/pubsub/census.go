package pubsub

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/store"
)

// To the clients of a proxy port, the subscribers of the whole cluster are those of one server. So
// nodes tell each other what their clients subscribe to. A Reporter tells, and a Census listens.

const (
	// A connection carries reports as lines of JSON, and an empty line back for each.
	reportService = "subscriptions-1"
	// maxReport is about the most that one report holds, and maxReportLine the most that is read as one.
	maxReport     = 256 << 10
	maxReportLine = 4 << 20
	// maxReported is the longest name that is reported, and maxTally bounds what is kept of one peer.
	// A peer that has more than either is sent all messages, and its counts are too low.
	maxReported = 64 << 10
	maxTally    = 64 << 20
)

// topic is something that clients subscribe to.
type topic struct {
	wide bool // they are clients of a proxy port
	kind Kind
	name string
}

type report struct {
	Counts []topicCount `json:"counts,omitempty"`
	// Partial says that a name was left out for its length.
	Partial bool `json:"partial,omitempty"`
}

type topicCount struct {
	Wide  bool   `json:"wide,omitempty"`
	Kind  Kind   `json:"kind"`
	Name  []byte `json:"name"`
	Count int64  `json:"count"`
}

// tally holds the subscriptions of one peer.
type tally struct {
	node           string
	ordinary, wide [kinds]map[string]int64
	size           int
	partial        bool
}

// Census knows the subscriptions on other nodes. The zero Census knows none.
type Census struct {
	peers atomic.Int64 // len(tallies)

	mu      sync.RWMutex
	tallies map[string]*tally // by node
}

// Listen has the Census take its peers' reports, until stop is called.
func (c *Census) Listen(peers Peers) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	peers.Handle(reportService, func(conn net.Conn) {
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		c.serve(conn)
	})
	return stop
}

// serve keeps a peer's tally for as long as its connection lasts.
func (c *Census) serve(conn net.Conn) {
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, maxReportLine)
	conn.SetDeadline(time.Now().Add(peerTimeout))
	t := new(tally)
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &t.node) != nil {
		return
	}
	c.change(func() { put(&c.tallies, t.node, t) })
	defer c.change(func() {
		if c.tallies[t.node] == t { // or else the peer has connected again
			drop(&c.tallies, t.node)
		}
	})
	for lines.Scan() {
		var r report
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			return
		}
		c.change(func() { t.apply(r) })
		conn.SetDeadline(time.Now().Add(peerTimeout))
		if _, err := conn.Write([]byte{'\n'}); err != nil {
			return
		}
	}
}

func (c *Census) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	c.peers.Store(int64(len(c.tallies)))
}

func (t *tally) apply(r report) {
	t.partial = t.partial || r.Partial
	for _, tc := range r.Counts {
		if tc.Kind >= kinds {
			continue
		}
		counts, name := &t.ordinary[tc.Kind], string(tc.Name)
		if tc.Wide {
			counts = &t.wide[tc.Kind]
		}
		_, known := (*counts)[name]
		switch {
		case known && tc.Count > 0:
			(*counts)[name] = tc.Count
		case known:
			drop(counts, name)
			t.size -= len(name) + overhead
		case tc.Count <= 0:
		case t.size > maxTally:
			t.partial = true
		default:
			put(counts, name, tc.Count)
			t.size += len(name) + overhead
		}
	}
}

// audience counts the subscriptions that a message would reach.
func audience(counts *[kinds]map[string]int64, m Message) int64 {
	n := counts[m.Kind][m.Channel]
	if m.Kind == Channel {
		for pattern, count := range counts[Pattern] {
			if store.Match([]byte(pattern), m.Channel) {
				n += count
			}
		}
	}
	return n
}

// Any reports whether some other node may have subscribers.
func (c *Census) Any() bool { return c.peers.Load() > 0 }

func (c *Census) each(visit func(*tally)) {
	if !c.Any() {
		return
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, t := range c.tallies {
		visit(t)
	}
}

// Audience returns the number of subscriptions on other nodes that a message would reach.
func (c *Census) Audience(m Message) (n int64) {
	c.each(func(t *tally) { n += audience(&t.ordinary, m) + audience(&t.wide, m) })
	return n
}

// Interested returns the nodes whose proxy ports have a subscriber to a message.
func (c *Census) Interested(m Message) (nodes []string) {
	c.each(func(t *tally) {
		if t.partial || audience(&t.wide, m) > 0 {
			nodes = append(nodes, t.node)
		}
	})
	return nodes
}

// Count is Hub.Count for the other nodes.
func (c *Census) Count(k Kind, name []byte) (n int64) {
	c.each(func(t *tally) { n += t.ordinary[k][string(name)] + t.wide[k][string(name)] })
	return n
}

// Names is Hub.Names for the other nodes. It may list a name several times.
func (c *Census) Names(k Kind, pattern []byte) (names []string) {
	c.each(func(t *tally) {
		for _, counts := range []map[string]int64{t.ordinary[k], t.wide[k]} {
			for name := range counts {
				if store.Match(pattern, name) {
					names = append(names, name)
				}
			}
		}
	})
	return names
}
