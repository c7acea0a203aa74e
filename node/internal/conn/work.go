package conn

import (
	"errors"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
)

const errQueryLimit protocol.Error = "ERR Protocol error: input exceeds client-query-buffer-limit"

// work runs the requests that have arrived whole, until the connection must wait,
// and sends their replies.
func (c *Conn) work() {
	out := &c.ws.out
	c.outbox.begin()
	for c.wait == nil && !c.caller.Quitting() && (c.session.Pending() || c.parse()) {
		now := time.Now()
		c.touch(now)
		c.wait = c.session.Run(now, out)
		if len(out.Buf) >= reply.FlushSize && c.wait == nil {
			c.flush()
			c.outbox.begin()
		}
	}
	c.flush()
	c.rest()
	c.meterInput()
}

func (c *Conn) flush() {
	relief := c.outbox.send(&c.ws.out)
	if relief == nil {
		return
	}
	c.set.evictIfDue()
	if c.wait == nil {
		c.wait = dispatch.Until(dispatch.ForOutput, relief)
	}
}

// parse queues the next batch of whole requests, and reports whether there are any.
func (c *Conn) parse() bool {
	ws := c.ws
	if ws.start == len(ws.in) {
		return false
	}
	cfg := c.set.opts.Config.Current()
	c.parser.MaxBulk, c.parser.Guest = int(cfg.ProtoMaxBulkLen), c.session.Guest()
	ws.args = ws.args[:0]
	// An error behind whole requests comes up again, in its turn.
	if err := c.queueRequests(cfg.ClientQueryBufferLimit); err != nil && !c.session.Pending() {
		c.fail(err)
	}
	if !c.session.Pending() {
		c.touch(time.Now())
	}
	return c.session.Pending()
}

func (c *Conn) queueRequests(sizeLimit int64) error {
	for ws := c.ws; ws.start < len(ws.in) && !c.session.Full(); {
		args, n, err := ws.next(&c.parser)
		switch {
		case err != nil:
			return err
		case n == 0 && int64(max(len(ws.in)-ws.start, c.parser.Need())) > sizeLimit:
			return errQueryLimit
		case n == 0:
			return nil
		case len(args) > 0:
			if err := c.session.Queue(args); err != nil {
				return err
			}
		}
	}
	return nil
}

// fail answers input that cannot be followed any further, and closes the connection.
func (c *Conn) fail(err error) {
	counters := c.set.opts.Stats
	if errors.Is(err, errQueryLimit) {
		counters.QueryLimitCloses.Add(1)
	}
	counters.CountError([]byte(err.Error()))
	c.ws.out.Error(command.ErrorText(err))
	c.caller.Quit()
}
