package readlease

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// Promise is a voter's side: it says when the member may vote, or stand for election.
type Promise struct {
	longest time.Duration
	waived  atomic.Uint64 // the term whose leader has sent this member a TimeoutNow

	mu    sync.Mutex
	until time.Time
	// vouched is the end of what the member has promised as a master, to those who rely on its lease.
	vouched time.Time
}

// NewPromise returns the Promise of a member that starts. One that has restarted may have
// made a promise just before, so it begins with the longest.
func NewPromise(longest time.Duration, restarted bool) *Promise {
	p := &Promise{longest: longest}
	if restarted {
		p.Renew(longest)
	}
	return p
}

// Length returns for how long the member binds itself to a leader that asks for so long.
// Asking for 0, as the first release does, means the longest.
func (p *Promise) Length(asked time.Duration) time.Duration {
	return min(cmp.Or(asked, p.longest), p.longest)
}

// Renew binds the member for length from now, unless it is bound for longer already.
// Call it before the append is acted on, so that no vote can come between the two.
func (p *Promise) Renew(length time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(length); until.After(p.until) {
		p.until = until
	}
}

// Until returns when the promise lapses, or has lapsed.
func (p *Promise) Until() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vouched.After(p.until) {
		return p.vouched
	}
	return p.until
}

// Vouch binds a master until the given time too. Call it before the lease is checked.
func (p *Promise) Vouch(until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until.After(p.vouched) {
		p.vouched = until
	}
}

// Vouched returns the latest time that Vouch was given.
func (p *Promise) Vouched() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.vouched
}

// Binds reports whether the member must stay out of ordinary elections.
func (p *Promise) Binds() bool { return time.Now().Before(p.Until()) }

// AllowsVote reports whether the member may give or ask for a vote, in an election that is waived or not.
func (p *Promise) AllowsVote(waived bool) bool { return waived || !p.Binds() }

// Waive notes that the leader of term has stopped serving, and has told this member to stand.
func (p *Promise) Waive(term uint64) { p.waived.Store(term) }

// Waived reports whether the election for term is the one that Waive allows. If that one
// fails, the next must wait: another leader may have won it, and hold a lease.
func (p *Promise) Waived(term uint64) bool { return term == p.waived.Load()+1 }
