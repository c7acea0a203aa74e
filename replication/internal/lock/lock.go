// Package lock has a mutex that may be held while waiting for a disk, a peer or a timer.
package lock

import "sync"

// Mutex is like sync.Mutex, but those who wait for it do not stop the virtual clock of a simulation.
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
