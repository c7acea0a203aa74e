package server

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// lingerTime is how long a closing connection waits for its client to hang up
// first. Closing on unread input resets the connection, which can lose replies.
const lingerTime = 50 * time.Millisecond

// Conn is one client's connection. Its exported methods are for command handlers.
type Conn struct {
	server  *Server
	socket  net.Conn
	raw     syscall.RawConn // nil if socket has no descriptor of its own
	id      int64
	created time.Time
	outbox  outbox

	// These belong to the connection's goroutine.
	ws         *workspace // nil while idle
	parser     protocol.Parser
	session    *store.Session
	pass       pass
	run        run
	backlog    backlog
	inputGauge gauge
	inputErr   error  // why the socket will give no more
	wait       func() // must be called before anything more runs
	heldSince  time.Time
	paced      bool // the next write has waited for a copy of its slot
	replies    replyMode
	lastStream gate.Stream
	lastSeq    uint64
	parked     *parked // the next request, if it has blocked
	caching    bool    // CLIENT CACHING was given for the next command
	dice       uint64  // decides which commands are sampled

	txn       *transaction // set between MULTI and EXEC
	watched   watch.Set
	nested    int                         // above 0 while EXEC or a script runs one of the node's commands
	postponed func(context.Context) error // what that command gave to Block

	// Other goroutines read these.
	resp3      atomic.Bool
	readOnly   atomic.Bool
	waiting    atomic.Bool
	quitting   atomic.Bool  // no more commands will run
	lastActive atomic.Int64 // when input last came, by Server.clock
	last       atomic.Pointer[command]
	tracker    atomic.Pointer[tracker] // nil while tracking is off
	queued     atomic.Int64            // MULTI and the commands since
	inputHeld  atomic.Int64            // as meterInput last found
	subs       pubsub.Subscriber

	account    atomic.Pointer[acl.Account] // nil until the client has logged in
	monitoring atomic.Bool

	probed int64 // the lastActive that sweep last acted on

	mu      sync.Mutex
	profile profile
	waiter  *waiter
}

// profile is what a client has said about itself.
type profile struct {
	name, libName, libVersion string
	noEvict, noTouch          bool
}

func newConn(s *Server, socket net.Conn, id int64) *Conn {
	c := &Conn{server: s, socket: socket, id: id, created: time.Now(), session: s.opts.Store.NewSession(), dice: rand.Uint64()}
	c.lastActive.Store(s.clock(c.created))
	c.outbox.conn, c.session.Host, c.subs.Client = c, host{c}, listener{c}
	c.session.OnCall = c.vetCall
	c.user() // a client that needs no password now stays logged in
	if direct, ok := socket.(syscall.Conn); ok {
		raw, err := direct.SyscallConn()
		if err == nil && raw.Control(func(fd uintptr) { c.outbox.fd = fd }) == nil {
			c.raw = raw
		}
	}
	return c
}

// Out returns where the running command writes its one reply.
func (c *Conn) Out() *protocol.Writer { return &c.ws.out }

// LocalAddr returns the address at which the client reached this node.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// LastWrite returns the record of the client's latest write, or nil and 0.
func (c *Conn) LastWrite() (gate.Stream, uint64) { return c.lastStream, c.lastSeq }

// poke interrupts the connection's wait for input. The reader clears the deadline
// before it looks at its flags, so a flag set before a poke is never missed.
func (c *Conn) poke() { c.socket.SetReadDeadline(time.Unix(1, 0)) }

// quit makes the connection close once it has sent the replies it owes.
func (c *Conn) quit() {
	if !c.quitting.Swap(true) {
		c.interrupt(errGone)
		c.poke()
	}
}

func (c *Conn) serve() {
	readable := c.readable
	for !c.quitting.Load() {
		switch {
		case c.wait != nil:
			wait := c.wait
			c.wait = nil
			wait()
			c.work()
		case c.backlog.size > 0:
			c.received(c.backlog.take(c.room()))
		case c.inputErr != nil:
			c.quitting.Store(true)
		case c.raw != nil:
			c.noteReadError(c.raw.Read(readable))
		default:
			n, err := c.socket.Read(c.room())
			c.noteReadError(err)
			c.received(n)
		}
	}
	c.close()
}

func (c *Conn) noteReadError(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.socket.SetReadDeadline(time.Time{})
	} else if err != nil {
		c.inputErr = err
	}
}

// readable reads and runs what the socket holds. It is the callback of one long
// RawConn.Read: returning false after a short read waits for the poller's next
// event, where net.Conn would first spend a system call to find nothing.
func (c *Conn) readable(fd uintptr) (leave bool) {
	for {
		room := c.room()
		n, err := readNow(fd, room)
		switch {
		case n > 0:
			c.received(n)
		case err == nil:
			c.inputErr = io.EOF
		case errors.Is(err, syscall.EINTR):
			continue
		case errors.Is(err, syscall.EAGAIN):
			c.rest()
		default:
			c.inputErr = err
		}
		if c.wait != nil || c.inputErr != nil || c.quitting.Load() {
			return true
		}
		if n < len(room) {
			return false
		}
		runtime.Gosched() // a client that never pauses must not starve the others
	}
}

func (c *Conn) room() []byte {
	if c.ws == nil {
		c.ws = workspaces.Get().(*workspace)
		c.ws.out.Resp3 = c.resp3.Load()
	}
	return c.ws.room(c.parser.Need())
}

// received runs the requests that n more bytes in room complete.
func (c *Conn) received(n int) {
	c.ws.in = c.ws.in[:len(c.ws.in)+n]
	c.stripe().bytesIn.Add(int64(n))
	if len(c.ws.in) >= gaugeStep {
		c.meterInput() // a request that is over the limit must not run
	}
	c.work()
}

// rest gives the workspace back if nothing in it is needed.
func (c *Conn) rest() {
	switch ws := c.ws; {
	case c.wait != nil:
	case ws.idle():
		ws.release()
		c.ws, c.heldSince = nil, time.Time{}
	case ws.mapped && ws.start > 0 && !c.quitting.Load():
		ws.room(c.parser.Need()) // frees a large request without waiting for the end of the next
	}
}

// close ends the connection once its replies are settled and sent.
func (c *Conn) close() {
	c.server.monitors.set(c, false)
	c.unpark()
	c.stopTracking()
	c.discard()
	c.server.broker.hub.Leave(&c.subs)
	c.server.leases.VoidHolder(c.session)
	if c.ws != nil {
		c.ws.replaceInput(nil, false)
	}
	c.ws, c.backlog = nil, backlog{}
	c.inputHeld.Store(0)

	// Input is discarded meanwhile, or a client that writes before it reads would never read.
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		for c.inputErr == nil {
			_, err := io.CopyN(io.Discard, c.socket, watchSize)
			c.noteReadError(err)
		}
	}()
	c.outbox.close()
	c.server.unregister(c)
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		select {
		case <-hungUp:
		case <-time.After(lingerTime):
		}
	}
	c.socket.Close()
	<-hungUp
}
