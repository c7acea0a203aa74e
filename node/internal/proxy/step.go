package proxy

import (
	"cmp"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// This file takes the client's requests in turn. Those that only need an owner go out together,
// as a round. Every other waits for the round before it, and runs alone.

// step answers at least the next request, or waits for a reason not to.
func (s *Session) step() {
	if s.makeRoom(); s.gone {
		return
	}
	r := &s.requests[s.next]
	s.check(r)
	if wait := s.pauseFor(r); wait != nil {
		s.suspend(wait)
		return
	}
	s.holdPushes()
	defer s.releasePushes()
	if s.txn != nil && (r.refusal != "" || !r.cmd.Is(command.NotQueued)) {
		s.inTransaction(r)
	} else if round := s.takeRound(); len(round) > 0 {
		s.runRound(round)
	} else if h := s.proxy.handlers[r.cmd]; h != nil {
		s.runHandler(r, func(out *protocol.Writer) error { return h.run(s, r, out) })
	} else {
		s.runLocally(r)
	}
}

// pauseFor returns the Wait of a request that CLIENT PAUSE holds, or nil. A transaction is held at its EXEC.
func (s *Session) pauseFor(r *request) *dispatch.Wait {
	switch {
	case r.refusal != "":
		return nil
	case s.txn == nil:
		return s.local.Pause(r.cmd, s.now)
	case r.cmd == s.proxy.named.exec:
		return s.local.Pause(cmp.Or(s.txn.someWrite, r.cmd), s.now)
	}
	return nil
}

func (s *Session) check(r *request) {
	if r.refusal == "" && !r.checked {
		r.refusal, r.checked = s.local.Check(r.cmd, r.args), true
	}
}

// takeRound returns the next requests that may be under way together, with their calls made.
func (s *Session) takeRound() (round []request) {
	waiting, database := s.requests[s.next:], s.caller.Database()
	ends := make([]int, 0, maxIdleRequests) // of each request's calls, which may yet move
	for i := range waiting {
		r := &waiting[i]
		s.check(r)
		blocks := r.refusal == "" && r.cmd.Spec.Flags&store.Blocking != 0
		if i > 0 && (blocks || s.pauseFor(r) != nil) {
			break
		}
		if r.refusal == "" && !s.addCalls(r, database) {
			break
		}
		s.caller.Caching = false // the first request has used it up
		if ends = append(ends, len(s.calls)); blocks {
			break // what follows must not run while it waits
		}
		if len(s.copied) >= reply.FlushSize {
			break
		}
	}
	first := 0
	for i, end := range ends {
		waiting[i].calls, first = s.calls[first:end], end
	}
	return waiting[:len(ends)]
}

// addCalls makes a request's calls, or refuses it. It returns false if the request is not for an owner.
func (s *Session) addCalls(r *request, database int) bool {
	switch p := s.plan(r, database); {
	case p.refusal != "":
		r.refusal = p.refusal
	case p.parts != nil:
		r.parts = p.parts
		for _, part := range p.parts {
			s.calls = append(s.calls, s.newCall(r.cmd, part.args, place{database, part.slot}, nil))
			s.tryCopy(part.onlyKey())
		}
	case p.slot != store.NoSlot:
		s.calls = append(s.calls, s.newCall(r.cmd, r.args, place{database, p.slot}, p.onlyKey))
		s.tryCopy(p.onlyKey)
	default:
		return false
	}
	return true
}

func (s *Session) runRound(round []request) {
	s.sendCalls()
	for i := range round {
		s.makeRoom()
		r := &round[i]
		switch {
		case r.refusal != "":
			s.refuse(r, r.refusal)
		case r.parts == nil:
			s.answer(r, s.await(&r.calls[0], borrow))
			r.calls[0].reply = consumed
		default:
			replies := make([][]byte, len(r.calls))
			for i := range r.calls {
				replies[i] = s.await(&r.calls[i], keep)
			}
			s.answer(r, merge(r.cmd, r.parts, replies))
		}
	}
	s.forgetCalls()
}

// answer gives the next request its reply.
func (s *Session) answer(r *request, reply []byte) {
	start := len(s.out.Buf)
	s.out.Buf = protocol.Append(s.out.Buf, reply)
	s.local.Answered(r.cmd, s.out, start)
	s.next++
}

// refuse answers a request with an error. As in Redis, a refused EXEC ends the transaction and the watches.
func (s *Session) refuse(r *request, refusal protocol.Error) {
	if r.cmd == s.proxy.named.exec {
		s.discard()
		refusal = aborted(string(refusal))
	}
	s.answer(r, errorReply(refusal))
}

func errorReply(text protocol.Error) []byte {
	var out protocol.Writer
	out.Error(string(text))
	return out.Buf
}

// runHandler makes a reply aside. Whatever is in the output is sent at each wait, and a push may follow it.
func (s *Session) runHandler(r *request, run func(*protocol.Writer) error) {
	s.answer(r, s.replyOf(run))
	if s.txn == nil && !r.cmd.Is(command.KeepsCaching) {
		s.caller.Caching = false
	}
}

func (s *Session) replyOf(run func(*protocol.Writer) error) []byte {
	out := protocol.Writer{Resp3: s.caller.Resp3.Load()}
	if err := run(&out); err != nil {
		return errorReply(protocol.Error(command.ErrorText(err)))
	}
	return out.Buf
}

// runLocally hands a request to this node's own session.
func (s *Session) runLocally(r *request) {
	if r.cmd == s.proxy.named.reset {
		s.discard()
		s.closeUpstreams()
	}
	_ = s.local.Queue(r.args) // its only error is for what is no command
	for s.local.Pending() && !s.gone && !s.caller.Quitting() {
		wait := s.local.Run(s.now, s.out)
		if wait != nil || s.local.Pending() {
			s.suspend(wait)
		}
	}
	s.next++
}
