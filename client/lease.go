package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// A loader that dies frees its lease at once, with its connection. leaseHold
	// is how long one that freezes, or whose host vanishes, keeps others waiting.
	leaseHold   = 4 * time.Second
	extendEvery = time.Second
	leaseWait   = 10 * time.Second // of one LEASE.GET; a waiter then asks again
	// crowdedPause spaces out the questions of a waiter that got no connection.
	crowdedPause = 50 * time.Millisecond
)

// lease is an answer to LEASE.GET: a value, a token, both (refresh) or neither (busy).
type lease struct {
	client *Client
	key    string
	value  []byte
	found  bool
	token  string
	hangUp func() // lets go of the private connection on which the token lives
}

func (c *Client) leaseRequest(key string, options ...string) route.Request {
	args := append([]string{"LEASE.GET", key, "HOLD", millis(leaseHold)}, options...)
	// Not a write: a token whose reply was lost dies with the connection.
	return route.Request{Wire: resp.Command(args...), Slot: slots.Of(key)}
}

func (c *Client) leaseFrom(key string, req *route.Request, hangUp func()) (*lease, error) {
	const value, token = 1, 2
	l := &lease{
		client: c, key: key, hangUp: hangUp,
		value: req.Reply.At(value).Bytes, found: req.Reply.At(value).Kind == resp.Text,
		token: req.Reply.At(token).String(),
	}
	if l.token == "" {
		hangUp()
	}
	err := failure(req)
	if reply, ok := errors.AsType[ServerError](err); ok && strings.HasPrefix(string(reply), "ERR unknown command") {
		err = fmt.Errorf("shoal: GetOrLoad needs a Shoal server: %w", err)
	}
	return l, err
}

// askLease does not wait for another's load, and so can use the shared
// connection. That outlives the caller, so a token that comes late is given back.
func (c *Client) askLease(ctx context.Context, key string, options ...string) (*lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type answer struct {
		lease *lease
		err   error
	}
	answers := make(chan answer)
	go func() {
		req := c.leaseRequest(key, options...)
		c.router.Do(c.ctx, &req)
		l, err := c.leaseFrom(key, &req, func() {})
		if err != nil && c.ctx.Err() != nil {
			err = ErrClosed
		}
		select {
		case answers <- answer{l, err}:
		case <-ctx.Done():
			l.release()
		}
	}()
	select {
	case a := <-answers:
		return a.lease, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// awaitLease parks in the server until it has a value or a token.
func (c *Client) awaitLease(ctx context.Context, key string) (*lease, error) {
	for {
		req := c.leaseRequest(key, "WAIT", millis(leaseWait))
		hangUp := c.router.DoBlocking(ctx, &req)
		l, err := c.leaseFrom(key, &req, hangUp)
		if errors.Is(err, route.ErrTooManyBlocked) {
			if err = sleep(ctx, crowdedPause); err == nil {
				l, err = c.askLease(ctx, key)
			}
		}
		if err != nil || l.found || l.token != "" {
			return l, err
		}
	}
}

// keep extends the lease until ctx ends or the token is found void.
func (l *lease) keep(ctx context.Context) {
	for sleep(ctx, extendEvery) == nil {
		req := route.Request{Wire: resp.Command("LEASE.EXTEND", l.key, l.token, millis(leaseHold)), Slot: slots.Of(l.key)}
		l.client.router.Do(ctx, &req)
		if errors.Is(req.Err, ErrClosed) || req.Err == nil && req.Reply.Int == 0 {
			return
		}
	}
}

// store reports whether the value is known to have been stored.
func (l *lease) store(ctx context.Context, value []byte, ttl time.Duration) bool {
	var err error
	defer l.client.report("Store", l.key, l.client.begin(), &err)
	reply, err := l.client.write(ctx, l.key, storeCommand(value, ttl, "LEASE.SET", l.key, l.token))
	return reply.Int == 1
}

// release passes the token, if any, to the next waiter. If that fails it expires.
func (l *lease) release() {
	if l.token == "" {
		return
	}
	req := route.Request{Wire: resp.Command("LEASE.RELEASE", l.key, l.token), Slot: slots.Of(l.key)}
	l.client.router.Do(l.client.ctx, &req)
	l.hangUp()
}
