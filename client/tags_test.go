package client_test

import (
	"bytes"
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

const indexOfT = "shoal:{tag1:t}"

func TestInvalidateDropsEveryValueOfItsTagAndNoOther(t *testing.T) {
	var db source
	c, other, ctx := connect(t, client.Options{}), connect(t, client.Options{}), t.Context()
	keys := append(numberedKeys(1200), "absent") // several pages
	options := []client.LoadOption{client.Tags("t", "}u"), client.CacheNotFound(time.Hour)}
	must(c.GetOrLoad(ctx, "bystander", 0, constant("v"), client.Tags("other")))
	for round, tag := range []string{"t", "}u"} {
		for range 2 {
			assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(ctx, keys, time.Hour, db.load, options...)))
		}
		assert.Len(t, slices.Concat(db.asked()...), (round+1)*len(keys))
		assert.Equal(t, "p7", get(ctx, other, "p7"), "the value is a plain string")

		require.NoError(t, other.Invalidate(ctx, tag))
		assert.Equal(t, make([][]byte, len(keys)), must(other.MGet(client.WithoutLocalCopies(ctx), keys...)))
	}
	assert.Equal(t, "v", get(ctx, c, "bystander"))
	assert.NoError(t, c.Invalidate(ctx, "unused"))
}

func TestInvalidateWinsEvenIfTheIndexWasEvicted(t *testing.T) {
	c, other, ctx := connect(t, client.Options{DisableLocalCopies: true}), connect(t, client.Options{}), t.Context()
	tagged := client.Tags("t")
	for name, evict := range map[string]func(){"kept": func() {}, "evicted": func() { require.EqualValues(t, 1, must(other.Del(ctx, indexOfT))) }} {
		invalidate := func() { evict(); require.NoError(t, other.Invalidate(ctx, "t")) }

		startLoad(ctx, c, name+" stored", tagged).finish("old", nil)
		invalidate()
		assert.Equal(t, "new", startLoad(ctx, c, name+" stored", tagged).finish("new", nil), name)

		underWay := startLoad(ctx, c, name+" under way", tagged)
		<-underWay.started
		invalidate()
		assert.Equal(t, "old", underWay.finish("old", nil))
		assert.Equal(t, client.ErrMiss.Error(), get(ctx, c, name+" under way"), name)

		grace := client.StaleIfError(time.Minute)
		startLoad(ctx, c, name+" stale", tagged, grace).finish("old", nil)
		must(c.Expire(ctx, name+" stale", time.Minute/2))
		assert.Equal(t, "old", startLoad(ctx, c, name+" stale", tagged, grace).finish("", errDatabase), name)
		invalidate()
		assert.Equal(t, errDatabase.Error(), startLoad(ctx, c, name+" stale", tagged, grace).finish("", errDatabase), name)
	}
}

func TestInvalidateFinishesTheWorkOfOneThatDied(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	must(c.GetOrLoad(ctx, "a", 0, constant("v"), client.Tags("t")))
	must(c.Do(ctx, "RENAME", indexOfT, indexOfT+":dropping"))
	must(c.GetOrLoad(ctx, "b", 0, constant("v"), client.Tags("t")))
	require.NoError(t, c.Invalidate(ctx, "t"))
	assert.Equal(t, [][]byte{nil, nil}, must(c.MGet(ctx, "a", "b")))
	assert.Zero(t, must(must(c.Do(ctx, "EXISTS", indexOfT, indexOfT+":dropping")).Int()))
}

func TestAnIndexForgetsExpiredKeysAndExpiresItself(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	must(c.Do(ctx, "HSET", indexOfT, "expired", "1 load - -"))
	must(c.GetOrLoad(ctx, "k", time.Hour, constant("v"), client.Tags("t"), client.Jitter(0)))
	assert.EqualValues(t, 1, must(must(c.Do(ctx, "HLEN", indexOfT)).Int()))
	assert.InDelta(t, 60, must(c.TTL(ctx, indexOfT)).Minutes(), 0.5)
	assert.Greater(t, must(c.TTL(ctx, indexOfT)), must(c.TTL(ctx, "k")))
}

func TestAHotTaggedKeyIsReadLocallyUntilItIsInvalidated(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial, LocalCopyTTL: time.Hour}), t.Context()
	read := func(loaded string) string {
		return string(must(c.GetOrLoad(ctx, "k", 0, constant(loaded), client.Tags("t"))))
	}
	eventually(t, "reads stay in the process", func() bool {
		before := wire.times("k")
		for range 50 {
			read("old")
		}
		return wire.times("k") == before
	})
	must(c.Del(ctx, indexOfT))
	require.NoError(t, c.Invalidate(ctx, "t"))
	assert.Equal(t, "new", read("new"))
}

// readsOnly fails the test if a connection that has carried an MGET carries a write.
type readsOnly struct {
	net.Conn
	t     *testing.T
	reads bool
}

func (c *readsOnly) Write(data []byte) (int, error) {
	if c.reads = c.reads || bytes.Contains(data, []byte("\r\nMGET\r\n")); c.reads {
		assert.NotRegexp(c.t, `\r\n(EVAL|DEL)\r\n`, string(data))
	}
	return c.Conn.Write(data)
}

// The reply to a write waits for the replica, and so would every hit behind it.
func TestTagsKeepTheirWritesOffTheConnectionForReads(t *testing.T) {
	c, ctx := connect(t, client.Options{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &readsOnly{Conn: conn, t: t}, err
	}}), t.Context()
	keys := numberedKeys(20)
	set(t, c, keys[0], "not vouched for")
	assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(ctx, keys, 0, new(source).load, client.Tags("t"))))
	require.NoError(t, c.Invalidate(ctx, "t"))
}
