package client_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

func TestAScriptsSourceIsSentOncePerNode(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	must(c.DoOnMasters(ctx, "SCRIPT", "FLUSH"))
	const source = "return redis.call('incrby', KEYS[1], ARGV[1])"
	script := client.NewScript(source)
	for i := range 30 {
		assert.EqualValues(t, i, must(must(c.Eval(ctx, script, []string{"k" + strconv.Itoa(i)}, strconv.Itoa(i))).Int()))
	}
	times, nodes := wire.count(source)
	assert.Equal(t, [2]int{3, 3}, [2]int{times, nodes})
	assert.ErrorContains(t, second(c.Eval(ctx, nil, nil)), "nil")
}

// The invalidation comes on another connection than the reply, and so may be late. Here it never comes.
func TestALocalCopyNeverHidesAScriptsUndeclaredWrite(t *testing.T) {
	const write, crossing = "return redis.call('incr', '{t}hot')", "#!lua flags=allow-cross-slot-keys\n"
	ctx, admin := t.Context(), connect(t, client.Options{})
	digest := must(must(admin.DoOnMasters(ctx, "SCRIPT", "LOAD", write))[addrs[0]].Text())
	must(admin.DoOnMasters(ctx, "FUNCTION", "LOAD", "REPLACE", "#!lua name=hot\nredis.register_function('hot', function() "+write+" end)"))
	for name, run := range map[string]func(*client.Client) error{
		"Eval":    func(c *client.Client) error { return second(c.Eval(ctx, client.NewScript(write), []string{"{t}"})) },
		"EVAL":    func(c *client.Client) error { return second(c.Do(ctx, "eval", write, "1", "{t}")) },
		"EVALSHA": func(c *client.Client) error { return second(c.Do(ctx, "EVALSHA", digest, "1", "{t}")) },
		"FCALL":   func(c *client.Client) error { return second(c.Pipeline(ctx, []string{"FCALL", "hot", "1", "{t}"})) },
		"Multi":   func(c *client.Client) error { return second(c.Multi(ctx, []string{"EVAL", write, "1", "{t}"})) },
		// "a" is in another slot of the same node.
		"across slots": func(c *client.Client) error { return second(c.Do(ctx, "EVAL", crossing+write, "1", "a")) },
	} {
		var wire tap
		c := connect(t, client.Options{Dial: wire.dial, LocalCopyTTL: time.Hour})
		set(t, c, "{t}hot", "0")
		eventually(t, "a local copy", func() bool { return get(ctx, c, "{t}hot") == "0" && c.Stats().LocalReads > 0 })
		wire.noPushes.Store(true)
		require.NoError(t, run(c), name)
		assert.Equal(t, "1", get(ctx, c, "{t}hot"), name)
	}
}

func TestAScriptSparesTheLocalCopiesOfOtherSlots(t *testing.T) {
	c, ctx := connect(t, client.Options{LocalCopyTTL: time.Hour}), t.Context()
	set(t, c, "hot", "v")
	script := client.NewScript("return redis.call('incr', KEYS[1])")
	eventually(t, "a local read just after a script", func() bool {
		must(c.Eval(ctx, script, []string{"other"}))
		return get(ctx, c, "hot") == "v" && c.Stats().LocalReads > 0
	})
}

func TestAScriptsUndeclaredWriteReachesTheCopiesOfASpreadKey(t *testing.T) {
	c, ctx := connect(t, client.Options{Copies: map[string]int{"{t}spread": 2}}), t.Context()
	set(t, c, "{t}spread", "0")
	must(c.Eval(ctx, client.NewScript("return redis.call('incr', '{t}spread')"), []string{"{t}"}))
	assert.Equal(t, [][]byte{[]byte("1"), []byte("1")}, must(c.MGet(ctx, c.CopyKeys("{t}spread")...)))
}

func TestUnlockWorksWithAContextThatHasEnded(t *testing.T) {
	c := connect(t, client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	lock := must(c.TryLock(ctx, "lock", time.Hour))
	cancel()
	if err := lock.Unlock(ctx); err != nil {
		require.ErrorIs(t, err, client.ErrUnknownOutcome, "only a stalled machine makes it give up waiting")
	}
	eventually(t, "the lock is free", func() bool { return second(c.TryLock(t.Context(), "lock", time.Hour)) == nil })
}

func TestDelAndLocksAreRepeatedAfterALostReply(t *testing.T) {
	var wire tap
	c, other, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{DisableLocalCopies: true}), t.Context()
	loseReply := func(applied func() bool, call func() error) error {
		set(t, c, "{k}connect", "")
		wire.deaf.Store(true)
		done := make(chan error)
		go func() { done <- call() }()
		eventually(t, "it is applied", applied)
		wire.hangUp()
		wire.deaf.Store(false)
		return <-done
	}
	lasts := func(least time.Duration) func() bool {
		return func() bool { ttl, _ := other.TTL(ctx, "k"); return ttl > least }
	}
	gone := func() bool { return get(ctx, other, "k") == client.ErrMiss.Error() }

	set(t, c, "k", "v")
	assert.NoError(t, loseReply(gone, func() error { return second(c.Del(ctx, "k")) }))
	var lock *client.Lock
	require.NoError(t, loseReply(lasts(0), func() (err error) { lock, err = c.TryLock(ctx, "k", time.Minute); return err }))
	assert.NoError(t, loseReply(lasts(time.Minute), func() error { return lock.Extend(ctx, time.Hour) }))
	assert.NoError(t, loseReply(gone, func() error { return lock.Unlock(ctx) }))
	assert.ErrorIs(t, lock.Unlock(ctx), client.ErrLockLost)
	assert.Zero(t, c.Stats().UnknownOutcomes)
}

func TestADelThatCannotBeRepeatedIsOfUnknownOutcome(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial, Timeout: 400 * time.Millisecond}), t.Context()
	set(t, c, "k", "v")
	wire.deaf.Store(true)
	done := make(chan error)
	go func() { done <- second(c.Del(ctx, "k")) }()
	eventually(t, "it is sent", func() bool { return wire.times("DEL") == 1 })
	wire.hangUp()
	err := <-done
	assert.ErrorIs(t, err, client.ErrUnknownOutcome)
	assert.NotErrorIs(t, err, client.ErrUnavailable)
}

func TestTypedMGet(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	numbers := client.NewTyped(c, client.JSON[int]{})
	require.NoError(t, c.MSet(ctx, map[string][]byte{"a": []byte("1"), "zero": []byte("0"), "bad": []byte("{")}, 0))
	assert.Equal(t, map[string]int{"a": 1, "zero": 0}, must(numbers.MGet(ctx, "a", "absent", "zero", "a")))
	assert.ErrorContains(t, second(numbers.MGet(ctx, "a", "bad")), `decoding "bad"`)
}

func TestAnEventHasTheCallsContextAndCommand(t *testing.T) {
	type trace struct{}
	var seen []string
	c := connect(t, client.Options{OnEvent: func(e client.Event) {
		seen = append(seen, e.Op+"/"+e.Command+"/"+e.Key)
		assert.Equal(t, "mine", e.Context.Value(trace{}), e.Op)
	}})
	ctx := context.WithValue(t.Context(), trace{}, "mine")
	must(c.IncrBy(ctx, "n", 1))
	must(c.Do(ctx, "hgetall", "h"))
	must(c.DoOnMasters(ctx, "config", "get", "port"))
	_, _ = c.Do(ctx, "no-such-command")
	must(c.Pipeline(ctx, []string{"GET", "a"}, []string{"GET", "b"}))
	must(c.Pipeline(ctx, []string{"GET", "a"}, []string{"TTL", "b"}, []string{"TTL", "b"}))
	require.NoError(t, addOne(ctx, c, "n"))
	assert.Equal(t, []string{
		"IncrBy/INCRBY/n", "Do/HGETALL/h", "DoOnMasters/CONFIG GET/", "Do//", "Pipeline/GET/", "Pipeline//", "Do/GET/n", "Watch/EXEC/n",
	}, seen)
}
