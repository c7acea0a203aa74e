// Package flight lets the callers of one process share work, as in single flight. It does no I/O.
//
// Whoever has the turn leads, and the rest wait. A leader that has nothing to share
// wakes only its successor: waking all would make work that keeps failing cost the
// square of the callers.
//
// Invariants:
//   - Nobody joins a flight after it is sealed. So whatever a leader learns after
//     it has sealed is no older than any member's call.
//   - A flight with members always has a leader or a free turn, until it lands.
package flight

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrStopped is what Wait returns once its stop channel is closed.
var ErrStopped = errors.New("stopped")

// Group holds the flights that can still be joined. The zero Group is empty.
type Group[K comparable, R any] struct {
	mu   sync.Mutex
	open map[K]*Flight[K, R]
}

// Flight is the callers who want the same thing.
type Flight[K comparable, R any] struct {
	// Formed is when the first of them came.
	Formed time.Time

	group   *Group[K, R]
	key     K
	members int // guarded by group.mu
	turn    chan struct{}
	landed  chan struct{} // closed once result is final
	result  R
}

// Join returns the open flight of key, or a new one. The caller must then Wait.
func (g *Group[K, R]) Join(key K) *Flight[K, R] {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.open[key]
	if f == nil {
		f = &Flight[K, R]{Formed: time.Now(), group: g, key: key, turn: make(chan struct{}, 1), landed: make(chan struct{})}
		f.turn <- struct{}{}
		if g.open == nil {
			g.open = map[K]*Flight[K, R]{}
		}
		g.open[key] = f
	}
	f.members++
	return f
}

// Seal makes later callers form a new flight, and reports whether this one has had several members.
func (f *Flight[K, R]) Seal() (shared bool) {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	if f.group.open[f.key] == f {
		delete(f.group.open, f.key)
	}
	return f.members > 1
}

// Wait returns the flight's result, or the turn, after which the caller must Lead.
func (f *Flight[K, R]) Wait(ctx context.Context, stop <-chan struct{}) (result R, leads bool, err error) {
	select {
	case <-f.turn:
		return result, true, nil
	case <-f.landed:
		return f.result, false, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-stop:
		err = ErrStopped
	}
	if len(f.turn) > 0 { // nobody may be left to take it
		f.Seal()
	}
	return result, false, err
}

// Lead runs work, which may call land to give all members a result. Otherwise the turn
// passes on: when work returns or panics, or as soon as ctx ends, even if work does not heed that.
func (f *Flight[K, R]) Lead(ctx context.Context, work func(land func(R))) {
	var once sync.Once
	pass := func() {
		once.Do(func() {
			f.Seal()
			f.turn <- struct{}{}
		})
	}
	defer pass()
	defer context.AfterFunc(ctx, pass)()
	work(func(result R) {
		once.Do(func() {
			f.Seal()
			f.result = result
			close(f.landed)
		})
	})
}
