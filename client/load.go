package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
)

// notFoundMarker is stored in place of a value that does not exist. Clients of
// all versions must agree on it.
const notFoundMarker = "\x00shoal:not-found:1\x00\xc7\x5e\x91\x0b\xe4\x3a\x68\xfd"

const (
	// refreshPause is how long a client leaves a key alone after a refresh that
	// failed or that another client was making.
	refreshPause = 250 * time.Millisecond
	// refreshOverrun is how long a refresh may go on after the old value expired.
	refreshOverrun = 30 * time.Second
	// maxRefreshes bounds a client's background loads. A key that finds no room
	// is refreshed by a later read, or expires and is loaded as usual.
	maxRefreshes = 256
)

var errLoaderPanicked = errors.New("shoal: the loader panicked")

func isNotFoundMarker(value []byte) bool { return string(value) == notFoundMarker }

// GetOrLoad returns the value of key. If there is none, one caller among all
// clients of the cluster calls load and stores the result for ttl, less some
// [Jitter], while the others wait for it. A ttl of 0 means no expiry.
//
// load runs on the caller's goroutine, for as long as it needs. If it fails,
// panics or is cancelled, that caller gets the error or the panic and one of
// the waiters loads instead. If the key is written or deleted during the load,
// the result is returned to callers who asked before, but is not stored.
func (c *Client) GetOrLoad(
	ctx context.Context, key string, ttl time.Duration,
	load func(ctx context.Context) ([]byte, error), options ...LoadOption,
) (value []byte, err error) {
	defer c.report("GetOrLoad", key, c.begin(), &err)
	if load == nil {
		return nil, errors.New("shoal: GetOrLoad needs a loader")
	}
	j := job{client: c, key: key, ttl: ttl, loader: load}
	if j.loadOptions, err = newLoadOptions(ttl, options); err != nil {
		return nil, err
	}

	bounded, cancel := j.withDownTimeout(ctx)
	item, err := c.read(bounded, key, j.refreshAhead > 0)
	cancel()
	switch {
	case err != nil:
		return j.withoutCache(ctx, err)
	case !item.Found:
		return j.miss(ctx)
	case j.dueForRefresh(item):
		j.startRefresh(ctx)
	}
	return unmark(item.Value)
}

// job is one call of GetOrLoad.
type job struct {
	client *Client
	key    string
	ttl    time.Duration
	loader func(context.Context) ([]byte, error)
	loadOptions
}

func unmark(value []byte) ([]byte, error) {
	if isNotFoundMarker(value) {
		return nil, ErrNotFound
	}
	return value, nil
}

func (j job) withDownTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if j.downAfter == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, j.downAfter)
}

// miss has every caller ask the server itself before it waits with others. Only
// the server knows whether a load under way has been voided by a write.
func (j job) miss(ctx context.Context) ([]byte, error) {
	for {
		bounded, cancel := j.withDownTimeout(ctx)
		l, err := j.client.askLease(bounded, j.key)
		cancel()
		switch {
		case err != nil:
			return j.withoutCache(ctx, err)
		case l.found:
			return unmark(l.value)
		case l.token != "":
			return j.fill(ctx, l)
		}
		if value, err := j.wait(ctx); !errors.Is(err, errStartAgain) {
			return value, err
		}
	}
}

func (j job) wait(ctx context.Context) ([]byte, error) {
	var failure error // of the cache, which each member then meets by its own options
	value, err := j.client.singleFlight(ctx, flightKey{key: j.key}, func(seal func()) ([]byte, error) {
		l, err := j.client.awaitLease(ctx, j.key)
		// Whoever joined by now asked before the load began, and may have its
		// result even if a write keeps that from being stored.
		seal()
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, err
		case err != nil:
			failure = err
			return nil, errStartAgain
		case l.found:
			return unmark(l.value)
		default:
			return j.fill(ctx, l)
		}
	})
	if failure != nil {
		return j.withoutCache(ctx, failure)
	}
	return value, err
}

// withoutCache decides what follows when the cache failed with cause.
func (j job) withoutCache(ctx context.Context, cause error) ([]byte, error) {
	down := errors.Is(cause, ErrUnavailable) || errors.Is(cause, context.DeadlineExceeded)
	if j.downAfter == 0 || !down || ctx.Err() != nil {
		return nil, cause
	}
	for {
		value, err := j.client.singleFlight(ctx, flightKey{key: j.key, down: true}, func(func()) ([]byte, error) { return j.load(ctx) })
		if !errors.Is(err, errStartAgain) {
			return value, err
		}
	}
}

// fill loads under a lease, which ends with it one way or another.
func (j job) fill(ctx context.Context, l *lease) ([]byte, error) {
	held, letGo := context.WithCancel(ctx)
	defer letGo()
	var stored atomic.Bool
	go func() {
		l.keep(held)
		<-held.Done() // also when the caller is cancelled and the loader takes no notice
		if stored.Load() {
			l.hangUp()
		} else {
			l.release()
		}
	}()

	value, err := j.load(ctx)
	entry, ttl := value, j.ttl
	switch {
	case errors.Is(err, ErrNotFound) && j.notFoundTTL > 0:
		entry, ttl = []byte(notFoundMarker), j.notFoundTTL
	case err != nil:
		return nil, err
	}
	// The caller has its value even if the cache cannot take it.
	bounded, cancel := j.withDownTimeout(ctx)
	defer cancel()
	stored.Store(l.store(bounded, entry, jittered(ttl, j.jitter)))
	return value, err
}

func (j job) load(ctx context.Context) (value []byte, err error) {
	c := j.client
	c.counters.loads.Add(1)
	defer c.report("Load", j.key, c.begin(), &err)
	defer func() {
		if err != nil && !errors.Is(err, ErrNotFound) {
			c.counters.loadErrors.Add(1)
		}
	}()
	err = errLoaderPanicked // stands unless the loader returns
	if value, err = j.loader(ctx); err != nil {
		return nil, err
	}
	return value, nil
}

func (j job) dueForRefresh(item near.Item) bool {
	return j.refreshAhead > 0 && holdsValue(item) && !item.Expires.IsZero() && time.Until(item.Expires) < j.refreshAhead
}

func (j job) startRefresh(ctx context.Context) {
	c := j.client
	if _, running := c.refreshing.LoadOrStore(j.key, true); running {
		return
	}
	if c.refreshes.Add(1) > maxRefreshes {
		c.refreshes.Add(-1)
		c.refreshing.Delete(j.key)
		return
	}
	go func() {
		defer c.refreshes.Add(-1)
		defer c.refreshing.Delete(j.key)
		// Nobody waits for this load, so nobody else would ever end it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), j.refreshAhead+refreshOverrun)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		if !j.refresh(ctx) {
			_ = sleep(ctx, min(refreshPause, j.refreshAhead/2))
		}
	}()
}

func (j job) refresh(ctx context.Context) (done bool) {
	l, err := j.client.askLease(ctx, j.key, "REFRESH", millis(j.refreshAhead))
	if err != nil || l.token == "" {
		return false
	}
	loader := j.loader
	j.loader = func(ctx context.Context) (value []byte, err error) {
		defer func() { // no caller is there to recover it
			if p := recover(); p != nil {
				err = fmt.Errorf("%w: %v", errLoaderPanicked, p)
			}
		}()
		return loader(ctx)
	}
	_, err = j.fill(ctx, l)
	return err == nil
}
