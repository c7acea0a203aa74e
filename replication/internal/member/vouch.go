package member

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file lets a master vouch, to other nodes, that nobody else will serve its shard for a while.
//
// Its voters' promises see to that for as long as the lease lasts, unless the master itself gives way.
// So until the time is over it does not vote or campaign, and does not finish stopping, on which a
// new generation and a restart of Raft wait. A handover and a change of meta need not wait that long:
// the node takes back what they would break, and withholds records until it has.

// pollPause separates the looks of a master that waits for its own journal.
const pollPause = 200 * time.Microsecond

// Vouch returns for how long after now no other master will serve, up to MaxVouch. That is 0 without a lease.
func (m *Member) Vouch(now time.Time) time.Duration {
	// A sole voter's lease has no end, but the voters that it may add promise one timeout at most.
	most := min(m.opts.MaxVouch, m.opts.Timeout-m.opts.Timeout/10)
	length := m.transport.Progress.LeaseLeft(now, most)
	m.transport.Promise().Vouch(now.Add(length))
	// Appends from here on ask for promises that outlast it. Before, the voters may have changed.
	length = m.transport.Progress.LeaseLeft(now, length)
	m.transport.KeepLease(now, most+most/4)
	if !m.Leased(now) {
		return 0
	}
	return length
}

// outwaitVouched waits until all that the member has vouched for is over, and reports whether ctx is still live.
func (m *Member) outwaitVouched(ctx context.Context) bool {
	left := time.Until(m.transport.Promise().Vouched())
	return left <= 0 || wait.Sleep(ctx, left)
}

// awaitTakenBack follows a change of Status. It waits until the node has taken back whatever
// that change puts in doubt, or all of it has run out, and reports whether the term goes on.
func (m *Member) awaitTakenBack(t *term) bool {
	for over := m.transport.Promise().Vouched(); m.state.journal.Withholding() && time.Now().Before(over); {
		if !wait.Sleep(t.ctx, pollPause) {
			return false
		}
	}
	return true
}
