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

// Unlock frees the Mutex.
func (m *Mutex) Unlock() { <-m.held }
