package client

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/shoal-cache/shoal/client/internal/flight"
	"github.com/shoal-cache/shoal/client/internal/lease"
	"github.com/shoal-cache/shoal/slots"
)

// A waiter that the server cannot hold asks again and again, ever more slowly.
const (
	firstPoll   = 2 * time.Millisecond
	slowestPoll = 50 * time.Millisecond
)

// flightKey brings together the jobs that wait for one key, and for which the same outcomes are right.
type flightKey struct {
	key              string
	uncached         bool
	tags, codec      string
	grace, downAfter time.Duration
	shareErrors      bool
}

func (j *job) flightKey(key string) flightKey {
	return flightKey{key: key, tags: j.tagSet, codec: j.codec, grace: j.grace, downAfter: j.downAfter, shareErrors: j.shareErrors}
}

// waitWithOthers waits for the first key, in a flight, so that a thousand callers cost
// one connection. Its leader then settles what it can of the rest.
func (j *job) waitWithOthers(ctx context.Context, keys []string) (got outcomes) {
	f := j.flights.Join(j.flightKey(keys[0]))
	shared, leads, _ := f.Wait(ctx, j.client.ctx.Done()) // run notices an interruption
	if !leads {
		return shared.copyOf(keys)
	}
	f.Lead(ctx, func(land func(outcomes)) {
		first := j.await(ctx, keys[0])
		// A value may have been read before the last member joined, and deleted since. A lease
		// is safe: its load begins after the seal, even if a write keeps that from being stored.
		var answers []lease.Answer
		if shared := f.Seal(); shared && isFresh(first) {
			j.giveBack(lease.Granted([]lease.Answer{first}))
			answers = j.ask(ctx, keys)
		} else if answers = []lease.Answer{first}; first.Err == nil {
			answers = append(answers, j.ask(ctx, keys[1:])...)
		}
		got = j.settle(ctx, answers)
		j.share(ctx, f, keys[0], got, land)
	})
	return got
}

// await returns once the key has a fresh value or a lease, or there is an error.
func (j *job) await(ctx context.Context, key string) lease.Answer {
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		if a := j.leases.Await(ctx, key, j.grace); !isBusy(a) {
			return a
		}
		j.pause(ctx, pause)
	}
}

// share lands a flight, unless its leader gave up or has only a failure of its own to show.
func (j *job) share(ctx context.Context, f *flight.Flight[flightKey, outcomes], key string, got outcomes, land func(outcomes)) {
	private := func(o outcome) bool { return o.failed == theLoader && !j.shareErrors }
	if others := f.Seal(); !others || gaveUp(ctx) || private(got[key]) {
		return
	}
	land(got.copyOf(got.where(func(o outcome) bool { return !private(o) })))
}

func (got outcomes) copyOf(keys []string) outcomes {
	copied := outcomes{}
	for _, key := range keys {
		if o, ok := got[key]; ok {
			copied[key] = o.clone()
		}
	}
	return copied
}

// loadWithoutCache replaces the cache's failures to answer with loads, if the job allows that.
func (j *job) loadWithoutCache(ctx context.Context, got outcomes) {
	if j.downAfter == 0 {
		return
	}
	isDown := func(o outcome) bool {
		return o.failed == theCache && (errors.Is(o.err, ErrUnavailable) || errors.Is(o.err, context.DeadlineExceeded))
	}
	for keys := got.where(isDown); len(keys) > 0; keys = got.where(isDown) {
		if err := j.interrupted(ctx); err != nil {
			got.fail(keys, theCache, err)
			return
		}
		loaded := j.loadWithOthers(ctx, keys)
		if maps.Copy(got, loaded); loaded.failure() != nil {
			got.fail(got.where(isDown), theLoader, loaded.failure())
		}
	}
}

// loadWithOthers is a flight that can be joined while it loads. With no cache to ask,
// it knows only of this client's own writes.
func (j *job) loadWithOthers(ctx context.Context, keys []string) outcomes {
	if got := j.recentFailures(keys); len(got) > 0 {
		return got
	}
	key := j.flightKey(keys[0])
	key.uncached, key.grace, key.downAfter = true, 0, 0
	f := j.flights.Join(key)
	var unchanged []string
	for _, key := range keys {
		if !j.changedSince(key, f.Formed) {
			unchanged = append(unchanged, key)
		}
	}
	shared, leads, _ := f.Wait(ctx, j.client.ctx.Done())
	if !leads {
		return shared.copyOf(unchanged)
	}
	return j.detachable(ctx, func(ctx context.Context) (got outcomes) {
		f.Lead(ctx, func(land func(outcomes)) {
			got = j.load(ctx, keys, j.rememberFailure)
			j.share(ctx, f, keys[0], got, land)
		})
		return got
	})
}

func (j *job) changedSince(key string, since time.Time) bool {
	last := j.client.lastWriteTo(slots.Of(key))
	if len(j.tags) > 0 {
		last = max(last, time.Duration(j.invalidated.Load()))
	}
	return last > since.Sub(j.client.born)
}
