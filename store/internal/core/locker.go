package core

import (
	"sync/atomic"
	"time"
)

// A script may hold its lock for seconds. Eviction, expiry and compaction serve all
// slots, so they wait for a lock only so long, and then go on without its stripe.
const (
	// writeLockTimeout is for what a write does before it runs.
	writeLockTimeout = 2 * time.Millisecond
	// upkeepLockTimeout is for Maintain. It is long enough to get a turn at a lock that
	// is never free because many clients queue for it.
	upkeepLockTimeout = 50 * time.Millisecond
	// countLockTimeout is for INFO, which must answer while a script holds every lock.
	countLockTimeout = time.Millisecond
	// quickTries outlast most commands, and cost less than joining the queue.
	quickTries = 1000
)

// timedLocker takes locks with a time limit. The zero timedLocker waits for all but a busy script.
type timedLocker struct {
	limit time.Duration
	// replicating has it wait as a record does: without a limit, but a replica's scripts give way.
	replicating bool
	// overdue counts, for each stripe, the waits that were given up and are still in
	// its queue. While there is one, waiting again would be in vain.
	overdue [stripeCount]atomic.Int32
}

// lock reports whether it got a stripe's lock.
func (l *timedLocker) lock(db *DB, stripe int) bool {
	mu, overdue := db.lockAt(stripe), &l.overdue[stripe]
	if l.replicating {
		db.lockForReplication(lockOf(stripe))
		return true
	}
	if l.limit == 0 {
		return mu.lockUnlessBusy() == nil
	}
	for range quickTries {
		if mu.TryLock() {
			return true
		}
		if overdue.Load() > 0 {
			return false
		}
	}
	// Nobody can leave the queue of a mutex, so a goroutine stands in it for us.
	granted, givenUp := make(chan struct{}), make(chan struct{})
	go func() {
		mu.Lock()
		select {
		case granted <- struct{}{}:
		case <-givenUp:
			overdue.Add(-1)
			mu.Unlock()
		}
	}()
	select {
	case <-granted:
		return true
	case <-time.After(l.limit):
		overdue.Add(1)
		close(givenUp)
		return false
	}
}

// tryBegin starts a unit on one stripe, unless its lock is not free in time.
func (tx *Tx) tryBegin(l *timedLocker, stripe int, env Env) bool {
	if !l.lock(tx.db, stripe) {
		return false
	}
	tx.beginLocked(lockOf(stripe), &env)
	return true
}
