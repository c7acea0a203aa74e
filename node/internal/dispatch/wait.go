package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/giveway"
	"github.com/shoal-cache/shoal/node/internal/parking"
	"github.com/shoal-cache/shoal/store"
)

// WaitKind says what a caller waits for.
type WaitKind uint8

const (
	// ForOutput is a wait for the client to read, or for its replies to be released.
	// It outlasts the end of input: a client may shut its side and then read.
	ForOutput WaitKind = iota
	// ForRoom is a wait for the stream to take more, or to renew its lease. It outlasts the end of input too.
	ForRoom
	// ForPermission is a wait for the router, or for a pause to end.
	ForPermission
	// ForCommand is the wait of a blocking command, which CLIENT UNBLOCK may end.
	ForCommand
)

// HoldsCommand reports whether the client counts as blocked during such a wait.
func (k WaitKind) HoldsCommand() bool { return k == ForPermission || k == ForCommand }

// Wait must be carried out before a Session runs again, once the replies so far have been taken.
type Wait struct {
	Kind WaitKind
	// Timed says that the command was given a timeout.
	Timed bool
	// Sleep returns early if ctx ends.
	Sleep func(ctx context.Context)
	// Then, if set, is called after Sleep with the same ctx, when nobody can unblock the caller any more.
	Then func(ctx context.Context)
	// Lookout, if set, is to be shown the input that has not been queued, also while Sleep runs, and ended afterwards.
	Lookout *giveway.Lookout
}

// Until returns a Wait that ends when ready is closed.
func Until(kind WaitKind, ready <-chan struct{}) *Wait {
	return &Wait{Kind: kind, Sleep: func(ctx context.Context) {
		select {
		case <-ready:
		case <-ctx.Done():
		}
	}}
}

// Block implements command.Call.
func (s *Session) Block(wait func(ctx context.Context) error) { s.BlockFor(0, wait) }

// BlockFor implements command.Call.
func (s *Session) BlockFor(timeout time.Duration, wait func(ctx context.Context) error) {
	if s.nested > 0 {
		s.postponed = wait
		return
	}
	cmd := s.series.cmd
	s.wait = &Wait{Kind: ForCommand, Timed: timeout > 0, Sleep: func(ctx context.Context) {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		start, err := len(s.out.Buf), wait(ctx)
		if errors.Is(context.Cause(ctx), caller.ErrUnblocked) {
			err = caller.ErrUnblocked
		}
		if err != nil {
			s.out.Buf = s.out.Buf[:start]
			s.out.Error(command.ErrorText(err))
		}
		s.replied(cmd, start)
	}}
}

// parked is a command of the store's that found nothing, and waits for a key to
// change. It stays the next request, so each time it is woken it goes
// through the gate again, and is redirected if its slot has left.
type parked struct {
	waiter   *parking.Waiter
	deadline time.Time // zero for never
}

// lineOf says what a blocking command competes for. One that only reads takes nothing
// from the others; all other waiters of a group want the same.
func lineOf(spec *store.Command) parking.Line {
	if spec.KeyFlags(nil, 0)&store.KeyRO != 0 {
		return parking.NoLine
	}
	return parking.Line(spec.Group)
}

// needsKeys reports whether a blocking command fails once a key is deleted. A reader in a group does, since the group goes too.
func needsKeys(spec *store.Command) bool {
	return spec.Group == "stream" && spec.Flags&store.Write != 0
}

// park has a request that wrote no reply run again.
func (s *Session) park(r *request, block *store.Block) {
	r.args = block.Args
	if s.parked == nil {
		// Before it sleeps it tries once more, for a change that came just now.
		s.parked = &parked{waiter: s.d.Parked.Park(lineOf(r.cmd.Spec), r.database, block.Keys, needsKeys(r.cmd.Spec))}
		if timeout := s.timeoutOf(block); timeout > 0 {
			s.parked.deadline = time.Now().Add(timeout)
		}
		return
	}
	if s.forwarded != nil {
		forward.Blocked{Timeout: block.Timeout, GivesWay: block.GivesWay, Args: r.args}.Write(s.Out())
	}
	var woken bool
	lookout := s.lookOut(block.GivesWay)
	s.wait = &Wait{
		Kind:    ForCommand,
		Lookout: lookout,
		Timed:   !s.parked.deadline.IsZero(),
		Sleep:   func(ctx context.Context) { woken = s.parked.sleep(ctx, block.RetryAfter, lookout.Due()) },
		Then: func(ctx context.Context) {
			switch {
			case s.forwarded != nil && ctx.Err() != nil: // with no reply, the entry node has it wait at the next master
				s.caller.Quit()
			case !woken || ctx.Err() != nil: // a client that has left must take nothing
				s.giveUp(r, block, context.Cause(ctx))
			case s.forwarded != nil:
				s.handBack()
			}
		},
	}
}

// lookOut returns nil if the parked request gives way to none.
func (s *Session) lookOut(courtesy store.Courtesy) *giveway.Lookout {
	if courtesy == 0 {
		return nil
	}
	if s.forwarded != nil {
		courtesy = store.ToAll // the entry node keeps its client's requests back, and sends forward.GiveWay
	}
	behind := s.batch.requests[s.batch.next+1:]
	lookout := s.line.Watch(courtesy, len(behind))
	for i := range behind {
		lookout.See(behind[i].args)
	}
	return lookout
}

// giveUp answers a parked request that has timed out, gives way or was unblocked.
func (s *Session) giveUp(r *request, block *store.Block, cause error) {
	start := len(s.out.Buf)
	switch {
	case errors.Is(cause, caller.ErrUnblocked):
		s.out.Error(string(caller.ErrUnblocked))
	case block.OnTimeout != nil:
		block.OnTimeout(s.Out())
	default:
		s.out.NullArray()
	}
	s.counters(r.cmd).Calls.Add(1)
	s.replied(r.cmd, start)
	if s.finish(r); !s.Pending() {
		s.batch.empty()
	}
}

// sleep reports whether the command was woken, which it is after retryAfter unless that is 0.
func (p *parked) sleep(ctx context.Context, retryAfter time.Duration, giveWay <-chan struct{}) bool {
	var timeout, retry <-chan time.Time
	if retryAfter > 0 {
		retry = time.After(retryAfter)
	}
	if !p.deadline.IsZero() {
		timeout = time.After(time.Until(p.deadline))
	}
	select {
	case <-p.waiter.Woken():
		return true
	case <-retry:
		return true
	case <-timeout:
	case <-giveWay:
	case <-ctx.Done():
	}
	return false
}

func (s *Session) unpark() {
	if s.parked != nil {
		s.d.Parked.Leave(s.parked.waiter)
		s.parked = nil
	}
}
