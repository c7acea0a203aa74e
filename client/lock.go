package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	firstLockPause = 2 * time.Millisecond
	maxLockPause   = 100 * time.Millisecond
	// unlockGrace is how long Unlock goes on waiting once its context has ended.
	unlockGrace = time.Second
)

// Lock is a held lock: a key that holds a random token and expires. It is lost
// when it expires or is evicted, whatever its holder is doing at the time, so it
// prevents wasted work and is no substitute for a transaction.
type Lock struct {
	client     *Client
	key, token string
	heldUntil  atomic.Int64 // on the client's clock; it cannot have expired before then
}

// TryLock takes the lock named key for ttl, or returns [ErrLocked].
func (c *Client) TryLock(ctx context.Context, key string, ttl time.Duration) (lock *Lock, err error) {
	defer c.report("TryLock", key, c.begin(ctx, "SET"), &err)
	return c.tryLock(ctx, key, ttl)
}

// Lock takes the lock named key for ttl, trying until it is free or ctx ends.
// Waiters are not served in order.
func (c *Client) Lock(ctx context.Context, key string, ttl time.Duration) (lock *Lock, err error) {
	defer c.report("Lock", key, c.begin(ctx, "SET"), &err)
	for pause := firstLockPause; ; pause = min(2*pause, maxLockPause) {
		if lock, err := c.tryLock(ctx, key, ttl); !errors.Is(err, ErrLocked) {
			return lock, err
		}
		if err := sleep(ctx, pause/2+mathrand.N(pause/2)); err != nil {
			return nil, err
		}
	}
}

func (c *Client) tryLock(ctx context.Context, key string, ttl time.Duration) (*Lock, error) {
	if err := checkPositiveTTL(ttl); err != nil {
		return nil, err
	}
	lock := &Lock{client: c, key: key, token: rand.Text()}
	err := lock.take(ctx, ttl)
	if errors.Is(err, ErrUnknownOutcome) {
		// It may have been taken, and nobody would release it.
		go func() { _ = lock.release(c.ctx) }()
	}
	if err != nil {
		return nil, err
	}
	return lock, nil
}

func (l *Lock) take(ctx context.Context, ttl time.Duration) error {
	taken, uncertain, err := l.set(ctx, ttl, "NX")
	if err == nil && !taken && uncertain { // the holder may be an earlier attempt of this call
		if taken, _, err = l.set(ctx, ttl, "IFEQ", l.token); err != nil && !errors.Is(err, ErrUnknownOutcome) {
			// Not wrapped: ErrUnavailable would claim that nothing was applied.
			err = fmt.Errorf("%w: %s", ErrUnknownOutcome, err.Error())
		}
	}
	if err == nil && !taken {
		return ErrLocked
	}
	return err
}

// Extend makes the lock last for ttl from now, or returns [ErrLockLost].
func (l *Lock) Extend(ctx context.Context, ttl time.Duration) (err error) {
	defer l.client.report("Extend", l.key, l.client.begin(ctx, "SET"), &err)
	if err := checkPositiveTTL(ttl); err != nil {
		return err
	}
	held, _, err := l.set(ctx, ttl, "IFEQ", l.token)
	if err == nil && !held {
		return ErrLockLost
	}
	return err
}

// set stores the token if a condition of SET holds.
func (l *Lock) set(ctx context.Context, ttl time.Duration, condition ...string) (stored, uncertain bool, err error) {
	asked := l.client.clock()
	req, err := l.send(ctx, append([]string{"SET", l.key, l.token, "PX", millis(ttl)}, condition...)...)
	if stored = err == nil && req.Reply.Kind != resp.Null; stored {
		l.heldUntil.Store(int64(asked + min(ttl, math.MaxInt64-asked)))
	}
	return stored, req.Uncertain, err
}

// Unlock releases the lock, or returns [ErrLockLost]. It never releases a lock
// that someone else has taken since.
//
// It works also if ctx has ended, so that it can be deferred. It then waits for
// a second at most, and goes on trying in the background.
func (l *Lock) Unlock(ctx context.Context) (err error) {
	defer l.client.report("Unlock", l.key, l.client.begin(ctx, "DELEX"), &err)
	if ctx.Done() == nil {
		return l.release(ctx)
	}
	done := make(chan error, 1)
	go func() { done <- l.release(context.WithoutCancel(ctx)) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(unlockGrace):
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, ctx.Err())
	}
}

func (l *Lock) release(ctx context.Context) error {
	wasHeld := int64(l.client.clock()) < l.heldUntil.Load()
	req, err := l.send(ctx, "DELEX", l.key, "IFEQ", l.token)
	if err != nil {
		return err
	}
	l.heldUntil.Store(0)
	// A repeat finds nothing if the attempt before it has released the lock.
	if released := req.Reply.Int == 1 || req.Uncertain && wasHeld; !released {
		return ErrLockLost
	}
	return nil
}

// send runs a command that may be repeated, since only this Lock has the token.
func (l *Lock) send(ctx context.Context, args ...string) (route.Request, error) {
	req := route.Request{Wire: resp.Command(args...), Slot: slots.Of(l.key), Write: true, Repeatable: true}
	l.client.router.Do(ctx, &req)
	return req, l.client.wrote(ctx, failure(&req), l.key)
}
