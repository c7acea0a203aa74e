package conn

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/mux"
	"github.com/shoal-cache/shoal/node/internal/stats"
)

// Options are the parts of the node that connections use.
type Options struct {
	Config     *config.Live
	Dispatcher *dispatch.Dispatcher
	Stats      *stats.Counters
	Logger     *slog.Logger
}

// Set holds a node's connections. It implements caller.Directory.
type Set struct {
	opts    Options
	started time.Time
	evictor evictor
	flusher flusher

	mu         sync.Mutex
	conns      map[int64]*Conn
	forwarded  int // how many of them are streams from entry nodes
	lastID     int64
	lastClosed int64 // the latest lastActive among closed connections

	inputPeak, outputPeak peak // of any one connection, as Sweep saw them
}

// NewSet returns an empty Set.
func NewSet(opts Options) *Set {
	s := &Set{opts: opts, started: time.Now(), conns: map[int64]*Conn{}}
	s.evictor.wake = make(chan struct{}, 1)
	// The room under the old limit says nothing of the new.
	opts.Config.OnChange(func(*config.Config) { s.evictor.room.Store(0) })
	return s
}

// Add returns a connection that must be served, or nil if there are maxclients already.
func (s *Set) Add(socket net.Conn, open Opener) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns)-s.forwarded >= s.opts.Config.Current().MaxClients {
		return nil
	}
	s.opts.Stats.AcceptedConns.Add(1)
	return s.add(socket, open)
}

// AddForwarded is Add for the client of an entry node. It counts as a client there and not here.
func (s *Set) AddForwarded(stream *mux.Stream) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forwarded++
	return s.add(stream, func(id int64, link caller.Link) Session { return s.opts.Dispatcher.NewForwardedSession(id, link) })
}

func (s *Set) add(socket net.Conn, open Opener) *Conn {
	s.lastID++
	c := newConn(s, socket, s.lastID, open)
	s.conns[s.lastID] = c
	return c
}

func (s *Set) remove(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.conns, c.caller.ID); c.caller.Forwarded {
		s.forwarded--
	}
	s.lastClosed = max(s.lastClosed, c.lastActive.Load())
}

// all returns every connection, in no order.
func (s *Set) all() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.conns))
}

// open returns the connections of this node's own clients that are not being closed.
func (s *Set) open() []*Conn {
	return slices.DeleteFunc(s.all(), func(c *Conn) bool { return c.caller.Quitting() || c.caller.Forwarded })
}

// Len counts the connections, with those that are being closed.
func (s *Set) Len() int { return len(s.all()) }

// Callers implements caller.Directory.
func (s *Set) Callers() (callers []*caller.Caller) {
	for _, c := range s.open() {
		callers = append(callers, c.caller)
	}
	return callers
}

// Caller implements caller.Directory.
func (s *Set) Caller(id int64) *caller.Caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conns[id]; c != nil && !c.caller.Quitting() && !c.caller.Forwarded {
		return c.caller
	}
	return nil
}

// clock returns t on the Set's monotonic clock, in a form that fits an atomic.
func (s *Set) clock(t time.Time) int64 { return int64(t.Sub(s.started)) }

// LastCommand returns when any client last sent something, or else when the Set was made.
func (s *Set) LastCommand() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.lastClosed
	for _, c := range s.conns {
		last = max(last, c.lastActive.Load())
	}
	return s.started.Add(time.Duration(last))
}

// Sweep is called once in every period. It enforces the limits on output and on idleness.
func (s *Set) Sweep(now time.Time, period time.Duration) {
	cfg := s.opts.Config.Current()
	timeout := cfg.Timeout
	spares.dropIfUnwanted()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		s.inputPeak.note(now.Sub(s.started), c.inputHeld.Load())
		s.outputPeak.note(now.Sub(s.started), int64(c.outbox.unsent()))
		c.outbox.enforceLimits(now)
		active := c.lastActive.Load()
		switch idle := time.Duration(s.clock(now) - active); {
		case idle < period:
		case c.probed != active:
			// A FIN that arrives with the last request makes no event of its own.
			c.probed = active
			c.poke()
			c.keepAlive(cfg.TCPKeepAlive)
		case timeout > 0 && idle > timeout && !c.expectsOutput():
			c.caller.Quit()
		}
	}
}

// keepAlive has the kernel probe a client that is silent for so long. It is
// left until a client first falls silent, which spares a brief one four system calls.
func (c *Conn) keepAlive(silence time.Duration) {
	if c.keptAlive || silence == 0 {
		return
	}
	c.keptAlive = true
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	if tcp, ok := socket.(interface {
		SetKeepAliveConfig(net.KeepAliveConfig) error
	}); ok {
		// Without probes the client is served all the same.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: silence, Interval: silence / 3, Count: 3})
	}
}

// expectsOutput reports whether the client has a reason to be silent.
func (c *Conn) expectsOutput() bool {
	_, waits := c.waitsFor()
	return waits || c.caller.Forwarded || c.caller.Monitoring.Load() || c.caller.Subscriptions.Active()
}

// Shed closes the clients that have been quiet for longest, all but keep. The node could
// otherwise neither save a vote nor call a peer.
func (s *Set) Shed(keep int) {
	clients := s.open()
	if len(clients) <= keep {
		return
	}
	active := map[*Conn]int64{} // a copy, which holds still while it is sorted
	for _, c := range clients {
		active[c] = c.lastActive.Load()
	}
	slices.SortFunc(clients, func(a, b *Conn) int { return cmp.Compare(active[b], active[a]) })
	s.opts.Logger.Warn("closing the quietest clients, to free descriptors for peers and files", "clients", len(clients)-keep)
	for _, c := range clients[keep:] {
		c.caller.Quit()
	}
}

// Quit has every connection close once it has sent the replies that it owes.
func (s *Set) Quit() {
	for _, c := range s.all() {
		c.caller.Quit()
	}
}

// GiveUp answers the held replies as if their fate were unknown, and drops what the sockets do not take at once.
func (s *Set) GiveUp() {
	for _, c := range s.all() {
		c.outbox.giveUp()
	}
}

// Family has no commands, but tells INFO of the connections.
func (s *Set) Family() command.Family {
	return command.Family{Info: []command.Section{{Title: "Clients", Write: s.infoClients}, {Title: "Memory", Write: s.infoMemory}}}
}

func (s *Set) infoClients(i *command.Info) {
	open := s.open()
	i.Int("connected_clients", int64(len(open)))
	i.Int("maxclients", int64(s.opts.Config.Current().MaxClients))
	blocked := slices.DeleteFunc(open, func(c *Conn) bool { return !c.blocked() })
	i.Int("blocked_clients", int64(len(blocked)))
	timed := slices.DeleteFunc(blocked, func(c *Conn) bool { return !c.blockedForATime() })
	i.Int("clients_in_timeout_table", int64(len(timed)))

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.started)
	i.Int("client_recent_max_input_buffer", s.inputPeak.recent(now))
	i.Int("client_recent_max_output_buffer", s.outputPeak.recent(now))
}

func (s *Set) infoMemory(i *command.Info) {
	var total int64
	now := time.Now()
	for _, c := range s.all() {
		total += c.holding(now).total
	}
	i.Int("mem_clients_normal", total)
}
