package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/client/internal/lease"
)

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

// startRefresh reloads in the background those keys that this client is not refreshing yet.
func (j *job) startRefresh(ctx context.Context, keys []string) {
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, running := j.refreshing.LoadOrStore(key, true)
		return running
	})
	if len(keys) == 0 {
		return
	}
	end := func() {
		j.refreshes.Add(-1)
		for _, key := range keys {
			j.refreshing.Delete(key)
		}
	}
	if j.refreshes.Add(1) > maxRefreshes {
		end()
		return
	}
	// Nobody waits for this load, so only a limit would ever end it.
	refresher := *j
	refresher.loadLimit = cmp.Or(j.loadLimit, j.refreshAhead+refreshOverrun)
	go func() {
		defer end()
		ctx, cancel := j.background(ctx)
		defer cancel()
		if !refresher.refresh(ctx, keys) {
			j.pause(ctx, min(refreshPause, j.refreshAhead/2))
		}
	}()
}

// refresh leaves a batch to whoever has its first key, as askFirst does.
func (j *job) refresh(ctx context.Context, keys []string) (done bool) {
	window := j.grace + j.refreshAhead
	answers := j.leases.Ask(ctx, keys[:1], window)
	if first := answers[0]; len(keys) > 1 && first.Lease == nil {
		j.pause(ctx, headStart)
	}
	answers = append(answers, j.leases.Ask(ctx, keys[1:], window)...)
	got := j.fill(ctx, lease.Granted(answers))
	return len(got.where(func(o outcome) bool { return o.err == nil })) == len(keys)
}
