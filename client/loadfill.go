package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client/internal/lease"
	"github.com/shoal-cache/shoal/client/internal/tags"
)

const (
	// maxDetached bounds a client's detached loads. Any more end with their callers.
	maxDetached = 4096
	// renewTagsEvery counts extensions of the leases.
	renewTagsEvery = int(tags.RenewEvery / lease.ExtendEvery)
)

var errLoaderPanicked = errors.New("shoal: the loader panicked")

func keysOfLeases(held []*lease.Lease) []string {
	keys := make([]string, len(held))
	for i, l := range held {
		keys[i] = l.Key
	}
	return keys
}

// fill loads under leases, which end with it one way or another.
func (j *job) fill(ctx context.Context, held []*lease.Lease) outcomes {
	got := j.sharedFailures(ctx, keysOfLeases(held))
	var wanted, spare []*lease.Lease
	for _, l := range held {
		if _, backsOff := got[l.Key]; backsOff || j.interrupted(ctx) != nil {
			spare = append(spare, l)
		} else {
			wanted = append(wanted, l)
		}
	}
	j.giveBack(spare)
	if len(wanted) > 0 {
		maps.Copy(got, j.detachable(ctx, func(ctx context.Context) outcomes { return j.loadAndStore(ctx, wanted) }))
	}
	return got
}

// detachable runs work, which with Detach goes on after the job is interrupted. Then there are no outcomes.
func (j *job) detachable(ctx context.Context, work func(context.Context) outcomes) outcomes {
	if j.loadLimit == 0 {
		return work(ctx)
	}
	if j.detached.Add(1) > maxDetached {
		j.detached.Add(-1)
		return work(ctx)
	}
	done := make(chan outcomes, 1)
	go func() {
		defer j.detached.Add(-1)
		ctx, cancel := j.background(ctx)
		defer cancel()
		done <- work(ctx)
	}()
	select {
	case got := <-done:
		if j.client.ctx.Err() == nil {
			return got
		}
	case <-ctx.Done():
	case <-j.client.ctx.Done():
	}
	return nil
}

// background returns a context with the values of ctx, which only Close ends.
func (j *job) background(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(j.client.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (j *job) loadAndStore(ctx context.Context, held []*lease.Lease) outcomes {
	keys := keysOfLeases(held)
	var tagged *tags.Load
	if len(j.tags) > 0 {
		tagged = j.indexes.NewLoad(j.tags, keys)
	}
	holding, letGo := context.WithCancel(ctx)
	defer letGo()
	var stored sync.Map // of *lease.Lease
	go func() {
		j.keep(holding, held, tagged)
		<-holding.Done() // also when the caller is cancelled and the loader takes no notice
		var unused []*lease.Lease
		for _, l := range held {
			if _, ok := stored.Load(l); ok {
				l.Close()
			} else {
				unused = append(unused, l)
			}
		}
		j.leases.Release(unused)
	}()

	if tagged != nil {
		bounded, cancel := j.withDownTimeout(ctx)
		defer cancel()
		// A cache that is full takes no value either, and the caller still gets its own.
		if err := tagged.Enter(bounded); err != nil && !isOutOfMemory(err) {
			return outcomes{}.fail(keys, theCache, err)
		}
	}
	got := j.load(ctx, keys, j.publishFailure)
	// The caller has its values even if the cache cannot take them.
	for _, l := range j.store(ctx, j.entries(held, got), tagged) {
		stored.Store(l, true)
	}
	return got
}

func isOutOfMemory(err error) bool {
	reply, ok := errors.AsType[ServerError](err)
	return ok && strings.HasPrefix(string(reply), "OOM")
}

// keep extends the leases until ctx ends or all are found void.
func (j *job) keep(ctx context.Context, held []*lease.Lease, tagged *tags.Load) {
	ticker := time.NewTicker(lease.ExtendEvery)
	defer ticker.Stop()
	for tick := 1; len(held) > 0; tick++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		case <-j.client.ctx.Done():
			return
		}
		// A shard that is down must not let the leases on the others lapse.
		round, cancel := context.WithTimeout(ctx, lease.ExtendEvery)
		if held = j.leases.Extend(round, held); tagged != nil && tick%renewTagsEvery == 0 {
			tagged.Renew(round)
		}
		cancel()
	}
}

// load calls the loader. With ShareErrors it has tell pass on a failure or a panic,
// unless that may be due to the caller's giving up.
func (j *job) load(ctx context.Context, keys []string, tell func(context.Context, []string, error)) outcomes {
	values, err := func() (values map[string][]byte, err error) {
		c := j.client
		c.counters.loads.Add(1)
		defer func() {
			if err == nil || errors.Is(err, ErrNotFound) {
				return
			}
			if c.counters.loadErrors.Add(1); j.shareErrors && !gaveUp(ctx) {
				tell(ctx, keys, err)
			}
		}()
		defer c.report("Load", soleKey(keys), c.begin(ctx, ""), &err)
		err = errLoaderPanicked // stands unless the loader returns
		return j.callLoader(ctx, slices.Clone(keys))
	}()

	got := make(outcomes, len(keys))
	if err == nil {
		err = ErrNotFound
	} else if !errors.Is(err, ErrNotFound) {
		return got.fail(keys, theLoader, err)
	}
	for _, key := range keys {
		if value, present := values[key]; present {
			got[key] = outcome{value: value}
		} else {
			got[key] = outcome{err: err}
		}
	}
	return got
}

// gaveUp looks at the deadline too: a socket that was given it often times out before ctx ends.
func gaveUp(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return ctx.Err() != nil || has && time.Until(deadline) <= 0
}

// callLoader treats a load with a limit as one that may have no caller: nobody would
// recover its panic, or give up on a loader that takes no notice of its context.
func (j *job) callLoader(ctx context.Context, keys []string) (map[string][]byte, error) {
	if j.loadLimit == 0 {
		return j.loader(ctx, keys)
	}
	ctx, cancel := context.WithTimeout(ctx, j.loadLimit)
	defer cancel()
	type result struct {
		values map[string][]byte
		err    error
	}
	done := make(chan result, 1)
	go func() {
		r := result{err: errLoaderPanicked}
		defer func() {
			if p := recover(); p != nil {
				r.err = fmt.Errorf("%w: %v", errLoaderPanicked, p)
			}
			done <- r
		}()
		r.values, r.err = j.loader(ctx, keys)
	}()
	select {
	case r := <-done:
		return r.values, r.err
	case <-ctx.Done():
		return nil, fmt.Errorf("shoal: the load was given up: %w", ctx.Err())
	}
}

// entries decides what to store of a load.
func (j *job) entries(held []*lease.Lease, got outcomes) (entries []lease.Entry) {
	for _, l := range held {
		e := lease.Entry{Lease: l, Value: []byte(notFoundMarker)}
		switch o := got[l.Key]; {
		case hasFailed(o):
			continue
		case o.err == nil && j.ttl == 0:
			e.Value = o.value
		case o.err == nil:
			e.Value, e.TTL = o.value, jittered(j.ttl, j.jitter)+j.grace
		case j.notFoundTTL > 0:
			e.TTL = jittered(j.notFoundTTL, j.jitter)
		case j.grace > 0:
			// The source no longer has it, so a later failure must not bring the stale value back.
			e.TTL = time.Millisecond
		default:
			continue
		}
		entries = append(entries, e)
	}
	return entries
}

// store returns the leases whose values are known to have been stored.
func (j *job) store(ctx context.Context, entries []lease.Entry, tagged *tags.Load) (stored []*lease.Lease) {
	if len(entries) == 0 {
		return nil
	}
	ctx, cancel := j.withDownTimeout(ctx)
	defer cancel()
	var keys []string
	for _, e := range entries {
		keys = append(keys, e.Lease.Key)
	}
	var err error
	defer j.client.report("Store", soleKey(keys), j.client.begin(ctx, entries[0].Lease.StoreCommand()), &err)
	if tagged != nil {
		if entries, err = vouchFor(ctx, tagged, entries); err != nil {
			return nil
		}
	}
	reqs := j.leases.Store(ctx, entries)
	err = j.client.wrote(ctx, batchFailure(reqs), keys...)
	for i, e := range entries {
		if reqs[i].Reply.Int == 1 {
			stored = append(stored, e.Lease)
		}
	}
	return stored
}

// vouchFor returns the entries that no tag has lost during the load.
func vouchFor(ctx context.Context, tagged *tags.Load, entries []lease.Entry) ([]lease.Entry, error) {
	values := make(map[string][]byte, len(entries))
	var longest time.Duration
	for _, e := range entries {
		values[e.Lease.Key], longest = e.Value, max(longest, e.TTL)
	}
	if slices.ContainsFunc(entries, func(e lease.Entry) bool { return e.TTL == 0 }) {
		longest = 0
	}
	lost, err := tagged.Vouch(ctx, values, longest)
	return slices.DeleteFunc(entries, func(e lease.Entry) bool { return lost[e.Lease.Key] }), err
}
