package member

import (
	"errors"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/transport"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file passes the lead on. It does not use the library's leadership transfer: if the
// successor takes no entries, that can block for good, and refuse every later write.

// ErrNoSuccessor reports that no replica is fit to take over.
var ErrNoSuccessor = errors.New("no replica that is in sync can take over")

var errSuccessorLags = errors.New("the replica did not get the last entries in time")

// HandOver makes the best replica that accept agrees to the master. It drains
// first, so no reply is lost and no copy is needed.
func (m *Member) HandOver(accept func(node string) bool) error {
	t := m.term.Load()
	if t == nil {
		return ErrNotMaster
	}
	t.reconciling.Lock()
	defer t.reconciling.Unlock()
	successor, ok := m.successor(t, func(f transport.Follower) bool { return m.caughtUp(f) && accept(f.Node) })
	if !ok {
		return ErrNoSuccessor
	}
	// A replica may answer heartbeats and yet take no entries. Clients should not wait for that one.
	if !m.awaitLog(t, successor) {
		return errSuccessorLags
	}
	if !successor.Voter {
		// With no witness the two vote only for the handover; the successor then demotes this one.
		if err := m.change(t, plan.Step{Action: plan.Promote, Member: successor.ID, Why: "it is to take over"}); err != nil {
			return err
		}
	}
	if !m.drain(t) {
		m.open(t)
		return errors.New("the last writes did not commit in time")
	}
	m.opts.Logger.Info("handing over", "node", successor.Node)
	err := m.transfer(t, successor)
	switch {
	case errors.Is(err, errSuccessorLags):
		m.open(t)
	case err != nil:
		// The successor may yet act on it, and will not wait for our lease: leave the term.
		m.transport.Campaign(t.number)
	}
	return err
}

// drain stops serving, and reports whether all that was written has committed, and nobody relies on the lease.
func (m *Member) drain(t *term) bool {
	m.resign()
	if !m.awaitTakenBack(t) {
		return false
	}
	for deadline := time.Now().Add(m.opts.Timeout); m.state.journal.Dirty(); {
		if time.Now().After(deadline) || !wait.Sleep(t.ctx, pollPause) {
			return false
		}
	}
	return true
}

// successor returns the fit replica with the longest log.
func (m *Member) successor(t *term, fit func(transport.Follower) bool) (best transport.Follower, ok bool) {
	for _, f := range m.transport.Progress.Followers(t.number) {
		if !f.Witness && fit(f) && (!ok || f.Match > best.Match) {
			best, ok = f, true
		}
	}
	return best, ok
}

// awaitFollowers reports whether the followers came to satisfy done within a timeout.
func (m *Member) awaitFollowers(t *term, done func([]transport.Follower) bool) bool {
	timeout := time.After(m.opts.Timeout)
	for {
		news := m.transport.Progress.Watch()
		if done(m.transport.Progress.Followers(t.number)) {
			return true
		}
		select {
		case <-news:
		case <-timeout:
			return false
		case <-t.ctx.Done():
			return false
		}
	}
}

// awaitLog reports whether a follower got, in time, all that is in the log now.
func (m *Member) awaitLog(t *term, follower transport.Follower) bool {
	last := m.state.Log.Last().Index
	return m.awaitFollowers(t, func(all []transport.Follower) bool {
		return slices.ContainsFunc(all, func(f transport.Follower) bool { return f.ID == follower.ID && f.Match >= last })
	})
}

// transfer tells a follower to campaign, and waits for the term to end. After any
// error but errSuccessorLags the follower may have been told.
func (m *Member) transfer(t *term, to transport.Follower) error {
	must(m.serving.Load() != t.number, "a master stops serving before its lease is waived")
	t.appending.Lock() // one more entry would cost the successor this member's vote
	defer t.appending.Unlock()
	if !m.awaitLog(t, to) {
		return errSuccessorLags
	}
	if err := m.transport.TellToCampaign(to.ID, t.number); err != nil {
		return err
	}
	if wait.Sleep(t.ctx, m.opts.Timeout) {
		return errors.New("the successor did not take over in time")
	}
	return nil
}

// passOn is all that a witness does as leader: it catches a replica up and hands over.
func (m *Member) passOn(t *term) {
	fit := func(f transport.Follower) bool {
		last := m.state.Log.Last()
		// The library is about to append the first entry of the term, if it has not yet.
		return f.Voter && m.inTouch(f) && last.Term == t.number && f.Match >= last.Index
	}
	possible := func(f transport.Follower) bool { return f.Voter && !f.Gone }
	for hoped := time.Now(); wait.Sleep(t.ctx, 2*time.Millisecond); {
		if successor, ok := m.successor(t, fit); ok {
			_ = m.transfer(t, successor) // it is tried again
		}
		if _, ok := m.successor(t, possible); ok {
			hoped = time.Now()
		} else if time.Since(hoped) > 4*m.opts.Timeout {
			// Its heartbeats would keep the shard from bootstrapping the next generation.
			m.cancel(errors.New("the witness's log starts after the end of every replica's"))
		}
	}
}
