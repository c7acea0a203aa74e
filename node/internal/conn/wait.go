package conn

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
)

const (
	// watchSize is how much a waiting connection reads at a time.
	watchSize = 4 << 10
	// maxAhead is how much input is read from a client whose writes have to wait.
	maxAhead = 1 << 20
)

var errGone = errors.New("the connection is closing")

// waiting is a wait that is under way.
type waiting struct {
	kind   dispatch.WaitKind
	timed  bool
	cancel context.CancelCauseFunc
}

// backlog is the input that came while the connection waited.
type backlog struct {
	chunks net.Buffers
	size   int
}

func (b *backlog) add(p []byte) {
	b.size += len(p)
	if n := len(b.chunks); n > 0 && len(b.chunks[n-1]) < watchSize {
		b.chunks[n-1] = append(b.chunks[n-1], p...)
	} else {
		b.chunks = append(b.chunks, append([]byte(nil), p...))
	}
}

func (b *backlog) take(p []byte) int {
	n, _ := b.chunks.Read(p) // its only error is that it is now empty
	if b.size -= n; b.size == 0 {
		b.chunks = nil
	}
	return n
}

// await carries out a wait while another goroutine reads the socket.
func (c *Conn) await(wait *dispatch.Wait) {
	kind := wait.Kind
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	c.setWaiting(&waiting{kind, wait.Timed, cancel})
	if c.caller.Quitting() {
		cancel(errGone)
	}

	if lookout := wait.Lookout; lookout != nil {
		defer lookout.End()
		lookout.Preview(c.ws.in[c.ws.start:])
		for _, chunk := range c.backlog.chunks {
			lookout.Preview(chunk)
		}
	}

	var over atomic.Bool
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		c.watch(wait, &over)
		stillReads := errors.Is(c.inputErr, io.EOF) && !kind.HoldsCommand() // it has only shut its side
		if c.inputErr != nil && !stillReads {
			cancel(errGone)
		}
	}()
	wait.Sleep(ctx)
	c.setWaiting(nil)
	if wait.Then != nil {
		wait.Then(ctx)
	}
	over.Store(true)
	c.poke()
	<-watched

	if errors.Is(c.inputErr, errQueryLimit) {
		c.fail(errQueryLimit)
	} else if c.inputErr != nil && !errors.Is(c.inputErr, io.EOF) {
		c.caller.Quit()
	}
}

// watch moves input to the backlog until the wait is over or the input ends.
func (c *Conn) watch(wait *dispatch.Wait, over *atomic.Bool) {
	buf := make([]byte, watchSize)
	for c.inputErr == nil && !over.Load() {
		if wait.Kind == dispatch.ForRoom && c.backlog.size >= maxAhead {
			return // TCP slows a bulk load down, which would otherwise pile up here
		}
		n, err := c.socket.Read(buf)
		c.noteReadError(err)
		if n > 0 {
			c.backlog.add(buf[:n])
			c.publishInput(c.inputHeld.Load() + int64(n))
			if wait.Lookout != nil {
				wait.Lookout.Preview(buf[:n])
			}
		}
		overGuestLimit := c.backlog.size > caller.GuestBuffer && c.session.Guest()
		if overGuestLimit || int64(c.backlog.size) > c.set.opts.Config.Current().ClientQueryBufferLimit {
			c.inputErr = errQueryLimit
		}
	}
}

func (c *Conn) setWaiting(w *waiting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = w
	c.touch(time.Now())
}

// waitsFor returns the kind of the wait that is under way, if there is one.
func (c *Conn) waitsFor() (kind dispatch.WaitKind, waits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		return 0, false
	}
	return c.waiting.kind, true
}

// blocked reports whether a command of the client's is waiting.
func (c *Conn) blocked() bool {
	kind, waits := c.waitsFor()
	return waits && kind.HoldsCommand()
}

// blockedForATime reports whether that command was given a timeout.
func (c *Conn) blockedForATime() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting != nil && c.waiting.timed
}

// endWait ends the connection's wait, and reports whether there was one. Only
// errGone ends a wait that is not a blocking command's.
func (c *Conn) endWait(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	ends := c.waiting != nil && (c.waiting.kind == dispatch.ForCommand || errors.Is(cause, errGone))
	if ends {
		c.waiting.cancel(cause)
	}
	return ends
}
