package client

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

// A party is the callers of one client who wait for one key. Whoever has the
// baton does the waiting or loading, so a thousand callers cost one connection.
// A leader that fails wakes only its successor: waking all would make a loader
// that keeps failing cost the square of the callers.
type party struct {
	formed time.Duration // on the client's clock
	baton  chan struct{}
	done   chan struct{} // closed once the fields below are final
	value  []byte
	err    error // nil, ErrNotFound or errStartAgain
}

var errStartAgain = errors.New("the party has no result for this caller")

type partyKey struct {
	key  string
	down bool // the party loads without the cache
}

type parties struct {
	mu   sync.Mutex
	open map[partyKey]*party
}

func (ps *parties) join(key partyKey, now time.Duration) *party {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.open[key]
	if p == nil {
		p = &party{formed: now, baton: make(chan struct{}, 1), done: make(chan struct{})}
		ps.open[key] = p
		p.baton <- struct{}{}
	}
	return p
}

func (ps *parties) seal(key partyKey, p *party) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.open[key] == p {
		delete(ps.open, key)
	}
}

// partyWork is a leader's task. Once it calls seal, later callers form a new
// party. If it returns errStartAgain, every member gets that.
type partyWork func(seal func()) ([]byte, error)

// together joins the party of key, and returns its result or that of leading it.
func (c *Client) together(ctx context.Context, key partyKey, work partyWork) ([]byte, error) {
	p := c.parties.join(key, c.clock())
	// The party may hold a value from before this client's own write.
	late := time.Duration(c.lastWrite[slots.Of(key.key)].Load()) >= p.formed
	seal := func() { c.parties.seal(key, p) }
	select {
	case <-p.baton:
		return p.lead(ctx, seal, work)
	case <-ctx.Done():
		if len(p.baton) > 0 { // nobody may be left to take it
			seal()
		}
		return nil, ctx.Err()
	case <-p.done:
	}
	if late {
		return nil, errStartAgain
	}
	return bytes.Clone(p.value), p.err
}

// lead runs work and shares its result. The baton passes on if work fails or
// panics, and as soon as ctx ends, even if work does not heed that.
func (p *party) lead(ctx context.Context, seal func(), work partyWork) ([]byte, error) {
	var once sync.Once
	pass := func() {
		once.Do(func() {
			seal()
			p.baton <- struct{}{}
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
			p.value, p.err = bytes.Clone(value), err
			close(p.done)
		})
	}
	return value, err
}
