package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	// watchSize is how much a waiting connection reads at a time.
	watchSize = 4 << 10
	// maxAhead is how much input is read from a client whose writes have to wait.
	maxAhead = 1 << 20
)

// The causes for which a wait ends early.
var (
	errGone             = errors.New("the connection is closing")
	errUnblockedTimeout = errors.New("unblocked as if timed out")
)

const (
	errUnblocked  protocol.Error = "UNBLOCKED client unblocked via CLIENT UNBLOCK"
	errQueryLimit protocol.Error = "ERR Protocol error: input exceeds client-query-buffer-limit"
)

// waitKind says what a connection waits for.
type waitKind uint8

const (
	// forOutput is a wait for the client to read, or for its replies to be settled.
	// It outlasts the end of input: a client may shut its side and then read.
	forOutput waitKind = iota
	// forRoom is a wait for the stream to take more. It outlasts the end of input too.
	forRoom
	// forPermission is a wait for the router, or for a pause to end.
	forPermission
	// forCommand is the wait of a blocking command, which CLIENT UNBLOCK may end.
	forCommand
)

// holdsCommand reports whether the client counts as blocked during such a wait.
func (k waitKind) holdsCommand() bool { return k == forPermission || k == forCommand }

type waiter struct {
	kind   waitKind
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

// suspend ends the batch, and has wait called once the connection has left the
// gate and flushed. wait must return when its context ends.
func (c *Conn) suspend(kind waitKind, wait func(ctx context.Context)) {
	c.wait = func() { c.await(kind, wait) }
}

// await calls wait while another goroutine reads the socket.
func (c *Conn) await(kind waitKind, wait func(ctx context.Context)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	c.setWaiter(&waiter{kind, cancel})
	defer c.setWaiter(nil)
	if c.quitting.Load() {
		cancel(errGone)
	}

	var over atomic.Bool
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		c.watch(kind, &over)
		if c.inputErr != nil && (kind.holdsCommand() || !errors.Is(c.inputErr, io.EOF)) {
			cancel(errGone)
		}
	}()
	wait(ctx)
	over.Store(true)
	c.poke()
	<-watched

	if errors.Is(c.inputErr, errQueryLimit) {
		c.fail(errQueryLimit)
	} else if c.inputErr != nil && !errors.Is(c.inputErr, io.EOF) {
		c.quitting.Store(true)
	}
}

// watch moves input to the backlog until the wait is over or the input ends.
func (c *Conn) watch(kind waitKind, over *atomic.Bool) {
	buf := make([]byte, watchSize)
	for c.inputErr == nil && !over.Load() {
		if kind == forRoom && c.backlog.size >= maxAhead {
			return // TCP slows a bulk load down, which would otherwise pile up here
		}
		n, err := c.socket.Read(buf)
		c.noteReadError(err)
		if n > 0 {
			c.backlog.add(buf[:n])
			c.publishInput(c.inputHeld.Load() + int64(n))
		}
		if int64(c.backlog.size) > c.server.opts.Config.Current().ClientQueryBufferLimit || c.backlog.size > guestBuffer && c.user() == nil {
			c.inputErr = errQueryLimit
		}
	}
}

func (c *Conn) setWaiter(w *waiter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiter = w
	c.lastActive.Store(c.server.clock(time.Now()))
	c.waiting.Store(w != nil)
}

// interrupt ends the connection's wait, and reports whether there was one. Only
// errGone ends a wait that is not a blocking command's.
func (c *Conn) interrupt(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiter == nil || (c.waiter.kind != forCommand && !errors.Is(cause, errGone)) {
		return false
	}
	c.waiter.cancel(cause)
	return true
}

// blocked reports whether a command of the client's is waiting.
func (c *Conn) blocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiter != nil && c.waiter.kind.holdsCommand()
}

// Block finishes the running command with wait, which may take its time. The
// handler must return nil next, having written nothing. wait writes the reply or
// returns it as an error, and may use the command's arguments. When ctx ends (the
// client left or was unblocked, or the server is closing) it must answer at once,
// as if it had timed out.
func (c *Conn) Block(wait func(ctx context.Context) error) {
	if c.nested > 0 {
		c.postponed = wait
		return
	}
	cmd := c.run.cmd
	c.suspend(forCommand, func(ctx context.Context) {
		err := wait(ctx)
		if errors.Is(context.Cause(ctx), errUnblocked) {
			err = errUnblocked
		}
		if err != nil {
			c.ws.out.Buf = c.ws.out.Buf[:0]
			c.writeError(err)
		}
		c.replied(cmd, 0)
	})
}

// hold keeps the next request, which the View did not allow, until that may have
// changed. It returns the reply instead if there is no point in waiting.
func (c *Conn) hold(r *request, changed <-chan struct{}) (refusal string) {
	router := c.server.opts.Router
	if c.heldSince.IsZero() {
		c.heldSince = time.Now()
	}
	left := router.HoldLimit() - time.Since(c.heldSince)
	if refusal = router.Refuse(max(r.slot, -1), left > 0 && c.inputErr == nil); refusal != "" {
		return refusal
	}
	c.suspend(forPermission, func(ctx context.Context) {
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
		}
	})
	return ""
}

// waitFor suspends the connection until ready is closed.
func (c *Conn) waitFor(kind waitKind, ready <-chan struct{}) {
	c.suspend(kind, func(ctx context.Context) {
		select {
		case <-ready:
		case <-ctx.Done():
		}
	})
}
