package integration

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestClientLoadsOnAStandaloneRedis(t *testing.T) {
	t.Parallel()
	server := harness.StartNode(t, harness.Redis())
	checkClientLoads(t, server)

	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	c := goClient(t, server, client.Options{})
	for _, options := range [][]client.LoadOption{nil, {client.Tags("shop")}} {
		value := result(c.GetOrLoad(t.Context(), "load:full", 0, func(context.Context) ([]byte, error) { return []byte("loaded"), nil }, options...))
		assert.Equal(t, "loaded", value, "a server that is full keeps nobody from loading")
	}
}

// checkClientLoads holds for leases and for the locks that replace them on Redis.
func checkClientLoads(t *testing.T, seed *harness.Node) {
	options := client.Options{DisableLocalCopies: true}
	c, other, ctx := goClient(t, seed, options), goClient(t, seed, options), t.Context()
	errSource, miss := errors.New("the source is down"), client.ErrMiss.Error()
	// load has a loader do something, and then return "loaded" or err.
	load := func(key string, during func(), err error, options ...client.LoadOption) string {
		return result(c.GetOrLoad(ctx, key, time.Hour, func(context.Context) ([]byte, error) {
			during()
			return []byte("loaded"), err
		}, options...))
	}
	do := func(args ...string) func() {
		return func() {
			_, err := other.Do(ctx, args...)
			assert.NoError(t, err)
		}
	}
	nothing := func() {}

	assert.Equal(t, "loaded", load("load:deleted", do("DEL", "load:deleted"), nil))
	assert.Equal(t, miss, result(c.Get(ctx, "load:deleted")))
	load("load:set", do("SET", "load:set", "set"), nil)
	assert.Equal(t, "set", result(c.Get(ctx, "load:set")))
	load("load:read", func() { assert.Equal(t, miss, result(other.Get(ctx, "load:read"))) }, nil)
	assert.Equal(t, "loaded", result(other.Get(ctx, "load:read")))
	do("HSET", "load:hash", "field", "value")()
	assert.Contains(t, load("load:hash", nothing, nil), "WRONGTYPE")

	assert.Equal(t, errSource.Error(), load("load:failed", nothing, errSource))
	assert.Equal(t, "loaded", load("load:failed", nothing, nil))

	grace := client.StaleIfError(time.Minute)
	for key, want := range map[string]string{"load:stale": "loaded", "load:stale, deleted": miss} {
		do("SET", key, "old", "EX", "30")()
		assert.Equal(t, "old", load(key, nothing, errSource, grace))
		load(key, do("DEL", "load:stale, deleted"), nil, grace)
		assert.Equal(t, want, result(c.Get(ctx, key)))
	}

	tagged := client.Tags("shop")
	invalidate := func() { assert.NoError(t, other.Invalidate(ctx, "shop")) }
	load("load:tagged", nothing, nil, tagged)
	assert.Equal(t, "loaded", load("load:tagged", nothing, errSource, tagged))
	load("load:under way", invalidate, nil, tagged)
	assert.Equal(t, miss, result(c.Get(ctx, "load:tagged")))
	assert.Equal(t, miss, result(c.Get(ctx, "load:under way")))
	do("SET", "load:tagged", "not vouched for")()
	assert.Equal(t, "loaded", load("load:tagged", nothing, nil, tagged))

	checkClientBatches(t, c, other)
}

func checkClientBatches(t *testing.T, clients ...*client.Client) {
	var keys []string
	for i := range 100 {
		keys = append(keys, "load:"+strconv.Itoa(i))
	}
	var loaded atomic.Int64
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			values, err := clients[i%len(clients)].GetOrLoadMany(t.Context(), keys, 0, func(_ context.Context, missing []string) (map[string][]byte, error) {
				loaded.Add(int64(len(missing)))
				values := map[string][]byte{}
				for _, key := range missing {
					values[key] = nil // an empty value, not an absent one
				}
				return values, nil
			}, client.Tags("batch"), client.ShareErrors())
			assert.NoError(t, err)
			assert.Len(t, values, len(keys))
		})
	}
	callers.Wait()
	require.EqualValues(t, len(keys), loaded.Load())
}
