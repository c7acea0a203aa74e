package route

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
)

const (
	redialPause  = 20 * time.Millisecond // between dials of a node that refuses them
	troubleLasts = time.Second
	maxPrivate   = 256 // connections to one node that blocking commands, watches and subscriptions may hold
	maxIdle      = 64
	idleLifetime = 30 * time.Second
)

// ErrTooManyBlocked means that a node has no private connection to spare.
var ErrTooManyBlocked = fmt.Errorf("shoal: %d blocking commands are already waiting on the node, counting watches and subscriptions", maxPrivate)

// node holds the connections to one address: two shared ones, and private ones
// that serve one caller at a time. Replies come in order, and that of a write
// waits for the replica, so reads have a connection to themselves.
type node struct {
	addr          string
	router        *Router
	reads, writes shared
	troubleUntil  atomic.Pointer[time.Time]
	outage        atomic.Pointer[outage]

	// Guarded by router.mu.
	role      role
	roleSince time.Time
	lastNamed time.Time // by a map, a redirect or a caller

	mu   sync.Mutex
	idle []idleConn          // oldest first
	busy map[*pipe.Conn]bool // true if it is held for a blocking command
}

type shared struct {
	conn    atomic.Pointer[pipe.Conn]
	dialled time.Time // guarded by node.mu
}

type role uint8

const (
	unlisted role = iota // a seed, or the target of a redirect
	master
	replica
	dropped // listed once, and no longer
)

func (r role) listed() bool { return r == master || r == replica }

type idleConn struct {
	conn  *pipe.Conn
	since time.Time
}

func (n *node) troubled() bool {
	until := n.troubleUntil.Load()
	return until != nil && time.Now().Before(*until)
}

func (n *node) noteTrouble() { n.troubleUntil.Store(new(time.Now().Add(troubleLasts))) }

// conn returns a shared connection, which may be broken if it is very young.
func (n *node) conn(write bool) *pipe.Conn {
	s := &n.reads
	if write {
		s = &n.writes
	}
	if conn := s.conn.Load(); conn != nil && !conn.Broken() {
		return conn
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	conn := s.conn.Load()
	if conn == nil || conn.Broken() && time.Since(s.dialled) >= redialPause {
		conn, s.dialled = n.open(!write), time.Now()
		s.conn.Store(conn)
	}
	return conn
}

// open needs n.mu, so that close either sees the connection or has made it fail.
func (n *node) open(tracking bool) *pipe.Conn {
	conn := n.router.open(n.addr, tracking)
	if n.router.ctx.Err() != nil {
		conn.Close(ErrClosed)
	}
	return conn
}

// borrow returns a private connection, for giveBack. Only those for blocking
// commands are rationed: a crowd of waiters must not keep the map from coming.
func (n *node) borrow(blocking bool) (*pipe.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if blocking && len(n.busy) >= maxPrivate {
		return nil, ErrTooManyBlocked
	}
	var conn *pipe.Conn
	for conn == nil || conn.Broken() {
		last := len(n.idle) - 1
		if last < 0 {
			conn = n.open(false)
			break
		}
		conn, n.idle = n.idle[last].conn, n.idle[:last]
	}
	n.busy[conn] = blocking
	return conn, nil
}

// hold is borrow for a connection with settings of its own, which is never used again.
func (n *node) hold(config pipe.Config) (*pipe.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.router.ctx.Err() != nil:
		return nil, ErrClosed
	case len(n.busy) >= maxPrivate:
		return nil, ErrTooManyBlocked
	}
	conn := pipe.Open(n.addr, config)
	n.busy[conn] = true
	return conn, nil
}

// giveBack closes a connection that still owes a reply, which also tells the
// server that nobody waits for it.
func (n *node) giveBack(conn *pipe.Conn, answered bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.busy, conn)
	if !answered || len(n.idle) >= maxIdle {
		conn.Close(ErrClosed)
		return
	}
	n.idle = append(n.idle, idleConn{conn, time.Now()})
}

// blocked reports whether a connection is held for a blocking command.
func (n *node) blocked() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, blocking := range n.busy {
		if blocking {
			return true
		}
	}
	return false
}

func (n *node) closeIdle(olderThan time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.idle) > 0 && time.Since(n.idle[0].since) >= olderThan {
		n.idle[0].conn.Close(ErrClosed)
		n.idle = n.idle[1:]
	}
}

// disconnect closes all the node's connections and returns them.
func (n *node) disconnect(cause error) []*pipe.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	var conns []*pipe.Conn
	for _, s := range []*shared{&n.reads, &n.writes} {
		if conn := s.conn.Load(); conn != nil {
			conns = append(conns, conn)
		}
	}
	for _, idle := range n.idle {
		conns = append(conns, idle.conn)
	}
	for conn := range n.busy {
		conns = append(conns, conn)
	}
	n.idle = nil
	for _, conn := range conns {
		conn.Close(cause)
	}
	return conns
}

func (n *node) close() {
	for _, conn := range n.disconnect(ErrClosed) {
		<-conn.Ended()
	}
}
