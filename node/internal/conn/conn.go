// Package conn serves clients over sockets. It parses their input, has a Session run
// the requests, and sends the replies in order. It knows no command.
//
// Invariants:
//   - A reply leaves only once every record it depends on is committed. If that
//     cannot be, it is replaced by an error that tells the truth.
//   - A connection is not closed while its client can still be given a reply it is owed,
//     unless it holds more memory than it may.
//   - A connection that waits has flushed its earlier replies and goes on reading, so it
//     sees its client leave. Only a writer that is far ahead of the stream is left unread.
//   - An idle connection holds no buffer, but for those inside crypto/tls.
package conn

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/stats"
	"github.com/shoal-cache/shoal/protocol"
)

// lingerTime is how long a closing connection waits for its client to hang up
// first. Closing on unread input resets the connection, which can lose replies.
const lingerTime = 50 * time.Millisecond

// Conn is one client's connection.
type Conn struct {
	set     *Set
	socket  net.Conn
	direct  direct
	caller  *caller.Caller
	traffic *stats.Traffic
	outbox  outbox

	// These belong to the connection's goroutine.
	session    Session
	ws         *workspace // nil while idle
	parser     protocol.Parser
	wait       *dispatch.Wait // must be carried out before anything more runs
	backlog    backlog
	inputGauge gauge
	inputErr   error // why the socket will give no more

	// Other goroutines read these.
	lastActive atomic.Int64 // when input last came, by Set.clock
	inputHeld  atomic.Int64 // as meterInput last found

	// These belong to Sweep.
	probed    int64 // the lastActive that it last acted on
	keptAlive bool

	mu      sync.Mutex
	waiting *waiting
}

func newConn(set *Set, socket net.Conn, id int64, open Opener) *Conn {
	c := &Conn{set: set, socket: socket, direct: directTo(socket), traffic: set.opts.Stats.TrafficFor(id)}
	c.outbox.conn, c.session = c, open(id, link{c})
	c.caller = c.session.Caller()
	c.touch(time.Now())
	return c
}

func (c *Conn) touch(now time.Time) { c.lastActive.Store(c.set.clock(now)) }

func (c *Conn) idle(now time.Time) time.Duration {
	return time.Duration(c.set.clock(now) - c.lastActive.Load())
}

// poke interrupts the connection's wait for input. The reader clears the deadline
// before it looks at its flags, so a flag set before a poke is never missed.
func (c *Conn) poke() { c.socket.SetReadDeadline(time.Unix(1, 0)) }

// Serve runs the client's commands, and returns once the connection is closed.
func (c *Conn) Serve() {
	growStack()
	readable := c.readable
	for !c.caller.Quitting() {
		switch {
		case c.wait != nil:
			wait := c.wait
			c.wait = nil
			c.await(wait)
			c.work()
		case c.backlog.size > 0:
			c.received(c.backlog.take(c.room()))
		case c.inputErr != nil:
			c.caller.Quit()
		case c.direct.possible():
			c.noteReadError(c.direct.whenReadable(readable))
		default:
			n, err := c.socket.Read(c.room())
			c.noteReadError(err)
			c.received(n)
		}
	}
	c.close()
}

// growStack gives a new goroutine the stack that a first command needs. Later, there would be many more frames to move.
//
//go:noinline
func growStack() {
	var frame [1536]byte
	runtime.KeepAlive(&frame)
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
func (c *Conn) readable(uintptr) (leave bool) {
	for {
		room := c.room()
		n, err := c.direct.read(room)
		switch {
		case n > 0:
			c.received(n)
			c.inputErr = err // TLS may tell of the end together with the last bytes
		case err == nil:
			c.inputErr = io.EOF
		case errors.Is(err, syscall.EINTR):
			continue
		case errors.Is(err, syscall.EAGAIN):
			c.rest()
		default:
			c.inputErr = err
		}
		if c.wait != nil || c.inputErr != nil || c.caller.Quitting() {
			return true
		}
		if n < len(room) {
			return false
		}
		runtime.Gosched() // a client that never pauses must not starve the others
	}
}

// writeAll returns once the socket has taken p, or has failed.
func (c *Conn) writeAll(p []byte) (int, error) {
	if c.direct.secure != nil {
		return c.direct.secure.writeAll(p)
	}
	return c.socket.Write(p)
}

func (c *Conn) room() []byte {
	if c.ws == nil {
		c.ws = workspaces.Get().(*workspace)
	}
	return c.ws.room(c.parser.Need())
}

// received runs the requests that n more bytes in room complete.
func (c *Conn) received(n int) {
	c.ws.in = c.ws.in[:len(c.ws.in)+n]
	c.traffic.In.Add(int64(n))
	if len(c.ws.in) >= gaugeStep {
		c.meterInput() // a request that is over the limit must not run
	}
	c.work()
}

// rest gives the workspace back if nothing in it is needed.
func (c *Conn) rest() {
	switch ws := c.ws; {
	case c.wait != nil:
	case ws.start == len(ws.in) && !c.session.Pending():
		c.session.Rest()
		ws.release()
		c.ws = nil
	case ws.mapped && ws.start > 0 && !c.caller.Quitting():
		ws.room(c.parser.Need()) // frees a large request without waiting for the end of the next
	}
}

// close ends the connection once its replies are released and sent.
func (c *Conn) close() {
	c.session.Close()
	if c.ws != nil {
		c.outbox.send(&c.ws.out) // a proxy's Session may have answered more as it closed
		c.ws.release()
	}
	c.ws, c.backlog = nil, backlog{}
	c.inputHeld.Store(0)
	if errors.Is(c.inputErr, io.EOF) { // the client has hung up already
		c.outbox.close()
		c.set.remove(c)
		c.socket.Close()
		return
	}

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
	c.set.remove(c)
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		select {
		case <-hungUp:
		case <-time.After(lingerTime):
		}
	}
	c.socket.Close()
	<-hungUp
}
