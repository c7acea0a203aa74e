package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// notFoundMarker is stored in place of a value that does not exist. Clients of
// all versions must agree on it.
const notFoundMarker = "\x00shoal:not-found:1\x00\xc7\x5e\x91\x0b\xe4\x3a\x68\xfd"

// maxBatch is the most leases that a call holds at once. Far more could lapse while the last are still being granted.
const maxBatch = 2000

var errNoLoader = errors.New("shoal: the loader is nil")

func isNotFoundMarker(value []byte) bool { return string(value) == notFoundMarker }

// GetOrLoad returns the value of key. If there is none, one caller among all
// clients of the cluster calls load and stores the result for ttl, less some
// [Jitter], while the others wait for it. A ttl of 0 means no expiry.
//
// load runs on the caller's goroutine, for as long as it needs. If it fails,
// panics or is cancelled, that caller gets the error or the panic and one of
// the waiters loads instead; [ShareErrors] and [Detach] change that. If the key
// is written or deleted during the load, the result is returned to callers who
// asked before, but is not stored.
func (c *Client) GetOrLoad(
	ctx context.Context, key string, ttl time.Duration,
	load func(ctx context.Context) ([]byte, error), options ...LoadOption,
) (value []byte, err error) {
	defer c.report("GetOrLoad", key, c.begin(ctx, "GET"), &err)
	if load == nil {
		return nil, errNoLoader
	}
	o, err := newLoadOptions(ttl, options)
	if err != nil {
		return nil, err
	}
	r := c.readOne(ctx, key, o)
	if o.isHit(r) {
		hit := outcomeOf(r.Value)
		return hit.value, hit.err
	}

	j := c.newJob(ttl, o, func(ctx context.Context, _ []string) (map[string][]byte, error) {
		value, err := load(ctx)
		if err != nil {
			return nil, err
		}
		return map[string][]byte{key: value}, nil
	})
	got, err := j.run(ctx, []reading{r})
	if err != nil {
		return nil, err
	}
	return got[key].value, got[key].err
}

// GetOrLoadMany is [Client.GetOrLoad] for keys in any slots. It calls load with
// those that are missing and that nobody else is loading, and then waits for the
// rest. It may call load again, for keys that their loaders gave up, and gives it
// no more than 2,000 keys at a time.
//
// A key that load leaves out of its map is absent: it is left out of the result
// too, and [CacheNotFound] remembers that. With an error, the result still has
// the values that were found.
func (c *Client) GetOrLoadMany(
	ctx context.Context, keys []string, ttl time.Duration,
	load func(ctx context.Context, missing []string) (map[string][]byte, error), options ...LoadOption,
) (values map[string][]byte, err error) {
	defer c.report("GetOrLoadMany", soleKey(keys), c.begin(ctx, "MGET"), &err)
	if load == nil {
		return nil, errNoLoader
	}
	o, err := newLoadOptions(ttl, options)
	if err != nil {
		return nil, err
	}
	values = make(map[string][]byte, len(keys))
	var rest []reading
	for _, r := range c.readMany(ctx, keys, o) {
		if !o.isHit(r) {
			rest = append(rest, r)
		} else if holdsValue(r.Item) {
			values[r.key] = r.Value
		}
	}
	// All jobs take their keys in the same order, so equal batches meet at the first.
	slices.SortFunc(rest, func(a, b reading) int { return strings.Compare(a.key, b.key) })
	rest = slices.CompactFunc(rest, func(a, b reading) bool { return a.key == b.key })
	for batch := range slices.Chunk(rest, maxBatch) {
		got, err := c.newJob(ttl, o, load).run(ctx, batch)
		for key, outcome := range got {
			if outcome.err == nil {
				values[key] = outcome.value
			}
		}
		if err != nil {
			return values, err
		}
	}
	return values, nil
}
