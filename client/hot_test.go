package client_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

// heat reads key until a local copy answers.
func heat(t *testing.T, c *client.Client, key string) {
	t.Helper()
	before := c.Stats().LocalReads
	eventually(t, "a local copy", func() bool {
		for range 20 {
			get(t.Context(), c, key)
		}
		return c.Stats().LocalReads > before
	})
}

func TestALocalCopyFollowsEveryKindOfChange(t *testing.T) {
	c, other, ctx := connect(t, client.Options{LocalCopyTTL: time.Hour}), connect(t, client.Options{}), t.Context()
	miss := client.ErrMiss.Error()
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { set(t, other, "k", "created") }, "created"},
		{func() { must(other.Do(ctx, "APPEND", "k", "!")) }, "created!"},
		{func() { must(other.Del(ctx, "k")) }, miss},
		{func() { must(other.GetOrLoad(ctx, "k", 0, constant("loaded"))) }, "loaded"},
		{func() { must(other.Expire(ctx, "k", 20*time.Millisecond)) }, miss},
		{func() { set(t, other, "k", "back") }, "back"},
		{empty, miss},
	} {
		heat(t, c, "k")
		step.change()
		eventually(t, step.want, func() bool { return get(ctx, c, "k") == step.want })
	}
}

func TestALostConnectionDropsLocalCopies(t *testing.T) {
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial, LocalCopyTTL: time.Hour})
	heat(t, c, "k")
	wire.hangUp()
	set(t, connect(t, client.Options{}), "k", "new")
	eventually(t, "the new value", func() bool { return get(t.Context(), c, "k") == "new" })
}

func TestAClientReadsItsOwnWritesToAHotKey(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	done := make(chan struct{})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(done)
	readers.Go(func() {
		for ; ; time.Sleep(50 * time.Microsecond) {
			select {
			case <-done:
				return
			default:
				get(ctx, c, "k")
			}
		}
	})
	heat(t, c, "k")
	for i := range 300 {
		value := strconv.Itoa(i)
		[]func(){
			func() { set(t, c, "k", value) },
			func() { must(c.Incr(ctx, "k")) },
			func() { must(c.Do(ctx, "SET", "k", value)) },
			func() { must(c.Pipeline(ctx, []string{"INCR", "k"})) },
			func() { require.NoError(t, c.MSet(ctx, map[string][]byte{"k": []byte(value)}, 0)) },
		}[i%5]()
		require.Equal(t, value, get(ctx, c, "k"))
		require.Equal(t, value, string(must(c.MGet(ctx, "other", "k"))[1]))
	}
}

func TestACallerCannotSpoilALocalCopy(t *testing.T) {
	c := connect(t, client.Options{})
	set(t, c, "k", "v")
	heat(t, c, "k")
	must(c.Get(t.Context(), "k"))[0] = 'x'
	assert.Equal(t, "v", get(t.Context(), c, "k"))
}

func TestLocalCopiesCanBeTurnedOff(t *testing.T) {
	var wire tap
	on, off := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{Dial: wire.dial, DisableLocalCopies: true})
	heat(t, on, "k")
	before := wire.times("GET")
	for range 100 {
		get(client.WithoutLocalCopies(t.Context()), on, "k")
		get(t.Context(), off, "k")
	}
	assert.Equal(t, 200, wire.times("GET")-before)
}

func TestAKeyThatOthersMadeHotGetsALocalCopy(t *testing.T) {
	crowd, c := connect(t, client.Options{DisableLocalCopies: true}), connect(t, client.Options{})
	eventually(t, "a local copy", func() bool {
		for range 200 {
			get(t.Context(), crowd, "listed")
		}
		time.Sleep(100 * time.Millisecond) // too few reads for c to find the key hot itself
		get(t.Context(), c, "listed")
		return c.Stats().LocalReads > 0
	})
}

func TestCopiesLieOnOtherShardsAndFollowTheOriginal(t *testing.T) {
	const key = "{user:1}:feed"
	var wire tap
	options := client.Options{Copies: map[string]int{key: 2}, DisableLocalCopies: true}
	writer, plain, ctx := connect(t, options), connect(t, client.Options{DisableLocalCopies: true}), t.Context()
	options.Dial = wire.dial
	reader, copies := connect(t, options), writer.CopyKeys(key)
	require.Len(t, copies, 2)
	assert.Regexp(t, `^\{copy\d+\}\{user:1\}:feed#1$`, copies[0])

	require.NoError(t, writer.Set(ctx, key, []byte("1"), time.Hour))
	must(writer.Incr(ctx, key))
	for addr, size := range must(plain.DoOnMasters(ctx, "DBSIZE")) {
		assert.EqualValues(t, 1, must(size.Int()), addr)
	}
	for _, name := range copies {
		assert.Equal(t, "2", get(ctx, plain, name))
		assert.InDelta(t, time.Hour, must(plain.TTL(ctx, name)), float64(time.Minute))
	}
	for range 100 {
		require.Equal(t, "2", get(ctx, reader, key))
	}
	times, nodes := wire.count("GET")
	assert.Equal(t, []int{100, 3}, []int{times, nodes})

	set(t, plain, copies[0], "left by a slower writer")
	must(plain.Del(ctx, copies[1]))
	for range 30 {
		require.Equal(t, "2", get(ctx, writer, key), "a writer reads the original")
	}
	must(plain.Del(ctx, copies[0]))
	for range 30 {
		require.Equal(t, "2", get(ctx, reader, key), "a read falls back")
		require.Equal(t, "2", string(must(reader.MGet(ctx, key))[0]))
	}

	set(t, writer, key, "3")
	assert.EqualValues(t, 1, must(writer.Del(ctx, key)))
	assert.Equal(t, [][]byte{nil, nil}, must(plain.MGet(ctx, copies...)))
}

func TestReplicasServeReadsButNotOfOwnWrites(t *testing.T) {
	nodes, ctx := shoaltest.Start(t, 1, 1).Addrs(), t.Context()
	options := client.Options{Addrs: nodes, ReadFromReplicas: true, DisableLocalCopies: true}
	writer := connect(t, options)
	reader := connect(t, options)
	for i := range 50 {
		set(t, writer, "k", strconv.Itoa(i))
		require.Equal(t, strconv.Itoa(i), get(ctx, writer, "k"))
	}
	assert.Contains(t, must(must(reader.DoOnNode(ctx, nodes[1], "INFO", "stats")).Text()), "keyspace_hits:0\r")
	eventually(t, "the last value", func() bool { return get(ctx, reader, "k") == "49" })
	assert.NotContains(t, must(must(reader.DoOnNode(ctx, nodes[1], "INFO", "stats")).Text()), "keyspace_hits:0\r")
	assert.Zero(t, reader.Stats().Redirects)
}
