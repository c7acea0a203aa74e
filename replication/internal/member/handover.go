package member

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/transport"
)

// ErrNoSuccessor reports that no replica is fit to take over.
var ErrNoSuccessor = errors.New("no replica that is in sync can take over")

// HandOver makes the best replica that accept agrees to the master. It drains
// first, so no reply is lost and no copy is needed.
func (m *Member) HandOver(accept func(node string) bool) error {
	t := m.term.Load()
	if t == nil {
		return ErrNotMaster
	}
	t.steering.Lock()
	defer t.steering.Unlock()
	successor, ok := m.successor(t, func(f transport.Follower) bool { return m.caughtUp(f) && accept(f.Node) })
	if !ok {
		return ErrNoSuccessor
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
	sent, err := m.transfer(t, successor)
	switch {
	case err == nil:
	case sent:
		// The successor may yet act on it, and will not wait for our lease: leave the term.
		m.transport.Campaign(t.number)
	default:
		m.open(t)
	}
	return err
}

// drain stops serving, and reports whether all that was written has committed.
func (m *Member) drain(t *term) bool {
	m.resign()
	for deadline := time.Now().Add(m.opts.Timeout); m.state.journal.Dirty(); {
		if time.Now().After(deadline) || !sleep(t.ctx, 200*time.Microsecond) {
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

// transfer also reports whether the successor may have been told to campaign.
func (m *Member) transfer(t *term, to transport.Follower) (sent bool, err error) {
	m.transport.Progress.AllowHandOver(t.number)
	err = await(m.ctx, func() raft.Future { return m.raft.LeadershipTransferToServer(to.Server()) })
	return !m.transport.Progress.RevokeHandOver(), err
}

// passOn is all that a witness does as leader: it catches a replica up and hands over.
func (m *Member) passOn(t *term) {
	fit := func(f transport.Follower) bool { return f.Voter && m.inTouch(f) && f.Match >= m.state.Log.Last().Index }
	possible := func(f transport.Follower) bool { return f.Voter && !f.Gone }
	for hoped := time.Now(); sleep(t.ctx, 2*time.Millisecond); {
		if successor, ok := m.successor(t, fit); ok {
			_, _ = m.transfer(t, successor)
		}
		if _, ok := m.successor(t, possible); ok {
			hoped = time.Now()
		} else if time.Since(hoped) > 4*m.opts.Timeout {
			// Its heartbeats would keep the shard from founding the next generation.
			m.cancel(errors.New("the witness's log starts after the end of every replica's"))
		}
	}
}
