package client

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"
)

// A party is the callers of one client who wait for one key. Its leader does the
// waiting or loading, so a thousand callers cost one connection. The others take
// a value or "not found" from it; after any other end they start again.
type party struct {
	formed time.Duration // on the client's clock
	once   sync.Once
	done   chan struct{} // closed once the fields below are final
	value  []byte
	err    error
}

var errLeaderLeft = errors.New("the caller that was loading the key gave up")

type partyKey struct {
	key  string
	down bool // the party loads without the cache
}

type parties struct {
	mu   sync.Mutex
	open map[partyKey]*party
}

func (ps *parties) join(key partyKey, now time.Duration) (p *party, leader bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.open[key]; p != nil {
		return p, false
	}
	if ps.open == nil {
		ps.open = map[partyKey]*party{}
	}
	p = &party{formed: now, done: make(chan struct{})}
	ps.open[key] = p
	return p, true
}

// seal makes later callers form a new party.
func (ps *parties) seal(key partyKey, p *party) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.open[key] == p {
		delete(ps.open, key)
	}
}

// lead runs work and shares its result. The others are let go as soon as ctx
// ends, even if work does not heed it, and also if it panics.
func (ps *parties) lead(ctx context.Context, key partyKey, p *party, work func() ([]byte, error)) ([]byte, error) {
	end := func(value []byte, err error) {
		ps.seal(key, p)
		p.once.Do(func() {
			p.value, p.err = bytes.Clone(value), err
			close(p.done)
		})
	}
	leave := func() { end(nil, errLeaderLeft) }
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	value, err := work()
	end(value, err)
	return value, err
}
