package conn

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/dispatch"
)

const (
	// gaugeStep is how much a connection's input or output grows before it tells the
	// evictor. Below it, connections share no counter.
	gaugeStep = 64 << 10
	// stalledAfter is how long a client may leave its input unfinished, or its replies unread.
	stalledAfter = 5 * time.Second
)

// holding is the memory that one connection takes for its client, in bytes.
type holding struct {
	conn  *Conn
	total int64
	// stuck is the part that is going nowhere: the buffers of a client that has
	// stalled, or else the messages that pile up behind a full socket.
	stuck int64
	// leaving is the part that is being written to a client that has not stalled.
	leaving int64
}

// holding may be called from any goroutine. A connection that has been abandoned holds nothing.
func (c *Conn) holding(now time.Time) holding {
	h, input := holding{conn: c, total: c.caller.SubscriptionBytes()}, c.inputHeld.Load()
	silent := input > 0 && c.idle(now) > stalledAfter && !c.waitsForNode()

	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return holding{conn: c}
	}
	output := o.held()
	h.total += input + output
	switch {
	case o.draining > 0 && now.Sub(o.drainedAt) > stalledAfter:
		h.stuck = input + output
	case o.draining > 0:
		h.leaving = int64(o.draining)
		h.stuck = min(int64(o.pushed), output-h.leaving)
	case silent && !o.running:
		h.stuck = input
	}
	return h
}

// waitsForNode reports whether the connection is in a wait that its client did not ask for.
func (c *Conn) waitsForNode() bool {
	kind, waits := c.waitsFor()
	return waits && kind != dispatch.ForCommand
}

// meterInput works out what the connection holds besides output and subscriptions.
func (c *Conn) meterInput() {
	size := int64(c.backlog.size) + c.session.Held()
	if ws := c.ws; ws != nil {
		size += int64(len(ws.in) - ws.freed)
	}
	if size != c.inputHeld.Load() {
		c.publishInput(size)
	}
}

// publishInput may disconnect clients, this one too, so it must be called with no lock held.
func (c *Conn) publishInput(size int64) {
	c.inputHeld.Store(size)
	if growth := c.inputGauge.growth(size); growth > 0 {
		c.set.evictor.charge(growth)
		c.set.evictIfDue()
	}
}

func (o *outbox) held() int64 { return int64(o.size() + o.deferred.Size()) }

func (o *outbox) meter() {
	if growth := o.gauge.growth(o.held()); growth > 0 {
		o.conn.set.evictor.charge(growth)
	}
}

// gauge follows a size, and reports its rises in steps of at least gaugeStep.
type gauge struct{ reported int64 }

func (g *gauge) growth(size int64) int64 {
	rise := size - g.reported
	if 0 <= rise && rise < gaugeStep {
		return 0
	}
	g.reported = size
	return max(rise, 0)
}
