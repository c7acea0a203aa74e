// Package wait has the ways in which replication's goroutines wait for time and for each other.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// tick is the period of a node's housekeeping, which runs when the wall clock shows a multiple of it.
const tick = 100 * time.Millisecond

// LastTick returns the last tick within a span after from, or else the end of the span. To wake
// an idle process costs more than most chores do, so all that recur share one waking.
func LastTick(from time.Time, span time.Duration) time.Time {
	end := from.Add(span)
	if past := time.Duration(end.UnixNano()) % tick; past < span {
		return end.Add(-past)
	}
	return end
}

// OnTick shortens a pause that begins now, so that it ends on its LastTick.
func OnTick(pause time.Duration) time.Duration {
	now := time.Now()
	return LastTick(now, pause).Sub(now)
}

// Signal wakes whoever receives from c, which has room for one. Signals that nobody has received yet count as one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Mutex may be held while waiting for a disk, a peer or a timer. Unlike with sync.Mutex,
// those who wait for it do not stop the virtual clock of a simulation.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// Lock waits until the Mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// TryLock is Lock if the Mutex is free, and reports whether it was.
func (m *Mutex) TryLock() bool {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	select {
	case m.held <- struct{}{}:
		return true
	default:
		return false
	}
}

// Unlock frees the Mutex.
func (m *Mutex) Unlock() { <-m.held }
