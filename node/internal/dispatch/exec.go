package dispatch

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// EXEC runs its commands as one unit of the store, which makes one record, and has
// one reply, which waits for that record. The node's commands that are not LockFree
// run just after the unit, and their replies are put in their places.

// expired tells a blocking command in a transaction to answer at once.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// commit is EXEC. It returns false if it must be tried again after a wait.
func (s *Session) commit(r *request) (done bool) {
	t := s.txn
	broken := s.watched.Broken(s.series.now().UnixMilli())
	scattered := t.needs.slot == store.ManySlots && s.d.clustered
	var verdict admission
	switch {
	case t.crossesDatabases && s.d.clustered && !broken:
		verdict.refusal = errCrossDatabase
	case scattered && !broken:
		verdict.refusal = string(protocol.ErrCrossSlot)
	case t.failed:
		verdict.refusal = errAborted
	case broken: // as in Redis, this comes before any redirection
		s.discard()
		s.answer(r, (*protocol.Writer).NullArray)
		return true
	case !s.paused(t.needs.cmd):
		verdict = s.admitToRun(&t.needs)
	}
	if verdict == (admission{}) {
		return false
	}
	defer s.discard()
	if verdict.refusal != "" {
		s.reject(r, verdict.refusal)
		return true
	}

	start, holds := len(s.out.Buf), len(s.out.Holds)
	s.series.calls++
	later, result := s.runUnit(t)
	s.announce(r)
	s.replied(r.cmd, start)
	s.holdReply(start, t.needs.slot, result)
	if len(later) > 0 {
		s.runLater(later, start)
		if len(s.out.Holds) > holds {
			s.out.Holds[holds].End = len(s.out.Buf)
		}
	}
	return true
}

// gap is a command that has yet to run, with the place of its reply in the output.
type gap struct {
	*request
	at int
}

// runUnit writes EXEC's reply, but for the gaps that it returns.
func (s *Session) runUnit(t *transaction) (later []gap, result store.Result) {
	unit, out, env := s.caller.Store, s.Out(), s.pass.env
	env.Woken = false
	for _, r := range t.queue {
		if r.cmd.Stored {
			unit.Select(r.database)
			unit.Include(r.cmd.Spec, r.args, env)
		}
	}
	unit.Select(s.caller.Database())
	for slot := range s.watched.Slots() {
		unit.IncludeSlot(slot)
	}
	room, busy := unit.TryBegin(env)
	if busy != "" {
		out.Error(abortedBecause + string(busy))
		return nil, store.Result{}
	}
	switch {
	case !room && t.denyOOM:
		out.Error(abortedBecause + string(store.ErrOOM))
	case s.watched.Broken(env.Now):
		out.NullArray()
	default:
		out.Array(len(t.queue))
		for i := range t.queue {
			if r := &t.queue[i]; r.cmd.Stored || r.cmd.Is(command.LockFree) {
				s.runQueued(r, out)
			} else {
				later = append(later, gap{r, len(out.Buf)})
			}
		}
	}
	return later, unit.End()
}

// runLater fills the gaps in the reply that begins at start, unless that has been dropped.
func (s *Session) runLater(later []gap, start int) {
	s.leave()
	gapped := s.out.Buf
	if len(gapped) == start {
		for _, g := range later {
			s.runQueued(g.request, new(protocol.Writer))
		}
		return
	}
	whole, copied := protocol.Writer{Resp3: s.out.Resp3}, 0
	for _, g := range later {
		whole.Buf, copied = append(whole.Buf, gapped[copied:g.at]...), g.at
		s.runQueued(g.request, &whole)
	}
	whole.Buf = append(whole.Buf, gapped[copied:]...)
	s.out.Buf = whole.Buf
	s.followSlowLog() // one of them may have been CONFIG SET
}

// runQueued runs and counts one of EXEC's commands. One of the store's writes to s.Out.
func (s *Session) runQueued(r *request, out *protocol.Writer) {
	start, began := len(out.Buf), time.Now()
	switch refusal := s.d.opts.Auth.Forbidden(s.caller, r.cmd, r.args, s.caller.Database(), auth.InMulti); {
	case refusal != "": // the rules have changed since it was queued
		out.Error(string(refusal))
	case r.cmd.UsesDatabase && r.database != s.caller.Database(): // they have changed for a SELECT
		out.Error(errNotSelected)
	case r.cmd.Stored:
		s.exec(r)
	default:
		s.announce(r)
		if err := s.runInto(out, r.cmd, r.args); err != nil {
			out.Error(command.ErrorText(err))
		}
	}
	counters := s.counters(r.cmd)
	counters.Calls.Add(1)
	counters.Nanos.Add(int64(time.Since(began)))
	if text := out.Buf[start:]; isError(text) {
		s.countFailure(r.cmd, text)
	} else if s.replies != repliesOn && isPush(r.cmd, text) {
		s.caller.Push(text, nil, 0) // EXEC's reply will be dropped
	}
}

// runInto runs one of the node's commands as a part of another, with its reply on out.
func (s *Session) runInto(out *protocol.Writer, cmd *command.Command, args [][]byte) error {
	outer := s.out.Writer
	s.out.Writer = *out
	s.nested++
	start, err := len(out.Buf), cmd.Run(s, args)
	if wait := s.postponed; wait != nil {
		s.postponed = nil
		err = wait(expired)
	}
	s.nested--
	if err != nil {
		s.out.Buf = s.out.Buf[:start]
	}
	written := s.out.Writer
	s.out.Writer, s.out.Resp3 = outer, s.caller.Resp3.Load()
	*out = written
	return err
}
