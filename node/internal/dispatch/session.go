package dispatch

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/giveway"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Session runs one caller's requests in order. One goroutine at a time uses it: it calls Queue
// until the Session is Full, then Run until nothing is Pending, and carries out each Wait.
type Session struct {
	d      *Dispatcher
	caller *caller.Caller

	batch *batch        // nil while idle
	out   *reply.Buffer // that of the latest Run; nil while idle
	wait  *Wait         // ends the Run

	pass      pass
	series    series
	heldSince time.Time     // when the next request was first held
	leaseWait time.Duration // how long it has waited for a lapsed lease since
	paced     bool          // the next write has waited for a copy of its slot
	parked    *parked       // the next request, if it has blocked
	line      giveway.Line
	replies   replyMode
	forwarded *forwarded // set if the requests come from an entry node

	txn       *transaction // set between MULTI and EXEC
	watched   watch.Set
	watcher   *store.Command              // runs WATCH in the store; nil until the first
	nested    int                         // above 0 while EXEC or a script runs one of the node's commands
	postponed func(context.Context) error // what that command gave to Block
}

// NewSession returns the Session of a new caller. It must be closed.
func (d *Dispatcher) NewSession(id int64, link caller.Link) *Session {
	return d.newSession(id, link, d.opts.Hub)
}

func (d *Dispatcher) newSession(id int64, link caller.Link, hub *pubsub.Hub) *Session {
	c := caller.New(id, link, d.opts.Store.NewSession(), hub)
	s := &Session{d: d, caller: c}
	c.Store.Host, c.Store.OnCall = host{s}, s.vetCall
	d.opts.Auth.User(c) // a caller that needs no password now stays logged in
	return s
}

// Caller implements command.Call.
func (s *Session) Caller() *caller.Caller { return s.caller }

// Out implements command.Call.
func (s *Session) Out() *protocol.Writer { return &s.out.Writer }

// Nested implements command.Call.
func (s *Session) Nested() bool { return s.nested > 0 }

// TakePushes implements command.Call.
func (s *Session) TakePushes() {
	if s.out != nil && s.nested == 0 {
		s.caller.TakePushes(s.out)
	}
}

// Guest reports whether the caller has yet to log in.
func (s *Session) Guest() bool { return s.forwarded == nil && s.d.opts.Auth.User(s.caller) == nil }

// Held returns the memory in its transaction, its watches and the requests that have yet to run, without their input.
func (s *Session) Held() int64 {
	size := s.watched.Size()
	if s.txn != nil {
		size += s.txn.size
	}
	if b := s.batch; b != nil {
		for _, r := range b.requests[b.next:] {
			size += int64(len(r.args) * argSize)
		}
	}
	return size
}

// Rest lets go of all buffers. Nothing may be Pending.
func (s *Session) Rest() {
	if s.batch != nil {
		s.batch.release()
	}
	s.batch, s.out, s.heldSince, s.leaseWait = nil, nil, time.Time{}, 0
}

// Close drops the requests that are left, and all that the node keeps for the caller.
func (s *Session) Close() {
	s.Rest()
	s.unpark()
	s.d.opts.Commands.Forget(s)
	s.caller.Store.Close()
	if s.forwarded != nil {
		s.caller.Push([]byte(forward.Farewell), nil, 0)
	}
}

// Run runs requests and writes their replies to out, until none is Pending, out has reply.FlushSize
// bytes, or the next must wait. Then it returns a Wait, and out must last until that is over.
func (s *Session) Run(now time.Time, out *reply.Buffer) *Wait {
	b := s.batch
	s.out, out.Resp3 = out, s.caller.Resp3.Load()
	if b.next == 0 {
		s.prefetch()
	}
	s.beginSeries(now)
	for s.Pending() && len(out.Buf) < reply.FlushSize && s.wait == nil && !s.caller.Quitting() {
		r := &b.requests[b.next]
		if r.order != "" {
			if s.obey(r) {
				b.next++
			}
			continue
		}
		s.join(r)
		if !s.dispatch(r) {
			continue
		}
		s.finish(r)
		if s.series.timesEach || r.cmd == nil || !r.cmd.Brief {
			s.endSeries()
		}
	}
	s.leave()
	s.endSeries()
	if !s.Pending() {
		b.empty()
	}
	wait := s.wait
	s.wait = nil
	return wait
}

// finish moves past the next request, which has been answered.
func (s *Session) finish(r *request) {
	s.batch.next++
	s.unpark()
	if s.forwarded != nil {
		s.forwarded.timeout = 0
	}
	if !s.caller.Caching || s.txn != nil {
		return
	}
	s.caller.Caching = r.cmd != nil && r.cmd.Is(command.KeepsCaching)
}

// dispatch runs or refuses one request. It returns false if the request must be tried again after a wait.
func (s *Session) dispatch(r *request) (done bool) {
	if s.diverted() {
		return true
	}
	if database := s.database(); database != 0 {
		r.relocate(database)
	}
	if r.refusal == "" {
		r.refusal = s.d.opts.Auth.Forbidden(s.caller, r.cmd, r.args, s.database(), auth.TopLevel)
	}
	switch {
	case r.refusal != "":
		s.refuse(r)
		return true
	case s.txn != nil && !r.cmd.Is(command.NotQueued):
		return s.inTransaction(r)
	case s.caller.Listening() && !r.cmd.Is(command.WhileListening):
		s.reject(r, string(errListening(r.cmd)))
		return true
	case s.paused(r.cmd):
		return false
	case !r.cmd.Stored && (!r.cmd.Is(command.Routed) || s.caller.AtEntry):
		s.leave()
		s.call(r)
		return true
	}
	switch verdict := s.admitToRun(r); {
	case verdict.refusal != "":
		s.reject(r, verdict.refusal)
		return true
	case !verdict.allowed:
		return false
	case r.cmd.Stored:
		return s.execute(r)
	}
	s.call(r)
	return true
}

func errListening(cmd *command.Command) protocol.Error {
	return protocol.Error("ERR Can't execute '" + cmd.Spec.Name + "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
}

// execute runs one of the store's commands, and returns false if it has blocked or needs the master.
func (s *Session) execute(r *request) (done bool) {
	start := len(s.out.Buf)
	if woken := s.parked != nil; woken != s.pass.env.Woken { // a needless store would stall the copy that follows
		s.pass.env.Woken = woken
	}
	result := s.exec(r)
	if result.Block != nil {
		s.park(r, result.Block)
		return false
	}
	if result.ForMaster {
		s.out.Buf, r.forMaster = s.out.Buf[:start], true
		return false
	}
	s.series.calls++
	s.replied(r.cmd, start)
	s.holdReply(start, r.slot, result)
	return true
}

// exec hands a request to the store.
func (s *Session) exec(r *request) store.Result {
	s.announce(r)
	if f := s.forwarded; f != nil {
		f.slot, f.served = r.slot, &s.pass.view.Slots
	}
	return s.caller.Store.Exec(r.cmd.Spec, r.args, r.slot, s.pass.env, s.Out())
}

// call runs one of the node's commands.
func (s *Session) call(r *request) {
	start := len(s.out.Buf)
	s.series.calls++
	s.announce(r)
	if err := r.cmd.Run(s, r.args); err != nil {
		s.out.Buf = s.out.Buf[:start]
		s.out.Error(command.ErrorText(err))
	}
	if s.wait == nil {
		s.replied(r.cmd, start)
	}
	s.followSlowLog() // the command may have been CONFIG SET
}

// announce shows the monitors a request that is about to run for the first time. A
// monitor's own are left out, since their lines would mix with their replies.
func (s *Session) announce(r *request) {
	if monitors := s.d.opts.Monitors; monitors.Any() && s.parked == nil && !s.caller.Monitoring.Load() {
		monitors.Show(r.cmd, r.args, s.caller.Database(), s.caller.RemoteAddr().String())
	}
}
