package server

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cache/shoal/node/internal/lease"
	"github.com/shoal-cache/shoal/node/internal/parking"
	"github.com/shoal-cache/shoal/store"
)

// parked is a command of the store's that found nothing, and waits for a key to
// change. It stays the connection's next request, so each time it is woken it goes
// through the gate again, and is redirected if its slot has left.
type parked struct {
	waiter   *parking.Waiter
	deadline time.Time // zero for never
}

// lineOf says what a blocking command competes for. Readers of a stream each want
// their own entries; all other waiters of a group want the same.
func lineOf(spec *store.Command) parking.Line {
	if spec.Group == "stream" {
		return parking.NoLine
	}
	return parking.Line(spec.Group)
}

// park has a request that wrote no reply run again.
func (c *Conn) park(r *request, block *store.Block) {
	r.args = block.Args
	if c.parked == nil {
		// Before it sleeps it tries once more, for a change that came just now.
		c.parked = &parked{waiter: c.server.lot.Park(lineOf(r.cmd.spec), block.Keys)}
		if block.Timeout > 0 {
			c.parked.deadline = time.Now().Add(block.Timeout)
		}
		c.last.Store(r.cmd)
		return
	}
	c.suspend(forCommand, func(ctx context.Context) {
		woken := c.parked.sleep(ctx)
		// From here on nobody can unblock it. A client that has left must take nothing.
		if c.setWaiter(nil); woken && ctx.Err() == nil {
			return
		}
		switch {
		case errors.Is(context.Cause(ctx), errUnblocked):
			c.writeError(errUnblocked)
		case r.cmd.spec.Group == lease.Group:
			lease.WriteBusy(c.Out())
		default:
			c.Out().NullArray()
		}
		r.cmd.counters[c.id%stripes].calls.Add(1)
		c.replied(r.cmd, 0)
		c.finish(r)
	})
}

// sleep reports whether the command was woken.
func (p *parked) sleep(ctx context.Context) bool {
	var timeout <-chan time.Time
	if !p.deadline.IsZero() {
		timeout = time.After(time.Until(p.deadline))
	}
	select {
	case <-p.waiter.Woken():
		return true
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

func (c *Conn) unpark() {
	if c.parked != nil {
		c.server.lot.Leave(c.parked.waiter)
		c.parked = nil
	}
}
