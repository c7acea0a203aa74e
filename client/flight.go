package client

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

// A flight is the callers of one client who wait for one key, as in single flight. Whoever
// has the turn does the waiting or loading, so a thousand callers cost one connection.
// A leader that fails wakes only its successor: waking all would make a loader
// that keeps failing cost the square of the callers.
type flight struct {
	formed time.Duration // on the client's clock
	turn   chan struct{}
	done   chan struct{} // closed once the fields below are final
	value  []byte
	err    error // nil, ErrNotFound or errStartAgain
}

var errStartAgain = errors.New("the flight has no result for this caller")

type flightKey struct {
	key  string
	down bool // the flight loads without the cache
}

type flights struct {
	mu   sync.Mutex
	open map[flightKey]*flight
}

func (fs *flights) join(key flightKey, now time.Duration) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.open[key]
	if f == nil {
		f = &flight{formed: now, turn: make(chan struct{}, 1), done: make(chan struct{})}
		fs.open[key] = f
		f.turn <- struct{}{}
	}
	return f
}

func (fs *flights) seal(key flightKey, f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.open[key] == f {
		delete(fs.open, key)
	}
}

// flightWork is a leader's task. Once it calls seal, later callers form a new
// flight. If it returns errStartAgain, every member gets that.
type flightWork func(seal func()) ([]byte, error)

// singleFlight joins the flight of key, and returns its result or that of leading it.
func (c *Client) singleFlight(ctx context.Context, key flightKey, work flightWork) ([]byte, error) {
	f := c.flights.join(key, c.clock())
	// The flight may hold a value from before this client's own write.
	late := time.Duration(c.lastWrite[slots.Of(key.key)].Load()) >= f.formed
	seal := func() { c.flights.seal(key, f) }
	select {
	case <-f.turn:
		return f.lead(ctx, seal, work)
	case <-ctx.Done():
		if len(f.turn) > 0 { // nobody may be left to take it
			seal()
		}
		return nil, ctx.Err()
	case <-f.done:
	}
	if late {
		return nil, errStartAgain
	}
	return bytes.Clone(f.value), f.err
}

// lead runs work and shares its result. The turn passes on if work fails or
// panics, and as soon as ctx ends, even if work does not heed that.
func (f *flight) lead(ctx context.Context, seal func(), work flightWork) ([]byte, error) {
	var once sync.Once
	pass := func() {
		once.Do(func() {
			seal()
			f.turn <- struct{}{}
		})
	}
	defer pass()
	defer context.AfterFunc(ctx, pass)()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	value, err := work(seal)
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, errStartAgain) {
		once.Do(func() {
			seal()
			f.value, f.err = bytes.Clone(value), err
			close(f.done)
		})
	}
	return value, err
}
