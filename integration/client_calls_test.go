package integration

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// The checks in this file run on Shoal and on Redis.

func checkClientTransactions(t *testing.T, c *client.Client) {
	ctx := t.Context()
	replies, err := c.Multi(ctx, []string{"SET", "{t}a", "1"}, []string{"LPOP", "{t}a"}, []string{"INCR", "{t}a"})
	require.ErrorContains(t, err, "WRONGTYPE")
	assert.Equal(t, "2", result(replies[2].Int()))
	assert.Contains(t, result(c.Multi(ctx, []string{"INCR", "{t}a"}, []string{"SET", "{t}b"})), "wrong number of arguments")
	assert.Contains(t, result(c.Multi(ctx, []string{"INCR", "{t}a"}, []string{"INCR", "b"})), "CROSSSLOT")

	var seen []string
	_, err = c.Watch(ctx, []string{"{t}a"}, func(tx *client.Tx) error {
		value := result(tx.Get(ctx, "{t}a"))
		if seen = append(seen, value); len(seen) == 1 {
			assert.Equal(t, "3", result(c.Incr(ctx, "{t}a")))
		}
		tx.Queue("APPEND", "{t}b", value)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"2", "3"}, seen)
	assert.Equal(t, "3", result(c.Get(ctx, "{t}b")))
}

func checkClientScripts(t *testing.T, c *client.Client) {
	ctx, keys := t.Context(), []string{"runs"}
	const source = "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])"
	runs := 0
	for _, forged := range []string{
		"TRYAGAIN later", "CLUSTERDOWN now", "READONLY replica", "LOADING data", "MASTERDOWN link", "NOSCRIPT here", "OOM full",
		"MOVED " + strconv.Itoa(harness.Slot("runs")) + " :1", "ASK 1 :1", "TIMEOUT waiting for stock",
	} {
		_, byEval := c.Eval(ctx, client.NewScript(source), keys, forged)
		_, byPipeline := c.Pipeline(ctx, []string{"EVAL", source, "1", "runs", forged})
		for _, err := range []error{byEval, byPipeline} {
			reply, _ := errors.AsType[client.ServerError](err)
			assert.Contains(t, string(reply), forged, "%v", err)
		}
		runs += 2
		require.Equal(t, strconv.Itoa(runs), result(c.Get(ctx, "runs")), forged)
	}
	reply, err := c.Eval(ctx, client.NewScript("#!lua flags=no-writes\nreturn redis.call('get', KEYS[1])"), keys)
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(runs), result(reply.Text()))
}

// heard returns the next message as text.
func heard(t *testing.T, sub *client.Subscription) string {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	m, err := sub.Receive(ctx)
	require.NoError(t, err)
	if m.Gap {
		return "gap"
	}
	return m.Channel + " " + string(m.Payload)
}

func checkClientSubscriptions(t *testing.T, c *client.Client) {
	ctx := t.Context()
	patterns, err := c.PSubscribe(ctx, "news*")
	require.NoError(t, err)
	defer patterns.Close()
	shards, err := c.SSubscribe(ctx, "a", "b", "c")
	require.NoError(t, err)
	defer shards.Close()

	_, err = c.DoOnMasters(ctx, "CLIENT", "KILL", "TYPE", "pubsub")
	require.NoError(t, err)
	assert.Equal(t, "gap gap gap", heard(t, shards)+" "+heard(t, shards)+" "+heard(t, shards))
	assert.Equal(t, "gap", heard(t, patterns))
	for _, name := range []string{"a", "b", "c"} {
		require.NoError(t, c.Publish(ctx, "news:"+name, []byte("hi")))
		assert.Equal(t, "news:"+name+" hi", heard(t, patterns))
		require.NoError(t, c.SPublish(ctx, name, []byte("hi")))
		assert.Equal(t, name+" hi", heard(t, shards))
	}
}

func TestClientUsesANumberedDatabaseOfAStandaloneServer(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]harness.Option{"Shoal": nil, "Redis": {harness.Redis()}} {
		t.Run(name, func(t *testing.T) {
			server, ctx := harness.StartNode(t, options...), t.Context()
			parsed, err := client.ParseURL("redis://" + server.Addr() + "/5")
			require.NoError(t, err)
			c, zero := goClient(t, server, parsed), goClient(t, server, client.Options{})
			_, err = c.Multi(ctx, []string{"SET", "a", "1"}, []string{"RENAME", "a", "b"})
			require.NoError(t, err)
			assert.Equal(t, []string{"b"}, scannedKeys(t, c))
			assert.Empty(t, scannedKeys(t, zero))

			// A server that is full still runs a script that makes room.
			server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
			reply, err := c.Do(ctx, "EVAL", "return redis.call('del', 'b')", "0")
			require.NoError(t, err)
			assert.Equal(t, "1", result(reply.Int()))
		})
	}
}

func scannedKeys(t *testing.T, c *client.Client) (keys []string) {
	for key, err := range c.Scan(t.Context(), "") {
		require.NoError(t, err)
		keys = append(keys, key)
	}
	return keys
}
