package client

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/shoal-cache/shoal/client/internal/flight"
	"github.com/shoal-cache/shoal/client/internal/lease"
	"github.com/shoal-cache/shoal/client/internal/tags"
)

// This file and the other load files do what GetOrLoad and GetOrLoadMany do after a miss.
// One key is a batch of one. Two rules hold throughout:
//   - A job never waits for another while it holds a lease, so batches cannot deadlock.
//   - A caller gets only what was read from the cache, or began to load, after its call began.
//     So it never gets a value from before a Del or an Invalidate that had returned by then.

const (
	// headStart is how long a batch whose first key is being loaded leaves the others
	// to that loader, which is probably asking for them at this moment.
	headStart = 25 * time.Millisecond
	// staleReadLimit bounds the read of a stale value for a caller whose deadline has passed.
	staleReadLimit = 250 * time.Millisecond
	// maxRemembered bounds the keys of which a client remembers a failure, or that tags vouched for them.
	maxRemembered = 10_000
)

// loading is what the jobs of one client share.
type loading struct {
	leases  *lease.Leases
	indexes tags.Indexes
	flights flight.Group[flightKey, outcomes]

	failures    func() *otter.Cache[string, sharedFailure]
	vouched     func() *otter.Cache[taggedKey, vouchedAt]
	invalidated atomic.Int64 // when this client last invalidated a tag, on its clock

	refreshing sync.Map     // keys that are being refreshed ahead of their expiry
	refreshes  atomic.Int32 // the loads that do that
	detached   atomic.Int32
}

func (c *Client) newLoading() *loading {
	return &loading{
		leases:   lease.New(c.ctx, c.router, failure),
		indexes:  tags.Indexes{Router: c.router, Failure: failure},
		failures: madeOnFirstUse[string, sharedFailure](),
		vouched:  madeOnFirstUse[taggedKey, vouchedAt](),
	}
}

func madeOnFirstUse[K comparable, V any]() func() *otter.Cache[K, V] {
	return sync.OnceValue(func() *otter.Cache[K, V] { return otter.Must(&otter.Options[K, V]{MaximumSize: maxRemembered}) })
}

type loader func(ctx context.Context, keys []string) (map[string][]byte, error)

// job is one call of GetOrLoad, or one batch of GetOrLoadMany.
type job struct {
	client *Client
	*loading
	loadOptions
	ttl    time.Duration
	loader loader
	began  time.Time
}

func (c *Client) newJob(ttl time.Duration, o loadOptions, load loader) *job {
	return &job{client: c, loading: c.loading, loadOptions: o, ttl: ttl, loader: load, began: time.Now()}
}

// outcome is what became of one key.
type outcome struct {
	value  []byte
	err    error // ErrNotFound, unless something failed
	failed culprit
}

type culprit uint8

const (
	nobody culprit = iota
	theLoader
	theCache
)

func outcomeOf(stored []byte) outcome {
	if isNotFoundMarker(stored) {
		return outcome{err: ErrNotFound}
	}
	return outcome{value: stored}
}

// outcomes lacks the keys that are still pending.
type outcomes map[string]outcome

func (got outcomes) fail(keys []string, who culprit, err error) outcomes {
	for _, key := range keys {
		got[key] = outcome{err: err, failed: who}
	}
	return got
}

// where returns the keys whose outcomes match, in order.
func (got outcomes) where(match func(outcome) bool) (keys []string) {
	for key, o := range got {
		if match(o) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func hasFailed(o outcome) bool { return o.failed != nobody }

func (got outcomes) failure() error {
	if keys := got.where(hasFailed); len(keys) > 0 {
		return got[keys[0]].err
	}
	return nil
}

func (got outcomes) pending(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, settled := got[key]
		return settled
	})
}

func (o outcome) clone() outcome {
	o.value = bytes.Clone(o.value)
	return o
}

// run takes the readings of distinct keys that were no plain hits, and goes on until every key has an outcome or one has failed.
func (j *job) run(ctx context.Context, readings []reading) (outcomes, error) {
	got := outcomes{}
	usable := func(r reading) bool { return r.err == nil && r.Found && !r.endsWithin(j.grace) }
	for _, r := range readings {
		if r.err != nil {
			got[r.key] = outcome{err: r.err, failed: theCache}
		} else if usable(r) {
			got[r.key] = outcomeOf(r.Value)
		}
	}
	j.startRefresh(ctx, keysOfReadings(readings, usable))

	keys := keysOfReadings(readings, func(reading) bool { return true })
	for step := j.askFirst; ; step = j.waitWithOthers {
		j.loadWithoutCache(ctx, got)
		pending := got.pending(keys)
		if len(pending) == 0 || got.failure() != nil {
			break
		}
		if err := j.interrupted(ctx); err != nil {
			got.fail(pending, theCache, err)
			break
		}
		maps.Copy(got, step(ctx, pending))
	}

	err := got.failure()
	if err != nil && j.grace > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		// A database that hangs has failed too.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), staleReadLimit)
		defer cancel()
		got.fail(got.pending(keys), theLoader, err)
		j.useStale(last, got, got.where(hasFailed))
		err = got.failure()
	}
	return got, err
}

func (j *job) interrupted(ctx context.Context) error {
	if j.client.ctx.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// pause ends early if the job is interrupted.
func (j *job) pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-j.client.ctx.Done():
	}
}

// askFirst has every caller ask the server itself before it waits with others. Only
// the server knows whether a load under way has been voided by a write.
//
// The first key is asked for alone. Otherwise the callers of one batch would each
// win a few of its keys, and each would call the loader.
func (j *job) askFirst(ctx context.Context, keys []string) outcomes {
	if got := j.recentFailures(keys); len(got) > 0 {
		return j.orStale(ctx, got)
	}
	asked := time.Now()
	first := j.ask(ctx, keys[:1])
	if len(keys) > 1 && isBusy(first[0]) {
		j.pause(ctx, headStart+min(2*time.Since(asked), 4*headStart))
	}
	return j.settle(ctx, append(first, j.ask(ctx, keys[1:])...))
}

func (j *job) ask(ctx context.Context, keys []string) []lease.Answer {
	var up []string
	var down []lease.Answer
	for _, key := range keys {
		if err := j.client.knownDown(key, j.loadOptions); err != nil {
			down = append(down, lease.Answer{Key: key, Err: err})
		} else {
			up = append(up, key)
		}
	}
	ctx, cancel := j.withDownTimeout(ctx)
	defer cancel()
	return append(j.leases.Ask(ctx, up, j.grace), down...)
}

// isFresh reports whether the answer has a value that is not in its grace.
func isFresh(a lease.Answer) bool { return a.Value != nil && (!a.Due || isNotFoundMarker(a.Value)) }

// isBusy reports whether someone else is loading the key.
func isBusy(a lease.Answer) bool { return a.Err == nil && a.Lease == nil && !isFresh(a) }

// settle takes the values among answers, and loads the keys that came with a lease.
func (j *job) settle(ctx context.Context, answers []lease.Answer) outcomes {
	got := outcomes{}
	var fresh, wanted []lease.Answer
	for _, a := range answers {
		switch {
		case a.Err != nil:
			got[a.Key] = outcome{err: a.Err, failed: theCache}
		case isFresh(a):
			fresh = append(fresh, a)
		default:
			wanted = append(wanted, a)
		}
	}
	j.giveBack(lease.Granted(fresh))
	maps.Copy(got, j.accept(ctx, fresh))
	maps.Copy(got, j.fill(ctx, lease.Granted(wanted)))
	return j.orStale(ctx, got)
}

func (j *job) giveBack(held []*lease.Lease) {
	if len(held) > 0 {
		go j.leases.Release(held)
	}
}

// accept returns the values that this job can use. It deletes the others, whose keys so stay pending.
func (j *job) accept(ctx context.Context, fresh []lease.Answer) outcomes {
	ctx, cancel := j.withDownTimeout(ctx)
	defer cancel()
	got, values := outcomes{}, map[string][]byte{}
	for _, a := range fresh {
		values[a.Key] = a.Value
	}
	unusable, err := j.unusable(ctx, values)
	if err != nil {
		return got.fail(slices.Collect(maps.Keys(values)), theCache, err)
	}
	for key, value := range values {
		if _, refused := unusable[key]; !refused {
			got[key] = outcomeOf(value)
		}
	}
	if len(unusable) > 0 {
		keys := slices.Collect(maps.Keys(unusable))
		if err := j.client.wrote(ctx, batchFailure(j.leases.Drop(ctx, unusable)), keys...); err != nil {
			got.fail(keys, theCache, err)
		}
	}
	return got
}

// unusable returns the values that the job's codec cannot decode, or that its tags do not vouch for.
func (j *job) unusable(ctx context.Context, values map[string][]byte) (map[string][]byte, error) {
	var vouched tags.Vouched
	if len(j.tags) > 0 {
		var err error
		if vouched, err = j.indexes.Read(ctx, j.tags, slices.Collect(maps.Keys(values))); err != nil {
			return nil, err
		}
	}
	unusable := map[string][]byte{}
	for key, value := range values {
		if untrusted := len(j.tags) > 0 && !vouched.Has(key, value); untrusted || !j.canDecode(value) {
			unusable[key] = value
		}
	}
	return unusable, nil
}

// orStale replaces the loader's failures with stale values, if the job allows that.
func (j *job) orStale(ctx context.Context, got outcomes) outcomes {
	if j.grace > 0 {
		ctx, cancel := j.withDownTimeout(ctx)
		defer cancel()
		j.useStale(ctx, got, got.where(func(o outcome) bool { return o.failed == theLoader }))
	}
	return got
}

// useStale reads the keys anew: one may have been deleted during the load, or its grace may be over.
func (j *job) useStale(ctx context.Context, got outcomes, keys []string) {
	values := j.client.readFromMasters(ctx, keys)
	unusable, err := j.unusable(ctx, values)
	for key, value := range values {
		if _, refused := unusable[key]; err == nil && !refused {
			got[key] = outcomeOf(value)
		}
	}
}
