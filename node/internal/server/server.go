// Package server talks to clients: it reads their requests, runs those the node
// may serve, and answers in order. It also holds the commands that concern
// connections and the process rather than the keyspace.
//
// Invariants:
//   - A reply leaves only once every record it depends on is committed. If that
//     cannot be, it is replaced by an error that tells the truth.
//   - A connection is not closed while its client can still be given a reply it is owed,
//     unless it holds more memory than it may.
//   - A connection that waits is outside the gate, has flushed its earlier replies
//     and goes on reading, so it sees its client leave. Only a writer that is far
//     ahead of the stream is left unread.
//   - An idle connection holds no buffer, unless it speaks TLS.
package server

import (
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/descriptors"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/node/internal/lease"
	"github.com/shoal-cache/shoal/node/internal/parking"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/store"
)

const (
	// tick is the period of housekeeping.
	tick = 100 * time.Millisecond
	// closeGrace is how long Close waits for replies to be settled and read.
	closeGrace = 5 * time.Second
)

// Router decides what becomes of a command that the gate's View does not allow.
type Router interface {
	// Changed returns a channel that is closed at the next change of view, lease or topology.
	Changed() <-chan struct{}
	// Refuse returns the error reply to a command for slot, which is -1 if it has no
	// key. If patient, it may return "" to have the command held and tried again.
	// It must not block or enter the gate.
	Refuse(slot int, patient bool) string
	// HoldLimit is how long a command may be held before patience ends.
	HoldLimit() time.Duration
}

// Options are the parts of the node that a Server uses.
type Options struct {
	Config *config.Live
	Store  *store.Store
	Gate   *gate.Gate
	Router Router        // may be nil if the View always allows everything
	Peers  hotkeys.Peers // may be nil if there are none
	Relay  pubsub.Peers  // the same
	Logger *slog.Logger
	// Descriptors bounds the clients' sockets, unless it is nil.
	Descriptors *descriptors.Share
	// Shutdown is called for SHUTDOWN. It must begin to stop the node, and not wait.
	Shutdown func()
}

// Server serves a node's clients.
type Server struct {
	opts      Options
	started   time.Time
	commands  table
	info      []infoSection
	stats     stats
	pause     pauser
	clustered bool

	lot      parking.Lot
	leases   *lease.Table
	tracking tracking.Table
	meters   meters
	watches  watch.Table
	broker   broker
	evictor  evictor

	maintainers sync.WaitGroup // housekeeping goroutines
	acceptors   sync.WaitGroup
	serving     sync.WaitGroup // one for each connection
	stop        chan struct{}
	closeOnce   sync.Once
	greeting    atomic.Int64 // clients in their TLS handshake

	users    atomic.Pointer[acl.Registry] // nil until Serve
	denials  acl.Log
	monitors monitors
	slowLog  latency.SlowLog
	spikes   latency.Spikes

	mu         sync.Mutex
	listeners  []net.Listener
	conns      map[int64]*Conn
	lastID     int64
	lastClosed int64 // the latest lastActive among closed connections
}

// New returns a Server that knows the store's commands and its own. Nothing else
// may use the store meanwhile.
func New(opts Options) *Server {
	s := &Server{opts: opts, started: time.Now(), stop: make(chan struct{}), conns: map[int64]*Conn{}}
	s.evictor.wake = make(chan struct{}, 1)
	s.clustered = opts.Config.Current().ClusterEnabled
	s.leases = lease.NewTable(s.lot.Changed)
	s.meters.sampler = hotkeys.NewSampler(s.started)
	s.meters.watcher = hotkeys.NewWatcher(s.meters.sampler, opts.Peers, opts.Logger)
	opts.Store.Observe(observer{s})
	opts.Config.OnChange(func(cfg *config.Config) {
		s.tracking.SetMaxKeys(cfg.TrackingTableMaxKeys)
		s.slowLog.SetLimit(cfg.SlowLogMaxLen)
		s.evictor.room.Store(0) // the room under the old limit says nothing of the new
	})
	for _, spec := range append(store.Commands(), s.leases.Commands()...) {
		s.commands.addStored(spec)
	}
	s.Add(slices.Concat(aclCommands(), latencyCommands())...)
	s.Add(slices.Concat(connectionCommands(), clientCommands(), trackingCommands(), commandCommands(), adminCommands(), hotKeyCommands())...)
	s.addInfoSections()
	s.addTransactions()
	s.addPubSub()
	return s
}

// Serve reads the users, begins to accept clients on listeners, which it takes over, and returns.
func (s *Server) Serve(listeners []net.Listener) error {
	if err := s.openUsers(); err != nil {
		return err
	}
	if s.opts.Descriptors != nil {
		s.fitClients(time.Now())
		s.everyTick(s.fitClients)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = listeners
	for _, l := range listeners {
		s.acceptors.Go(func() { s.accept(l) })
	}
	s.maintainers.Go(s.watchClientMemory)
	s.everyTick(s.evictClients)
	s.everyTick(s.sweep)
	s.everyTick(s.maintainStore)
	s.everyTick(s.meters.watcher.Check)
	return nil
}

func (s *Server) register(socket net.Conn, limit int) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= limit {
		return nil
	}
	s.lastID++
	c := newConn(s, socket, s.lastID)
	s.conns[c.id] = c
	s.stats.acceptedConns.Add(1)
	return c
}

func (s *Server) unregister(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
	s.lastClosed = max(s.lastClosed, c.lastActive.Load())
}

// allConns returns every connection, in no order.
func (s *Server) allConns() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.conns))
}

// clients returns the connections that are not being closed.
func (s *Server) clients() []*Conn {
	return slices.DeleteFunc(s.allConns(), func(c *Conn) bool { return c.quitting.Load() })
}

// client returns the connection with the given id, or nil.
func (s *Server) client(id int64) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conns[id]; c != nil && !c.quitting.Load() {
		return c
	}
	return nil
}

// clock returns t on the server's monotonic clock, in a form that fits an atomic.
func (s *Server) clock(t time.Time) int64 { return int64(t.Sub(s.started)) }

// LastCommand returns when any client last sent something, or else when the Server was made.
func (s *Server) LastCommand() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.lastClosed
	for _, c := range s.conns {
		last = max(last, c.lastActive.Load())
	}
	return s.started.Add(time.Duration(last))
}

// StopAccepting closes the listeners. Connected clients are served on.
func (s *Server) StopAccepting() {
	s.mu.Lock()
	for _, l := range s.listeners {
		l.Close()
	}
	s.listeners = nil
	s.mu.Unlock()
	s.acceptors.Wait()
}

// Close runs no more commands, sends the replies that are owed, and disconnects
// every client. It gives up on replies that are still pending or unread after
// closeGrace. When it returns, the Server no longer uses the store.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.StopAccepting()
		close(s.stop)
		conns := s.allConns()
		for _, c := range conns {
			c.quit()
		}
		giveUp := time.AfterFunc(closeGrace, func() {
			for _, c := range conns {
				c.outbox.giveUp()
			}
		})
		defer giveUp.Stop()
		s.serving.Wait()
		s.broker.close()
		s.maintainers.Wait()
	})
}
