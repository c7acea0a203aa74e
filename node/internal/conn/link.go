package conn

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
)

// link is a Conn as its Caller sees it. It implements caller.Link.
type link struct{ conn *Conn }

func (l link) RemoteAddr() net.Addr     { return l.conn.socket.RemoteAddr() }
func (l link) LocalAddr() net.Addr      { return l.conn.socket.LocalAddr() }
func (l link) Unblock(cause error) bool { return l.conn.endWait(cause) }
func (l link) Spend(part []byte)        { l.conn.ws.spend(part) }
func (l link) HungUp() bool             { return l.conn.inputErr != nil }

func (l link) Push(message []byte, stream gate.Stream, seq uint64) {
	l.conn.outbox.push(message, stream, seq)
}

func (l link) Send(ctx context.Context, part []byte) error {
	for chunk := range slices.Chunk(part, drainStep) { // which the outbox copies
		if relief := l.conn.outbox.send(&reply.Buffer{Writer: protocol.Writer{Buf: chunk}}); relief != nil {
			select {
			case <-relief:
			case <-ctx.Done():
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l link) Interrupt() {
	l.conn.endWait(errGone)
	l.conn.poke()
}

func (l link) State(now time.Time) caller.LinkState {
	c := l.conn
	return caller.LinkState{
		Descriptor: c.direct.fd, Idle: c.idle(now), Blocked: c.blocked(), Unsent: int64(c.outbox.unsent()), Memory: c.holding(now).total,
	}
}

func (l link) TakePushes(out *reply.Buffer) {
	o := &l.conn.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deferred != nil {
		o.takeDeferred(out)
	}
}
