package conn

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
)

const (
	// maxUnsent is how much may wait in an outbox before its connection runs no
	// more commands.
	maxUnsent = 1 << 20
	// stallLimit is how long a closing connection waits for a client that reads nothing.
	stallLimit = 10 * time.Second
	// drainStep is how much a client must read to show that it is reading.
	drainStep = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new(reply.Buffer) }}

func recycle(b *reply.Buffer) {
	if cap(b.Buf) <= maxPooledBytes && cap(b.Holds) <= maxPooledArgs {
		b.Buf, b.Holds = b.Buf[:0], b.Holds[:0]
		buffers.Put(b)
	}
}

// outbox sends a connection's replies and pushes in order, each once the record it
// depends on is no longer pending. Whoever makes bytes ready tries to write them, without
// blocking; only a full socket costs a goroutine.
type outbox struct {
	conn *Conn

	mu         sync.Mutex
	queue      *reply.Buffer // not yet sent; nil when empty
	draining   int           // bytes that the drain goroutine is writing; they precede queue
	drainedAt  time.Time     // when that goroutine began, or last finished a step
	lent       []byte        // a large buffer in which queue or draining lie; a spare once they are sent
	gauge      gauge
	notified   bool          // a stream will call Settled
	running    bool          // the connection has replies that it has not handed over
	deferred   *reply.Buffer // pushes that must follow those replies
	pushed     int           // bytes of pushes since the outbox was last empty
	progress   chan struct{} // closed when the size falls to wanted
	wanted     int
	withinSoft time.Time // when enforceLimits last found the size within the soft limit
	closing    bool
	closed     bool // nothing more will be written
}

// begin warns that replies are being made. A push about a key must not overtake
// the reply that read it, or the client would keep the old value for good.
func (o *outbox) begin() {
	o.mu.Lock()
	o.running = true
	o.mu.Unlock()
}

// send takes the replies in out. If too much is now unsent, it returns a channel
// that is closed when the connection may go on.
func (o *outbox) send(out *reply.Buffer) (relief <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running = false
	buf, whole := out.Buf, out.Buf
	if len(out.Holds) > 0 && out.Holds[0].Start > 0 {
		// The replies before a held one wait with it, or the pipeline would cost two writes.
		first := out.Holds[0]
		out.Holds = slices.Insert(out.Holds, 0, reply.Hold{Stream: first.Stream, Seq: first.Seq, Kind: reply.Push})
	}
	if o.queue == nil && o.draining == 0 && len(out.Holds) == 0 {
		buf = buf[o.write(buf):]
	}
	switch {
	case len(buf) == 0:
	case o.queue == nil && len(buf) > maxPooledBytes:
		o.queue, out.Holds = &reply.Buffer{Writer: protocol.Writer{Buf: buf}, Holds: out.Holds}, nil
		if cap(whole) <= largestSpare { // a larger one must be freed once it is sent, whatever follows it
			o.lent = whole
		}
		whole = nil
	default:
		o.enqueue(&o.queue, buf, out.Holds)
	}
	if out.Buf, out.Holds = out.Buf[:0], out.Holds[:0]; cap(out.Buf) > maxPooledBytes {
		spares.put(whole)
		out.Buf = nil
	}
	if o.deferred != nil {
		o.enqueue(&o.queue, nil, nil)
		o.takeDeferred(o.queue)
	}
	o.advance()
	most := maxUnsent
	if o.conn.parser.Guest {
		most = caller.GuestBuffer
	}
	if o.size() > most {
		return o.whenSize(most / 2)
	}
	return nil
}

func (o *outbox) limits() *config.OutputLimits {
	return &o.conn.set.opts.Config.Current().OutputLimits
}

func exceeds(size int, limit int64) bool { return limit > 0 && int64(size) > limit }

// enforceLimits disconnects a client that has left more unread than its class may.
func (o *outbox) enforceLimits(now time.Time) {
	limit := o.limits().Normal
	if o.conn.caller.Subscriptions.Active() {
		limit = o.limits().PubSub
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !exceeds(o.size(), limit.Soft) || o.withinSoft.IsZero() {
		o.withinSoft = now
	}
	socketIsFull := !o.closed && o.draining > 0 // replies that only wait for a commit are not the client's fault
	overLimit := exceeds(o.size(), limit.Hard) || now.Sub(o.withinSoft) > limit.SoftFor
	if socketIsFull && overLimit {
		o.overflow()
	}
}

func (o *outbox) overflow() {
	o.conn.set.opts.Stats.OutputLimitCloses.Add(1)
	o.abandon()
}

func (o *outbox) enqueue(to **reply.Buffer, buf []byte, holds []reply.Hold) {
	if *to == nil {
		*to = buffers.Get().(*reply.Buffer)
	}
	(*to).Add(buf, holds)
}

// push sends a message that answers no request, once record seq is no longer pending. It may
// be called from any goroutine, and never blocks.
func (o *outbox) push(message []byte, stream gate.Stream, seq uint64) {
	var holds []reply.Hold
	if stream != nil && seq != 0 {
		holds = []reply.Hold{{End: len(message), Stream: stream, Seq: seq, Kind: reply.Push}}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pushed = min(o.pushed, o.size()+o.deferred.Size()) + len(message)
	switch {
	case o.closing || o.closed:
	case exceeds(o.pushed, o.limits().PubSub.Hard):
		o.overflow()
	case o.running:
		o.enqueue(&o.deferred, message, holds)
	default:
		first := o.size() == 0
		o.enqueue(&o.queue, message, holds)
		if first {
			// The caller may hold a slot's lock, and more pushes may follow.
			o.conn.set.flusher.add(o)
		}
	}
	o.meter()
}

func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.advance()
}

// Settled releases the replies whose records are no longer pending.
func (o *outbox) Settled() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.notified = false
	o.advance()
}

// advance sends whatever is ready.
func (o *outbox) advance() {
	if o.closed {
		o.queue = nil
	}
	if q := o.queue; q != nil {
		for !o.notified && len(q.Holds) > 0 {
			if q.Release(gate.Stream.Fate, o.conn.set.opts.Dispatcher); len(q.Holds) > 0 {
				o.notified = q.Holds[0].Stream.Notify(q.Holds[0].Seq, o)
			}
		}
		if o.draining == 0 {
			o.transmit()
		}
	}
	if o.lent != nil && o.queue == nil && o.draining == 0 {
		spares.put(o.lent)
		o.lent = nil
	}
	o.meter()
	if o.progress != nil && (o.closed || o.size() <= o.wanted) {
		close(o.progress)
		o.progress = nil
	}
}

// transmit writes the bytes before the first hold, and leaves to a goroutine those
// that the socket will not take.
func (o *outbox) transmit() {
	q := o.queue
	ready := q.Ready()
	if ready == 0 {
		return
	}
	written := o.write(q.Buf[:ready])
	switch {
	case written < ready:
		unsent := q.Detach()[written:]
		if len(q.Buf) == 0 {
			o.queue = nil
		}
		o.draining, o.drainedAt = len(unsent), time.Now()
		go o.drain(unsent)
	case ready < len(q.Buf):
		q.Drop()
	case o.lent != nil: // q may lie in it, and must not be pooled besides
		o.queue = nil
	default:
		recycle(q)
		o.queue = nil
	}
}

// takeDeferred moves the deferred pushes to the end of the replies that they wait for.
func (o *outbox) takeDeferred(replies *reply.Buffer) {
	replies.Add(o.deferred.Buf, o.deferred.Holds)
	recycle(o.deferred)
	o.deferred = nil
}

// write sends as much of buf as the socket takes at once. An error is left for
// drain to meet again.
func (o *outbox) write(buf []byte) int {
	if len(buf) == 0 || o.closed {
		return 0
	}
	n := o.conn.direct.write(buf)
	o.conn.traffic.Out.Add(int64(n))
	return n
}

// drain writes buf, however long the client takes to read it.
func (o *outbox) drain(buf []byte) {
	socket := o.conn.socket
	for {
		n, err := o.conn.writeAll(buf[:min(len(buf), drainStep)])
		o.conn.traffic.Out.Add(int64(n))
		buf = buf[n:]
		o.mu.Lock()
		o.drainedAt = time.Now()
		if n > 0 && !o.closed && o.closing {
			socket.SetWriteDeadline(o.drainedAt.Add(stallLimit))
			if errors.Is(err, os.ErrDeadlineExceeded) {
				err = nil
			}
		}
		if err == nil && len(buf) > 0 {
			o.mu.Unlock()
			continue
		}
		if o.draining = 0; err != nil {
			o.abandon()
		}
		o.advance()
		o.mu.Unlock()
		return
	}
}

func (o *outbox) size() int { return o.draining + o.queue.Size() }

func (o *outbox) unsent() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size()
}

func (o *outbox) whenSize(wanted int) <-chan struct{} {
	if o.progress == nil {
		o.progress = make(chan struct{})
	}
	progress := o.progress
	o.wanted = wanted
	o.advance()
	return progress
}

// abandon drops what is unsent, and closes the connection.
func (o *outbox) abandon() {
	o.closed = true
	o.conn.socket.SetWriteDeadline(time.Unix(1, 0))
	o.conn.caller.Quit()
	o.advance()
}

// giveUp answers the held replies as if their fate were unknown, sends what the
// socket takes at once, and drops the rest.
func (o *outbox) giveUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue != nil {
		o.queue.Release(func(stream gate.Stream, seq uint64) replication.Fate {
			if fate := stream.Fate(seq); fate != replication.Pending {
				return fate
			}
			return replication.Unknown
		}, o.conn.set.opts.Dispatcher)
		o.advance()
	}
	o.abandon()
}

// close waits until everything is sent or cannot be, and then lets go of the socket.
func (o *outbox) close() {
	o.mu.Lock()
	o.closing = true
	if !o.closed && o.size() > 0 {
		o.conn.socket.SetWriteDeadline(time.Now().Add(stallLimit))
	}
	sent := o.whenSize(0)
	o.mu.Unlock()
	<-sent
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}
