// Package route takes a command to the node that owns its slot. It follows
// redirects, retries what is safe to retry, and keeps the slot map current.
//
// Invariants:
//   - A write is sent again only if it provably was not applied: it never left,
//     or the server refused it with an error that says so. One that is marked
//     Repeatable is the exception.
//   - The map is fetched on connections of its own, because a node that holds a
//     command during an election holds everything behind it too.
//   - Routing a command takes no lock but that of its connection.
package route

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/slots"
)

// The client package exports and documents these.
var (
	ErrClosed         = errors.New("shoal: client is closed")
	ErrUnavailable    = errors.New("shoal: cluster unavailable")
	ErrUnknownOutcome = errors.New("shoal: the write may or may not have been applied")
)

// Config is what a Router needs to know.
type Config struct {
	Seeds   []string
	Timeout time.Duration // bounds retrying, and the silence of a connection
	Dial    func(ctx context.Context, addr string) (net.Conn, error)
	// Greeting and AlsoRequired are those of pipe.Config.
	Greeting     [][]byte
	AlsoRequired int
	// OnPush receives the pushes that follow tracked reads. OnGap says that some
	// may have been missed: a connection was lost, or slots changed hands.
	OnPush func(resp.Value)
	OnGap  func()
}

// shard is a master and its replicas. It never changes once published.
type shard struct {
	master   *node
	replicas []*node
}

// Router is safe for concurrent use.
type Router struct {
	Redirects, Retries, UnknownOutcomes atomic.Uint64

	config  Config
	ctx     context.Context // ends on Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	owners  [slots.Count]atomic.Pointer[shard]
	stale   chan struct{}        // asks for a new map
	witness atomic.Pointer[node] // the latest target of a MOVED, which knows best

	standalone   atomic.Bool   // the last map came from a server that is no cluster, or from a proxy port
	comings      atomic.Uint64 // how often a node has entered or left the map
	multiAllowed atomic.Bool   // MULTI has worked
	multiDenied  atomic.Bool   // the user may not send it, so scripts go without

	mu     sync.Mutex
	nodes  map[string]*node
	shards []*shard // of the last map, one per run of slots
}

// New returns a Router once a seed has described the cluster.
func New(config Config) (*Router, error) {
	r := &Router{config: config, stale: make(chan struct{}, 1), nodes: map[string]*node{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if err := r.Refresh(r.ctx); err != nil {
		r.Close()
		return nil, err
	}
	r.workers.Go(r.keepFresh)
	r.workers.Go(r.watch)
	return r, nil
}

// Close fails every command under way and closes every connection.
func (r *Router) Close() {
	r.cancel()
	r.workers.Wait()
	for _, n := range r.allNodes() {
		n.close()
	}
}

// Master returns the address of the slot's master, or "" if none is known.
func (r *Router) Master(slot int) string {
	if s := r.owners[slot].Load(); s != nil {
		return s.master.addr
	}
	return ""
}

// Standalone reports whether one address serves all keys, so that any may be used together.
func (r *Router) Standalone() bool { return r.standalone.Load() }

// Masters returns the addresses of the masters that own slots.
func (r *Router) Masters() []string {
	var addrs []string
	var last *shard
	for slot := range r.owners {
		if s := r.owners[slot].Load(); s != nil && s != last {
			addrs, last = append(addrs, s.master.addr), s
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

func (r *Router) node(addr string) *node {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.nodes[addr]
	if n == nil {
		n = &node{addr: addr, router: r, busy: map[*pipe.Conn]bool{}}
		r.nodes[addr] = n
	}
	n.lastNamed = time.Now()
	return n
}

func (r *Router) allNodes() []*node {
	r.mu.Lock()
	defer r.mu.Unlock()
	nodes := make([]*node, 0, len(r.nodes))
	for _, n := range r.nodes {
		nodes = append(nodes, n)
	}
	return nodes
}

// pick chooses the node for a request's next attempt.
func (r *Router) pick(req *Request) *node {
	if req.redirect != nil {
		return req.redirect
	}
	if req.Addr != "" {
		return r.node(req.Addr)
	}
	slot := req.Slot
	if slot == AnySlot {
		slot = r.drawSlot()
	}
	s := r.owners[slot].Load()
	if s == nil { // any node can say who owns it, or that nobody does
		return r.informants()[0]
	}
	if req.Replica && req.failures == 0 && len(s.replicas) > 0 {
		if n := s.replicas[rand.IntN(len(s.replicas))]; !n.troubled() {
			return n
		}
	}
	return s.master
}

func (r *Router) open(addr string, tracking bool) *pipe.Conn {
	config := r.pipeConfig()
	if tracking {
		config.OnPush, config.OnLoss = r.config.OnPush, r.config.OnGap
	}
	return pipe.Open(addr, config)
}

func (r *Router) pipeConfig() pipe.Config {
	return pipe.Config{Dial: r.config.Dial, Greeting: r.config.Greeting, AlsoRequired: r.config.AlsoRequired}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
