package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file keeps a short lease up for as long as somebody uses it.
//
// Every append renews the lease, but those of a shard without writes come too seldom. So whoever finds
// the lease near its end demands a renewal: an empty append to each voter. A lease that nobody uses lapses.

// renewPause is the least time between a voter's answer to one renewal and the next.
const renewPause = 5 * time.Millisecond

type renewal struct {
	// margin is how long before its end a lease in use is renewed.
	margin time.Duration
	// demanded stays set until the renewal is over, so that a read meanwhile costs no more than a look at it.
	demanded atomic.Bool
	demand   chan struct{}

	mu   sync.Mutex
	over chan struct{} // nil while nobody waits
}

// Leased reports whether a quorum's promises still hold at now, and has them renewed if they end soon.
func (t *Transport) Leased(now time.Time) bool {
	return t.KeepLease(now, t.renewal.margin) || t.Progress.lease.Holds(now)
}

// KeepLease reports whether the lease will still hold so long after now. If not, it has it renewed.
func (t *Transport) KeepLease(now time.Time, span time.Duration) bool {
	if t.Progress.lease.Outlasts(now, span) {
		return true
	}
	if r := &t.renewal; !r.demanded.Load() && !r.demanded.Swap(true) {
		wait.Signal(r.demand)
	}
	return false
}

// Renew returns a channel that is closed once the lease has been renewed, or cannot be.
// It stays open if the Transport ends.
func (t *Transport) Renew() <-chan struct{} {
	r := &t.renewal
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over == nil {
		r.over = make(chan struct{})
		wait.Signal(r.demand)
	}
	return r.over
}

// renewOnDemand runs until the Transport ends.
func (t *Transport) renewOnDemand(library *raft.Raft) {
	for r := &t.renewal; ; {
		select {
		case <-r.demand:
		case <-t.ctx.Done():
			return
		}
		t.renew(library.CurrentTerm())
		r.demanded.Store(false)
		r.mu.Lock()
		if r.over != nil {
			close(r.over)
			r.over = nil
		}
		r.mu.Unlock()
	}
}

// renew asks the voters until the lease holds. It leaves a leader that is out of touch to the library's heartbeats.
func (t *Transport) renew(term uint64) {
	for t.Leads(term) && t.Progress.InTouch(time.Now()) {
		answered := t.Progress.Watch()
		for _, voter := range t.opts.Log.GroupState().Members.Voters() {
			t.askToRenew(voter.ID, term)
		}
		select {
		case <-answered:
		case <-time.After(renewPause):
		case <-t.ctx.Done():
			return
		}
		if t.Progress.lease.Holds(time.Now()) {
			return
		}
	}
}

// askToRenew sends another voter an empty append, unless one is under way. It does not wait for the answer.
func (t *Transport) askToRenew(voter roster.ID, term uint64) {
	if voter == t.opts.Self {
		return
	}
	id, _ := voter.Server()
	p, err := t.peer(id)
	if err != nil || p.renewing.Swap(true) {
		return
	}
	go func() {
		defer p.renewing.Store(false)
		_, _ = t.append(p, &request{call: callAppend, term: term}, t.opts.Timeout) // Progress hears how it went
		wait.Sleep(t.ctx, renewPause)
	}()
}

// promiseToAsk returns how long a promise an append to a member asks for, or 0 for a whole timeout.
func (t *Transport) promiseToAsk(id roster.ID) time.Duration {
	if t.opts.ShortPromise == 0 || !t.opts.ReadsShortPromise(id.Node) {
		return 0
	}
	// A distant or starved voter must promise more, or its promise would be over when its answer comes.
	length := max(t.opts.ShortPromise, 4*t.Progress.slowest(id))
	if time.Now().Before(t.promise.Vouched()) {
		// The promise must outlast what the leader has vouched for, since the voters may change meanwhile.
		// The rest lets it vouch in full until the next renewal.
		length = max(length, t.opts.MaxVouch*3/2)
	}
	return min(length, t.opts.Timeout)
}
