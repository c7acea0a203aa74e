package client_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

// addOne is INCR made of a read and a write.
func addOne(ctx context.Context, c *client.Client, key string) error {
	return second(c.Watch(ctx, []string{key}, func(tx *client.Tx) error {
		value, err := tx.Get(ctx, key)
		if err != nil && !errors.Is(err, client.ErrMiss) {
			return err
		}
		n, _ := strconv.Atoi(string(value))
		tx.Queue("SET", key, strconv.Itoa(n+1))
		return nil
	}))
}

func TestWatchLosesNoUpdate(t *testing.T) {
	c, ctx := connect(t, client.Options{Timeout: time.Minute}), t.Context()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 10 {
				assert.NoError(t, addOne(ctx, c, "n"))
			}
		})
	}
	callers.Wait()
	assert.Equal(t, "80", get(ctx, c, "n"))
}

func TestWatchGivesUpOnAKeyThatKeepsChanging(t *testing.T) {
	c, other, ctx := connect(t, client.Options{Timeout: 400 * time.Millisecond}), connect(t, client.Options{}), t.Context()
	attempts := int64(0)
	_, err := c.Watch(ctx, []string{"n"}, func(tx *client.Tx) error {
		attempts = must(other.Incr(ctx, "n"))
		tx.Queue("SET", "n", "mine")
		return nil
	})
	assert.ErrorIs(t, err, client.ErrConflict)
	assert.Greater(t, attempts, int64(1))
	assert.Equal(t, strconv.FormatInt(attempts, 10), get(ctx, c, "n"))
}

func TestAnAbandonedWatchLeavesNothingBehind(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	refusal := errors.New("no")
	_, err := c.Watch(ctx, []string{"{t}a"}, func(tx *client.Tx) error {
		assert.ErrorContains(t, second(tx.Do(ctx, "SET", "{t}a", "at once")), "use Tx.Queue")
		tx.Queue("SET", "{t}a", "queued")
		return refusal
	})
	assert.Equal(t, refusal, err)
	assert.Panics(t, func() { _, _ = c.Watch(ctx, []string{"{t}a"}, func(*client.Tx) error { panic("no") }) })
	assert.EqualValues(t, 1, must(c.Incr(ctx, "{t}a")))

	attempts := 0
	must(c.Watch(ctx, []string{"{t}b"}, func(*client.Tx) error { attempts++; return nil }))
	assert.Equal(t, 1, attempts, "the connection watches the first key no more")
}

func TestWatchBeginsAgainWhenItsConnectionIsLostBeforeExec(t *testing.T) {
	var wire tap
	c, other, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{}), t.Context()
	attempts := 0
	must(c.Watch(ctx, []string{"n"}, func(tx *client.Tx) error {
		if attempts++; attempts == 1 {
			wire.hangUp()
			assert.EqualValues(t, 1, must(other.Incr(ctx, "n")))
			assert.Equal(t, "1", get(ctx, c, "n"), "by now it has seen its connections end")
		}
		tx.Queue("INCR", "n")
		return nil
	}))
	assert.Equal(t, 2, attempts)
	assert.Equal(t, "2", get(ctx, c, "n"))
}

func TestATransactionWithoutAReplyIsNotRepeated(t *testing.T) {
	var wire tap
	c, other, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{}), t.Context()
	must(c.Multi(ctx, []string{"INCR", "n"}))
	done := make(chan error)
	go func() {
		done <- second(c.Watch(ctx, []string{"n"}, func(tx *client.Tx) error {
			wire.deaf.Store(true)
			tx.Queue("INCR", "n")
			return nil
		}))
	}()
	eventually(t, "it is applied", func() bool { return get(client.WithoutLocalCopies(ctx), other, "n") == "2" })
	wire.hangUp()
	assert.ErrorIs(t, <-done, client.ErrUnknownOutcome)
	assert.Equal(t, 2, wire.times("n")-wire.times("WATCH"))
}

func TestAUserWithoutMultiRunsScriptsAndNoTransaction(t *testing.T) {
	admin, ctx := connect(t, client.Options{}), t.Context()
	must(admin.DoOnMasters(ctx, "ACL", "SETUSER", "nomulti", "on", ">pw", "~*", "+@all", "-@transaction"))
	c := connect(t, client.Options{Username: "nomulti", Password: "pw"})
	assert.ErrorContains(t, second(c.Multi(ctx, []string{"INCR", "n"})), "NOPERM")
	for want := range int64(2) {
		assert.Equal(t, want+1, must(must(c.Do(ctx, "EVAL", "return redis.call('incr', KEYS[1])", "1", "n")).Int()))
	}
}

func TestANumberedDatabaseHoldsAnyKeysTogether(t *testing.T) {
	t.Parallel()
	cluster, ctx := shoaltest.Start(t, 2, 1), t.Context()
	_, err := client.New(client.Options{Addrs: cluster.Addrs(), Database: 1})
	assert.ErrorContains(t, err, "proxy ports")
	_, err = client.New(client.Options{Addrs: cluster.ProxyAddrs(), Database: 99})
	assert.ErrorContains(t, err, "DB index")
	assert.NotErrorIs(t, err, client.ErrUnavailable)

	c, zero := connect(t, client.Options{Addrs: cluster.ProxyAddrs(), Database: 1}), connect(t, client.Options{Addrs: cluster.ProxyAddrs()})
	must(c.Multi(ctx, []string{"SET", "a", "1"}, []string{"SET", "b", "2"}))
	assert.ErrorContains(t, second(zero.Multi(ctx, []string{"SET", "a", "1"}, []string{"SET", "b", "2"})), "CROSSSLOT")
	assert.Equal(t, "3", must(must(c.Eval(ctx, client.NewScript("return redis.call('get','a') + redis.call('get','b')"), nil)).Text()))
	assert.Equal(t, "7", must(must(zero.Eval(ctx, client.NewScript("return 7"), nil)).Text()))
	assert.Equal(t, "v", string(must(c.GetOrLoad(ctx, "loaded", 0, constant("v")))))
	set(t, zero, "z", "0")
	assert.ElementsMatch(t, []string{"a", "b", "loaded"}, scanAll(t, c))
	assert.ElementsMatch(t, []string{"z"}, scanAll(t, zero))
	checkDatabasesLoadApart(t, c, zero)

	sub := must(c.Subscribe(ctx, "news"))
	defer sub.Close()
	for entry := range must(c.DoOnMasters(ctx, "PING")) {
		require.NoError(t, cluster.Kill(entry))
	}
	assert.Equal(t, client.Message{Channel: "news", Gap: true}, must(sub.Receive(ctx)))
	require.NoError(t, cluster.WaitHealthy())
	require.NoError(t, addOne(ctx, c, "a"))
	assert.Equal(t, "2", get(ctx, c, "a"), "another entry node has the same database")
}

func scanAll(t *testing.T, c *client.Client) (keys []string) {
	for key, err := range c.Scan(t.Context(), "") {
		require.NoError(t, err)
		keys = append(keys, key)
	}
	return keys
}
