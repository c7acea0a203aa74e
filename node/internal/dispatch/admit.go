package dispatch

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/store"
)

// This file decides whether this node may run a request now.

// pass is what a Session knows while it is inside the gate.
type pass struct {
	view    *gate.View // nil while outside
	env     store.Env
	leased  bool // the node is a master, and sure of it
	hasRoom bool // the stream has been asked whether it takes more
}

// admission is allowed, or a refusal. If it is neither, the Session has a Wait, and must ask again after it.
type admission struct {
	allowed bool
	refusal string
}

func (s *Session) enter() {
	view := s.d.opts.Gate.Enter()
	now := s.series.now()
	s.pass = pass{view: view, env: store.Env{Now: now.UnixMilli(), Slots: s.d.reach(view), Replica: true, Databases: uint16(s.databases())}}
	s.pass.env.Proxied = s.caller.Proxied
	if view.Role == gate.Master && view.Stream.Leased(now) {
		s.pass.leased, s.pass.env.Replica, s.pass.env.Journal = true, false, view.Stream
	}
}

func (s *Session) leave() {
	if s.pass.view != nil {
		s.pass.view = nil
		s.d.opts.Gate.Leave()
	}
}

// allows enters the gate, and reports whether its View allows the request.
func (s *Session) allows(r *request) bool {
	if s.pass.view == nil {
		s.enter()
	}
	view := s.pass.view
	switch {
	case r.slot >= 0 && !view.Slots.Has(r.slot):
		return false
	case s.pass.leased:
		// A script with no key may walk over all keys, and must not pass over those that are frozen.
		return !view.Frozen || r.slot != store.NoSlot || !r.runsScript()
	case r.slot == store.NoSlot && !r.cmd.UsesData:
		return true
	case view.Role != gate.Replica:
		return false
	case s.forwarded != nil: // the clients of a proxy port never read from a replica
		return false
	case r.cmd.MayWrite:
		// A script may turn out only to read. But a transaction cannot be redirected half way.
		return r.runsScript() && !r.forMaster && s.txn == nil && s.caller.ReadOnly.Load()
	}
	// A replica serves a read that names no key, or that may be stale.
	return r.slot == store.NoSlot || s.caller.ReadOnly.Load() || r.cmd.Spec.Flags&store.PubSub != 0
}

// admit enters the gate under a View that allows the request.
func (s *Session) admit(r *request) admission {
	if !s.allows(r) {
		if verdict := s.reroute(r); !verdict.allowed {
			return verdict
		}
	}
	s.heldSince, s.leaseWait = time.Time{}, 0
	return admission{allowed: true}
}

// admitToRun is admit, and for a write also asks whether there is room for it.
func (s *Session) admitToRun(r *request) admission {
	verdict := s.admit(r)
	if !verdict.allowed || !r.cmd.MayWrite {
		return verdict
	}
	if s.pass.leased && !s.pass.hasRoom {
		stream := s.pass.view.Stream
		if room := stream.Room(); room != nil {
			if stream.SaveError() != nil {
				return admission{refusal: errCannotSave}
			}
			s.wait = Until(ForRoom, room)
			return admission{}
		}
		s.pass.hasRoom = true
	}
	return admission{allowed: s.keepsPace(r.slot)}
}

// keepsPace has a writer wait while a copy of its slot is behind. A command
// waits only once, so that a busy client cannot keep another waiting.
func (s *Session) keepsPace(slot int) bool {
	if s.paced {
		s.paced = false
		return true
	}
	if lifted := s.d.opts.Store.Pace(slot); lifted != nil {
		s.paced, s.wait = true, Until(ForRoom, lifted)
	}
	return !s.paced
}

// reroute redirects a request that the View did not allow, or holds it until that may have changed.
func (s *Session) reroute(r *request) admission {
	s.leave()
	s.paced = false
	router := s.d.opts.Router
	if router == nil {
		return admission{refusal: errNotApplied}
	}
	// A change just before this would be missed, so look once more.
	changed := router.Changed()
	if s.allows(r) {
		return admission{allowed: true}
	}
	view, leased := s.pass.view, s.pass.leased
	s.leave()
	if s.heldSince.IsZero() {
		s.heldSince = time.Now()
	}
	// A lapsed lease is no trouble, so it is awaited even if an earlier request has used up the time for holding.
	if limit := router.HoldLimit() - s.leaseWait; !leased && limit > 0 && view.MayRenew(r.slot) {
		s.awaitLease(view.Stream, limit)
		return admission{}
	}
	left := router.HoldLimit() - time.Since(s.heldSince)
	if refusal := s.d.refusal(r.slot, left > 0 && !s.caller.HungUp()); refusal != "" {
		if s.forwarded != nil {
			s.forwarded.refusal = refusal
		} else {
			s.redirected(r)
		}
		return admission{refusal: refusal}
	}
	s.wait = &Wait{Kind: ForPermission, Sleep: func(ctx context.Context) {
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
		}
	}}
	return admission{}
}

// awaitLease sets the Wait for a lapsed lease to be renewed.
func (s *Session) awaitLease(stream gate.Stream, limit time.Duration) {
	s.wait = &Wait{Kind: ForRoom, Sleep: func(ctx context.Context) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		stream.AwaitLease(ctx)
		s.leaseWait += time.Since(began)
	}}
}

// redirected tells a tracking client that the key of a script which this node refuses is
// stale. rueidislock gives up on a script after 20 ms, and tries again only on such a notice.
func (s *Session) redirected(r *request) {
	if mode := s.caller.Tracking.Load(); mode != nil && r.key != nil && r.runsScript() {
		mode.Notify([][]byte{r.key}, tracking.Cause{})
	}
}
