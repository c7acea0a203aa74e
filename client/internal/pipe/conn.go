// Package pipe shares one connection among concurrent callers. Commands that
// are ready together leave in one write, and replies are matched by order.
//
// Invariants:
//   - Every Call ends, with a reply or with an error.
//   - A Result that says "not sent" is true: no byte of it reached the socket.
//   - A push is handled before any reply that follows it is delivered.
package pipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/client/internal/resp"
)

const (
	maxOutstanding = 1 << 16 // calls queued or awaiting replies on one Conn
	writeBuffer    = 32 << 10
	writeChunk     = 256 << 10
)

var errFull = fmt.Errorf("%d commands are waiting on the connection", maxOutstanding)

// Refusal is the error reply with which a server turned down a required command
// of the greeting.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Config says how to open a Conn.
type Config struct {
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// Greeting is sent before any call. Its first command must succeed, and so
	// must as many more as AlsoRequired says.
	Greeting     [][]byte
	AlsoRequired int
	// OnPush and OnLoss may be nil. They must not block.
	OnPush func(resp.Value)
	OnLoss func() // a connection that had been greeted has ended
}

// Conn is a connection. It takes calls while it is still being dialled, so a
// caller waits for a slow dial exactly as for a slow reply.
type Conn struct {
	config      Config
	ctx         context.Context // its cause is why the connection ended
	cancel      context.CancelCauseFunc
	wake        chan struct{} // tells the writer that queued is not empty
	ended       chan struct{}
	progress    atomic.Uint64
	outstanding atomic.Int64

	mu     sync.Mutex
	queued []*Call // not yet taken by the writer
	sent   []*Call // taken by the writer, not yet by the reader
	err    error   // set once no call is accepted
}

// Open starts to connect to addr and returns at once.
func Open(addr string, config Config) *Conn {
	c := &Conn{config: config, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	go c.run(addr)
	return c
}

// Send queues an encoded command, directly behind prefix if that is not nil.
// Neither may change afterwards. After an error nothing was sent.
func (c *Conn) Send(prefix, wire []byte) (*Call, error) { return c.SendMany(prefix, wire, OneReply) }

// SendMany is Send for a wire of several commands, between which no other may come.
func (c *Conn) SendMany(prefix, wire []byte, expect Expect) (*Call, error) {
	call, _ := calls.Get().(*Call)
	call.conn, call.prefix, call.wire, call.prefixDue, call.expect = c, prefix, wire, prefix != nil, expect

	c.mu.Lock()
	err := c.err
	if err == nil && c.outstanding.Load() >= maxOutstanding {
		err = errFull
	}
	if err != nil {
		c.mu.Unlock()
		return nil, err
	}
	c.outstanding.Add(1)
	c.queued = append(c.queued, call)
	first := len(c.queued) == 1
	c.mu.Unlock()

	if first {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	return call, nil
}

// Do sends a command and waits for its result.
func (c *Conn) Do(ctx context.Context, prefix, wire []byte) Result {
	call, err := c.Send(prefix, wire)
	if err != nil {
		return Result{Err: err}
	}
	return call.Wait(ctx)
}

// Close ends the connection and fails its calls with cause. It does not wait.
func (c *Conn) Close(cause error) { c.cancel(cause) }

// Ended is closed once every call has been failed and the socket is closed.
func (c *Conn) Ended() <-chan struct{} { return c.ended }

// Broken reports whether the connection has ended or is about to.
func (c *Conn) Broken() bool { return c.ctx.Err() != nil }

// Activity reports whether calls are waiting, and a count that rises whenever
// the server shows a sign of life.
func (c *Conn) Activity() (waiting bool, progress uint64) {
	return c.outstanding.Load() > 0, c.progress.Load()
}

func (c *Conn) run(addr string) {
	defer close(c.ended)
	unanswered, err := c.serve(addr)
	c.cancel(err)
	err = context.Cause(c.ctx)

	c.mu.Lock()
	c.err = err
	unanswered = append(unanswered, c.sent...)
	unsent := c.queued
	c.queued, c.sent = nil, nil
	c.mu.Unlock()

	c.outstanding.Store(0)
	for _, call := range unanswered {
		call.fail(err, true)
	}
	for _, call := range unsent {
		call.fail(err, false)
	}
}

// serve returns, once the writer has stopped, the calls left in the reader's hands.
func (c *Conn) serve(addr string) ([]*Call, error) {
	raw, err := c.config.Dial(c.ctx, addr)
	if err != nil {
		return nil, err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() {
		<-c.ctx.Done()
		_ = raw.Close()
	})

	socket := meteredSocket{raw, &c.progress}
	in, out := resp.NewReader(socket), bufio.NewWriterSize(socket, writeBuffer)
	if err := c.greet(in, out); err != nil {
		c.cancel(err)
		return nil, err
	}
	helpers.Go(func() { c.cancel(c.write(out)) })
	unanswered, err := c.read(in)
	c.cancel(err)
	if c.config.OnLoss != nil {
		c.config.OnLoss()
	}
	return unanswered, err
}

func (c *Conn) greet(in *resp.Reader, out *bufio.Writer) error {
	if err := flush(out, c.config.Greeting); err != nil {
		return err
	}
	for i := range c.config.Greeting {
		reply, err := in.Read()
		if err != nil {
			return err
		}
		if i <= c.config.AlsoRequired && reply.Kind == resp.Error {
			// A server that lacks HELLO repeats its arguments, the password among them.
			text, _, _ := strings.Cut(reply.String(), ", with args beginning with")
			return Refusal(text)
		}
	}
	return nil
}

func (c *Conn) write(out *bufio.Writer) error {
	var wires [][]byte
	for shared := false; ; {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		// The caller that woke us is the first of those that one read of replies
		// made runnable. Letting the others queue too saves a system call each.
		if shared || c.outstanding.Load() > 1 {
			runtime.Gosched()
		}
		wires = c.dequeue(wires[:0])
		if err := flush(out, wires); err != nil {
			return err
		}
		shared = len(wires) > 1
		clear(wires)
	}
}

// dequeue moves the queued calls to sent and appends their bytes to wires.
func (c *Conn) dequeue(wires [][]byte) [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Broken() {
		return wires
	}
	for _, call := range c.queued {
		if call.withdrawn {
			c.outstanding.Add(-1)
			continue
		}
		if call.prefix != nil {
			wires = append(wires, call.prefix)
		}
		wires = append(wires, call.wire)
		call.wire = nil
		c.sent = append(c.sent, call)
	}
	clear(c.queued)
	c.queued = c.queued[:0]
	return wires
}

func flush(out *bufio.Writer, wires [][]byte) error {
	for _, wire := range wires {
		_, _ = out.Write(wire) // Flush repeats the error
	}
	return out.Flush()
}

func (c *Conn) read(in *resp.Reader) ([]*Call, error) {
	var batch []*Call
	for next := 0; ; {
		reply, err := in.Read()
		if err != nil {
			return batch[next:], err
		}
		if reply.Kind == resp.Push {
			if c.config.OnPush != nil {
				c.config.OnPush(reply)
			}
			continue
		}
		if next == len(batch) {
			clear(batch)
			c.mu.Lock()
			batch, c.sent, next = c.sent, batch[:0], 0
			c.mu.Unlock()
			if len(batch) == 0 {
				return nil, errors.New("the server sent a reply to no command")
			}
		}
		call := batch[next]
		if !call.take(reply) {
			continue
		}
		next++
		c.outstanding.Add(-1)
		call.result.Sent = true
		call.done <- struct{}{}
	}
}

// meteredSocket counts signs of life. A small write is none, since the kernel
// takes it whether or not the peer lives; headway through a huge value is one.
type meteredSocket struct {
	conn     net.Conn
	progress *atomic.Uint64
}

func (s meteredSocket) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	s.progress.Add(1)
	return n, err
}

func (s meteredSocket) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, writeChunk) {
		n, err := s.conn.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
		if n == writeChunk {
			s.progress.Add(1)
		}
	}
	return written, nil
}
