// Package readlease lets a master answer reads without asking its replicas, and yet never
// with a stale value. It does no I/O.
//
// It rests on three rules:
//   - A member that acknowledges an append promises not to vote, even for itself, for as
//     long as the append asks, up to one timeout. One that has just started from disk is bound
//     for a whole timeout. That is a Promise, and it is never shortened.
//   - The leader counts each promise from when it sent the append, less a tenth for clocks that
//     run at different speeds. While the promises of a majority hold, it has the Lease.
//   - A promise is waived only for the one election that follows a TimeoutNow,
//     and a leader that sent one never serves in that term again.
//
// Take three voters. The leader sends an append at 0 that asks for 100 ms, and a replica
// gets it at 3. The replica will not vote until 103. The leader, whose own vote
// makes the majority, serves reads until 90. The third voter cannot be elected alone. However
// late the answer arrives, the lease ends before the promise does.
//
// The lease counts on the leader's own vote, which it may cast as soon as it has stopped serving.
// So a leader that lets others rely on its lease must bind itself for as long: it vouches.
package readlease

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// Expiry is when a Lease stops counting on a promise. The zero Expiry has always passed.
type Expiry time.Duration // since the Lease's origin

// Lease is the leader's side.
type Lease struct {
	// origin turns monotonic times into numbers that can be stored atomically.
	origin time.Time
	until  atomic.Int64 // an Expiry
}

// New returns a Lease that does not hold yet.
func New() *Lease { return &Lease{origin: time.Now()} }

// Holds reports whether no other leader can be elected up to now.
func (l *Lease) Holds(now time.Time) bool { return l.at(now) < Expiry(l.until.Load()) }

// Outlasts reports whether the Lease will still hold so long after now.
func (l *Lease) Outlasts(now time.Time, span time.Duration) bool {
	return l.at(now)+Expiry(span) < Expiry(l.until.Load())
}

// Left returns for how long after now the Lease holds in any case, up to most.
func (l *Lease) Left(now time.Time, most time.Duration) time.Duration {
	from := l.at(now)
	return time.Duration(max(min(Expiry(l.until.Load()), from+Expiry(most))-from, 0))
}

func (l *Lease) at(t time.Time) Expiry { return Expiry(t.Sub(l.origin)) }

// Count returns the Expiry of a promise of some length, made in answer to an append that left at sent.
func (l *Lease) Count(sent time.Time, length time.Duration) Expiry {
	return l.at(sent) + Expiry(length-length/10)
}

// Update sets the Lease from the latest promise of each other voter, and sorts those. It reports
// whether this has extended a Lease that had run out. Calls must not overlap.
func (l *Lease) Update(others []Expiry) (regained bool) {
	until := Expiry(math.MaxInt64) // the leader never votes against itself
	if len(others) > 0 {
		slices.Sort(others)
		until = others[len(others)/2] // this voter, the later ones and the leader are a majority
	}
	before := Expiry(l.until.Swap(int64(until)))
	// The clock is read last, so that whoever saw the old lease run out is woken.
	return until > before && l.at(time.Now()) >= before
}
