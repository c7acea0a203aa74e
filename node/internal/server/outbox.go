package server

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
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

const (
	errUnknownFate = "TIMEOUT The write was not confirmed, and may or may not have been applied"
	errCannotSave  = "MISCONF Errors writing to the disk, so writes are refused; the log says why"
	errNotApplied  = "TRYAGAIN The command was not applied"
)

// hold keeps the bytes from start on from being sent until a record is settled.
type hold struct {
	start, end int // the reply that depends on the record
	stream     gate.Stream
	seq        uint64
	slot       int32
	kind       holdKind
}

var holdSize = int(reflect.TypeFor[hold]().Size())

type holdKind uint8

const (
	holdRead holdKind = iota
	holdWrite
	holdPush // sent whatever the record's fate
)

// parcel is a run of replies and pushes, with the holds on it in order.
type parcel struct {
	buf   []byte
	holds []hold
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func (p *parcel) add(buf []byte, holds []hold) {
	for _, h := range holds {
		h.start, h.end = h.start+len(p.buf), h.end+len(p.buf)
		p.holds = append(p.holds, h)
	}
	p.buf = protocol.Append(p.buf, buf)
}

// cut removes the first n bytes, which no hold may cover.
func (p *parcel) cut(n int) {
	p.buf = append(p.buf[:0], p.buf[n:]...)
	for i := range p.holds {
		p.holds[i].start -= n
		p.holds[i].end -= n
	}
}

func (p *parcel) weight() int {
	if p == nil {
		return 0
	}
	return len(p.buf) + len(p.holds)*holdSize
}

func (p *parcel) release() {
	if cap(p.buf) <= maxPooledBytes && cap(p.holds) <= maxPooledArgs {
		p.buf, p.holds = p.buf[:0], p.holds[:0]
		parcels.Put(p)
	}
}

// outbox sends a connection's replies and pushes in order, each once the record it
// depends on is settled. Whoever makes bytes ready tries to write them, without
// blocking; only a full socket costs a goroutine.
type outbox struct {
	conn *Conn
	fd   uintptr // valid until closed, if conn.raw is set

	mu         sync.Mutex
	queue      *parcel   // not yet sent; nil when empty
	draining   int       // bytes that the drain goroutine is writing; they precede queue
	drainedAt  time.Time // when that goroutine began, or last finished a step
	gauge      gauge
	notified   bool          // a stream will call Settled
	running    bool          // the connection has replies that it has not handed over
	deferred   *parcel       // pushes that must follow those replies
	pushed     int           // bytes of pushes since the outbox was last empty
	progress   chan struct{} // closed when the weight falls to wanted
	wanted     int
	withinSoft time.Time // when police last found the weight within the soft limit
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

// send takes the replies in ws. If too much is now unsent, it returns a channel
// that is closed when the connection may go on.
func (o *outbox) send(ws *workspace) (relief <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running = false
	buf := ws.out.Buf
	if len(ws.holds) > 0 && ws.holds[0].start > 0 {
		// The replies before a held one wait with it, or the pipeline would cost two writes.
		first := ws.holds[0]
		ws.holds = slices.Insert(ws.holds, 0, hold{stream: first.stream, seq: first.seq, kind: holdPush})
	}
	if o.queue == nil && o.draining == 0 && len(ws.holds) == 0 {
		buf = buf[o.write(buf):]
	}
	switch {
	case len(buf) == 0:
	case o.queue == nil && len(buf) > maxPooledBytes:
		o.queue, ws.holds = &parcel{buf, ws.holds}, nil
	default:
		o.enqueue(&o.queue, buf, ws.holds)
	}
	if ws.out.Buf, ws.holds = ws.out.Buf[:0], ws.holds[:0]; cap(ws.out.Buf) > maxPooledBytes {
		ws.out.Buf = nil
	}
	if o.deferred != nil {
		o.enqueue(&o.queue, o.deferred.buf, o.deferred.holds)
		o.deferred.release()
		o.deferred = nil
	}
	o.advance()
	most := maxUnsent
	if o.conn.parser.Guest {
		most = guestBuffer
	}
	if o.weight() > most {
		return o.whenWeight(most / 2)
	}
	return nil
}

func (o *outbox) limits() *config.OutputLimits {
	return &o.conn.server.opts.Config.Current().OutputLimits
}

func exceeds(size int, limit int64) bool { return limit > 0 && int64(size) > limit }

// police disconnects a client that has left more unread than its class may.
func (o *outbox) police(now time.Time) {
	limit := o.limits().Normal
	if o.conn.subs.Active() {
		limit = o.limits().PubSub
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !exceeds(o.weight(), limit.Soft) || o.withinSoft.IsZero() {
		o.withinSoft = now
	}
	if !o.closed && o.draining > 0 && (exceeds(o.weight(), limit.Hard) || now.Sub(o.withinSoft) > limit.SoftFor) {
		o.overflow()
	}
}

func (o *outbox) overflow() {
	o.conn.server.stats.outputLimitCloses.Add(1)
	o.abandon()
}

func (o *outbox) enqueue(to **parcel, buf []byte, holds []hold) {
	if *to == nil {
		*to = parcels.Get().(*parcel)
	}
	(*to).add(buf, holds)
}

// push sends a message that answers no request, once record seq is settled. It may
// be called from any goroutine, and never blocks.
func (o *outbox) push(message []byte, stream gate.Stream, seq uint64) {
	var holds []hold
	if stream != nil && seq != 0 {
		holds = []hold{{end: len(message), stream: stream, seq: seq, kind: holdPush}}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pushed = min(o.pushed, o.weight()+o.deferred.weight()) + len(message)
	switch {
	case o.closing || o.closed:
	case exceeds(o.pushed, o.limits().PubSub.Hard):
		o.overflow()
	case o.running:
		o.enqueue(&o.deferred, message, holds)
	default:
		first := o.weight() == 0
		o.enqueue(&o.queue, message, holds)
		if first {
			// The caller may hold a slot's lock, and more pushes may follow.
			go o.flush()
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
		for !o.notified && len(q.holds) > 0 {
			if o.settle(gate.Stream.Fate); len(q.holds) > 0 {
				o.notified = q.holds[0].stream.Notify(q.holds[0].seq, o)
			}
		}
		if o.draining == 0 {
			o.transmit()
		}
	}
	o.meter()
	if o.progress != nil && (o.closed || o.weight() <= o.wanted) {
		close(o.progress)
		o.progress = nil
	}
}

// settle lifts the holds up to the first that is pending, and replaces each reply
// whose record did not commit.
func (o *outbox) settle(fateOf func(gate.Stream, uint64) replication.Fate) {
	q := o.queue
	var rewritten protocol.Writer // stands for q.buf[:copied]
	copied, lifted := 0, 0
	for _, h := range q.holds {
		fate := fateOf(h.stream, h.seq)
		if fate == replication.Pending {
			break
		}
		lifted++
		if fate != replication.Committed && h.kind != holdPush {
			rewritten.Buf = append(rewritten.Buf, q.buf[copied:h.start]...)
			text := o.verdict(h, fate)
			o.conn.server.stats.countError([]byte(text))
			rewritten.Error(text)
			copied = h.end
		}
	}
	q.holds = append(q.holds[:0], q.holds[lifted:]...)
	if copied > 0 {
		for i := range q.holds {
			q.holds[i].start += len(rewritten.Buf) - copied
			q.holds[i].end += len(rewritten.Buf) - copied
		}
		rewritten.Buf = append(rewritten.Buf, q.buf[copied:]...)
		q.buf = rewritten.Buf
	}
}

// verdict returns the error that replaces a reply whose record did not commit.
func (o *outbox) verdict(h hold, fate replication.Fate) string {
	if h.kind == holdWrite && fate == replication.Unknown {
		return errUnknownFate
	}
	if router := o.conn.server.opts.Router; router != nil {
		if refusal := router.Refuse(max(int(h.slot), -1), false); refusal != "" {
			return refusal
		}
	}
	return errNotApplied
}

// transmit writes the bytes before the first hold, and leaves to a goroutine those
// that the socket will not take.
func (o *outbox) transmit() {
	q := o.queue
	ready := len(q.buf)
	if len(q.holds) > 0 {
		ready = q.holds[0].start
	}
	if ready == 0 {
		return
	}
	written := o.write(q.buf[:ready])
	switch {
	case written < ready:
		unsent := q.buf[written:ready]
		q.buf = q.buf[ready:len(q.buf):len(q.buf)]
		for i := range q.holds {
			q.holds[i].start -= ready
			q.holds[i].end -= ready
		}
		if len(q.buf) == 0 {
			o.queue = nil
		}
		o.draining, o.drainedAt = len(unsent), time.Now()
		go o.drain(unsent)
	case ready < len(q.buf):
		q.cut(ready)
	default:
		q.release()
		o.queue = nil
	}
}

// write sends as much of buf as the socket takes at once. An error is left for
// drain to meet again.
func (o *outbox) write(buf []byte) int {
	if len(buf) == 0 || o.closed || o.conn.raw == nil {
		return 0
	}
	n, _ := writeNow(o.fd, buf)
	o.conn.stripe().bytesOut.Add(int64(n))
	return n
}

// drain writes buf, however long the client takes to read it.
func (o *outbox) drain(buf []byte) {
	socket := o.conn.socket
	for {
		n, err := socket.Write(buf[:min(len(buf), drainStep)])
		o.conn.stripe().bytesOut.Add(int64(n))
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

func (o *outbox) weight() int { return o.draining + o.queue.weight() }

func (o *outbox) unsent() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.weight()
}

func (o *outbox) whenWeight(wanted int) <-chan struct{} {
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
	o.conn.quit()
	o.advance()
}

// giveUp answers the held replies as if their fate were unknown, sends what the
// socket takes at once, and drops the rest.
func (o *outbox) giveUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue != nil {
		o.settle(func(stream gate.Stream, seq uint64) replication.Fate {
			if fate := stream.Fate(seq); fate != replication.Pending {
				return fate
			}
			return replication.Unknown
		})
		o.advance()
	}
	o.abandon()
}

// close waits until everything is sent or cannot be, and then lets go of the socket.
func (o *outbox) close() {
	o.mu.Lock()
	o.closing = true
	if !o.closed {
		o.conn.socket.SetWriteDeadline(time.Now().Add(stallLimit))
	}
	sent := o.whenWeight(0)
	o.mu.Unlock()
	<-sent
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}
