package server

import (
	"errors"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const errHTTP protocol.Error = "ERR This port speaks RESP, not HTTP"

// pass is what a connection knows while it is inside the gate.
type pass struct {
	view    *gate.View // nil while outside
	env     store.Env
	leased  bool // the node is a master, and sure of it
	hasRoom bool // the stream has been asked whether it takes more
}

// replyMode is what CLIENT REPLY has asked for.
type replyMode uint8

const (
	repliesOn replyMode = iota
	repliesOff
	skipNext // the running command is CLIENT REPLY SKIP
	skipThis
)

// work runs the requests that have arrived whole, until the connection must wait,
// and sends their replies.
func (c *Conn) work() {
	ws := c.ws
	c.outbox.begin()
	for c.wait == nil && !c.quitting.Load() && (ws.next < len(ws.batch) || c.parse()) {
		c.runBatch()
		if len(ws.out.Buf) >= flushSize && c.wait == nil {
			c.flush()
			c.outbox.begin()
		}
	}
	c.flush()
	c.rest()
	c.meterInput()
}

func (c *Conn) flush() {
	relief := c.outbox.send(c.ws)
	if relief == nil {
		return
	}
	if c.server.evictIfDue(); c.wait == nil {
		c.waitFor(forOutput, relief)
	}
}

// parse makes the next batch of whole requests, and reports whether there are any.
func (c *Conn) parse() bool {
	ws := c.ws
	if ws.start == len(ws.in) {
		return false
	}
	cfg := c.server.opts.Config.Current()
	c.parser.MaxBulk, c.parser.Guest = int(cfg.ProtoMaxBulkLen), c.user() == nil
	ws.batch, ws.next, ws.args = ws.batch[:0], 0, ws.args[:0]
	previous := c.last.Load()
	for (len(ws.batch) < maxBatch || ws.splitsTransaction()) && ws.start < len(ws.in) {
		spare := ws.args[len(ws.args):]
		args, n, err := c.parser.Next(ws.in[ws.start:], spare)
		if err == nil && n == 0 && int64(max(len(ws.in)-ws.start, c.parser.Need())) > cfg.ClientQueryBufferLimit {
			err = errQueryLimit
		}
		if err != nil && len(ws.batch) == 0 { // otherwise it comes up again, in its turn
			c.fail(err)
		}
		if n == 0 || err != nil {
			break
		}
		if ws.start += n; len(args) == 0 {
			continue
		}
		if len(args) <= cap(spare) {
			ws.args = ws.args[:len(ws.args)+len(args)]
		} else if cap(ws.args) < maxPooledArgs { // so that the next such batch makes no garbage
			ws.args = make([][]byte, 0, min(2*cap(ws.args), maxPooledArgs))
		}
		ws.batch = append(ws.batch, request{args: args, slot: store.NoSlot})
		r := &ws.batch[len(ws.batch)-1]
		if r.cmd, r.refusal = c.server.commands.resolve(args, previous); r.refusal == "" && r.cmd.keyed {
			c.locate(r)
		}
		if previous = r.cmd; r.cmd == nil && (is(args[0], "post") || is(args[0], "host:")) {
			// A web page can make a browser send HTTP here, with commands for a body.
			ws.batch = ws.batch[:0]
			c.fail(errHTTP)
			break
		}
	}
	if len(ws.batch) == 0 {
		c.lastActive.Store(c.server.clock(time.Now()))
		return false
	}
	c.prefetch()
	return true
}

// locate finds the slot of a request's keys.
func (c *Conn) locate(r *request) {
	c.ws.keys = r.cmd.spec.KeyIndexes(c.ws.keys[:0], r.args)
	if len(c.ws.keys) == 0 {
		return
	}
	r.key = r.args[c.ws.keys[0]]
	r.slot = slots.Of(r.key)
	for _, i := range c.ws.keys[1:] {
		if slots.Of(r.args[i]) != r.slot {
			if r.slot = store.ManySlots; c.server.clustered {
				r.refusal = protocol.ErrCrossSlot
			}
			return
		}
	}
}

// prefetch lets the cache misses of a pipeline's keys overlap.
func (c *Conn) prefetch() {
	for i := range c.ws.batch {
		if r := &c.ws.batch[i]; r.slot >= 0 {
			c.session.Prefetch(r.key, r.slot)
		}
	}
	c.session.Warm()
}

// fail answers input that cannot be followed any further, and closes the connection.
func (c *Conn) fail(err error) {
	if errors.Is(err, errQueryLimit) {
		c.server.stats.queryLimitCloses.Add(1)
	}
	c.server.stats.countError([]byte(err.Error()))
	c.writeError(err)
	c.quitting.Store(true)
}

func (c *Conn) writeError(err error) { c.ws.out.Error(errorText(err)) }

func errorText(err error) string {
	if reply, ok := errors.AsType[protocol.Error](err); ok {
		return string(reply)
	}
	return "ERR " + err.Error()
}

// runBatch runs requests until the batch ends, the replies fill a write, or the
// connection must wait.
func (c *Conn) runBatch() {
	ws := c.ws
	c.beginRuns(time.Now())
	for ws.next < len(ws.batch) && len(ws.out.Buf) < flushSize && c.wait == nil && !c.quitting.Load() {
		r := &ws.batch[ws.next]
		if c.join(r); c.dispatch(r) {
			if c.finish(r); c.run.timesEach || r.cmd == nil || !r.cmd.brief {
				c.endRun()
			}
		}
	}
	c.leave()
	c.endRun()
}

// finish moves past the next request, which has been answered.
func (c *Conn) finish(r *request) {
	c.ws.next++
	c.unpark()
	if c.caching && c.txn == nil && (r.cmd == nil || !r.cmd.ofClient) {
		c.caching = false
	}
}

// dispatch runs or refuses one request. It returns false if the request must be
// tried again after a wait.
func (c *Conn) dispatch(r *request) (done bool) {
	if r.refusal == "" {
		r.refusal = c.forbidden(r.cmd, r.args, "toplevel")
	}
	if c.restricted() || r.refusal != "" {
		if done, handled := c.intercept(r); handled {
			return done
		}
	}
	if r.refusal != "" {
		c.reject(r, string(r.refusal))
		return true
	}
	if c.paused(r.cmd) {
		return false
	}
	if !r.cmd.gated {
		if r.cmd.step != nil {
			return r.cmd.step(c, r)
		}
		c.leave()
		c.call(r)
		return true
	}
	if !c.admitted(r) {
		if refusal, admitted := c.reroute(r); !admitted {
			if refusal != "" {
				c.reject(r, refusal)
			}
			return refusal != ""
		}
	}
	c.heldSince = time.Time{}
	if r.cmd.mayWrite {
		if refusal, hasRoom := c.streamHasRoom(r.slot); !hasRoom {
			if refusal != "" {
				c.reject(r, refusal)
			}
			return refusal != ""
		}
	}
	return c.execute(r)
}

// admitted enters the gate, and reports whether its View allows the request.
func (c *Conn) admitted(r *request) bool {
	if c.pass.view == nil {
		c.enter()
	}
	view := c.pass.view
	switch {
	case r.slot >= 0 && !view.Slots.Has(r.slot):
		return false
	case c.pass.leased:
		return true
	case r.slot == store.NoSlot && !r.cmd.usesData:
		return true
	}
	return view.Role == gate.Replica && !r.cmd.mayWrite && (r.slot == store.NoSlot || c.readOnly.Load() || r.cmd.spec.Flags&store.PubSub != 0)
}

func (c *Conn) enter() {
	view := c.server.opts.Gate.Enter()
	now := c.run.now()
	c.pass = pass{view: view, env: store.Env{Now: now.UnixMilli(), Slots: c.server.reach(view), Replica: true}}
	if view.Role == gate.Master && view.Stream.Leased(now) {
		c.pass.leased, c.pass.env.Replica, c.pass.env.Journal = true, false, view.Stream
	}
}

// reach returns the slots to which the store must keep, or nil outside a cluster.
func (s *Server) reach(view *gate.View) *slots.Set {
	if s.clustered {
		return &view.Slots
	}
	return nil
}

func (c *Conn) leave() {
	if c.pass.view != nil {
		c.pass.view = nil
		c.server.opts.Gate.Leave()
	}
}

// reroute handles a request that was not admitted. If it is neither admitted after
// all nor refused, the connection has been suspended.
func (c *Conn) reroute(r *request) (refusal string, admitted bool) {
	c.leave()
	if c.server.opts.Router == nil {
		return errNotApplied, false
	}
	// A change just before this would be missed, so look once more.
	changed := c.server.opts.Router.Changed()
	if c.admitted(r) {
		return "", true
	}
	c.leave()
	if refusal = c.hold(r, changed); refusal != "" {
		c.redirected(r)
	}
	return refusal, false
}

// streamHasRoom reports whether a write may run now. If it is not refused either, the connection has been suspended.
func (c *Conn) streamHasRoom(slot int) (refusal string, hasRoom bool) {
	if c.pass.leased && !c.pass.hasRoom {
		if room := c.pass.view.Stream.Room(); room != nil {
			if c.pass.view.Stream.SaveError() != nil {
				return errCannotSave, false
			}
			c.waitFor(forRoom, room)
			return "", false
		}
		c.pass.hasRoom = true
	}
	return "", c.keepsPace(slot)
}

// keepsPace suspends a writer while a copy of its slot is behind. A command
// waits only once, so that a busy client cannot keep another waiting.
func (c *Conn) keepsPace(slot int) bool {
	if c.paced {
		c.paced = false
		return true
	}
	if lifted := c.server.opts.Store.Pace(slot); lifted != nil {
		c.paced = true
		c.waitFor(forRoom, lifted)
	}
	return !c.paced
}

// execute runs one of the store's commands, and returns false if it has blocked.
func (c *Conn) execute(r *request) (done bool) {
	start := len(c.ws.out.Buf)
	c.pass.env.Woken = c.parked != nil
	result := c.exec(r)
	if result.Block != nil {
		c.park(r, result.Block)
		return false
	}
	c.run.calls++
	c.replied(r.cmd, start)
	c.holdReply(start, r.slot, result)
	return true
}

// exec hands a request to the store, and measures it if it is in the sample.
func (c *Conn) exec(r *request) store.Result {
	c.announce(r)
	out, weight := &c.ws.out, c.sampleWeight()
	if weight == 0 && !c.server.meters.profiler.Active() {
		return c.session.Exec(r.cmd.spec, r.args, r.slot, c.pass.env, out)
	}
	start, began := len(out.Buf), time.Now()
	result := c.session.Exec(r.cmd.spec, r.args, r.slot, c.pass.env, out)
	if result.Block == nil {
		c.measure(r, weight, time.Since(began), len(out.Buf)-start, result.Wrote)
	}
	return result
}

// holdReply keeps the reply that begins at start until what it depends on is committed.
func (c *Conn) holdReply(start, slot int, result store.Result) {
	if result.Seq == 0 || !c.pass.leased {
		return
	}
	stream, kind, end := c.pass.view.Stream, holdRead, len(c.ws.out.Buf)
	if result.Wrote {
		c.lastStream, c.lastSeq, kind = stream, result.Seq, holdWrite
	}
	if end > start && (result.Wrote || stream.Fate(result.Seq) != replication.Committed) {
		c.ws.holds = append(c.ws.holds, hold{start, end, stream, result.Seq, int32(slot), kind})
	}
}

// call runs one of the node's commands.
func (c *Conn) call(r *request) {
	start := len(c.ws.out.Buf)
	c.run.calls++
	c.announce(r)
	if err := r.cmd.run(c, r.args); err != nil {
		c.ws.out.Buf = c.ws.out.Buf[:start]
		c.writeError(err)
	}
	if c.wait == nil {
		c.replied(r.cmd, start)
	}
}

// reject answers a request without running it.
func (c *Conn) reject(r *request, refusal string) {
	start := len(c.ws.out.Buf)
	c.ws.out.Error(refusal)
	if r.cmd != nil {
		r.cmd.counters[c.id%stripes].rejected.Add(1)
	}
	c.replied(nil, start)
}

// replied counts the reply that begins at start if it is an error, and drops it if
// the client wants none. ran is the command that made it, if one did.
func (c *Conn) replied(ran *command, start int) {
	out := &c.ws.out
	if len(out.Buf) > start && out.Buf[start] == '-' {
		c.server.stats.countError(out.Buf[start+1:])
		if ran != nil {
			ran.counters[c.id%stripes].failed.Add(1)
		}
	}
	if c.replies == repliesOn {
		return
	}
	out.Buf = out.Buf[:start]
	switch c.replies {
	case skipNext:
		c.replies = skipThis
	case skipThis:
		c.replies = repliesOn
	}
}
