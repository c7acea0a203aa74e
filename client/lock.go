package client

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
)

const (
	firstLockPause = 2 * time.Millisecond
	maxLockPause   = 100 * time.Millisecond
)

// Lock is a held lock: a key that holds a random token and expires. It is lost
// when it expires or is evicted, whatever its holder is doing at the time, so it
// prevents wasted work and is no substitute for a transaction.
type Lock struct {
	client     *Client
	key, token string
}

// TryLock takes the lock named key for ttl, or returns [ErrLocked].
func (c *Client) TryLock(ctx context.Context, key string, ttl time.Duration) (lock *Lock, err error) {
	defer c.report("TryLock", key, c.begin(), &err)
	return c.tryLock(ctx, key, ttl)
}

// Lock takes the lock named key for ttl, trying until it is free or ctx ends.
// Waiters are not served in order.
func (c *Client) Lock(ctx context.Context, key string, ttl time.Duration) (lock *Lock, err error) {
	defer c.report("Lock", key, c.begin(), &err)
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
	reply, err := c.write(ctx, key, resp.Command("SET", key, lock.token, "NX", "PX", millis(ttl)))
	if errors.Is(err, ErrUnknownOutcome) {
		// It may have been taken, and nobody would release it.
		go func() { _ = lock.release(c.ctx) }()
	}
	if err != nil {
		return nil, err
	}
	if reply.Kind == resp.Null {
		return nil, ErrLocked
	}
	return lock, nil
}

// Extend makes the lock last for ttl from now, or returns [ErrLockLost].
func (l *Lock) Extend(ctx context.Context, ttl time.Duration) (err error) {
	defer l.client.report("Extend", l.key, l.client.begin(), &err)
	if err := checkPositiveTTL(ttl); err != nil {
		return err
	}
	reply, err := l.client.write(ctx, l.key, resp.Command("SET", l.key, l.token, "IFEQ", l.token, "PX", millis(ttl)))
	if err == nil && reply.Kind == resp.Null {
		return ErrLockLost
	}
	return err
}

// Unlock releases the lock, or returns [ErrLockLost]. It never releases a lock
// that someone else has taken since.
func (l *Lock) Unlock(ctx context.Context) (err error) {
	defer l.client.report("Unlock", l.key, l.client.begin(), &err)
	return l.release(ctx)
}

func (l *Lock) release(ctx context.Context) error {
	reply, err := l.client.write(ctx, l.key, resp.Command("DELEX", l.key, "IFEQ", l.token))
	if err == nil && reply.Int == 0 {
		return ErrLockLost
	}
	return err
}
