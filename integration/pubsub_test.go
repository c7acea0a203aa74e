package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func subscribed(t *testing.T, n *harness.Node, args ...string) *harness.Conn {
	t.Helper()
	conn := n.Dial()
	_, err := conn.Do(args...)
	require.NoError(t, err)
	return conn
}

func requireMessage(t *testing.T, conn *harness.Conn, want ...string) {
	t.Helper()
	message, err := conn.Receive()
	require.NoError(t, err)
	require.Equal(t, want, message.Strings())
}

func TestMessagesReachEveryNodeInOrder(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.With("notify-keyspace-events", "E$"))
	const key, count = "k", 500
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	var everywhere []*harness.Conn
	for _, n := range c.Nodes {
		everywhere = append(everywhere, subscribed(t, n, "SUBSCRIBE", "news"))
	}
	sharded, events := subscribed(t, replica, "SSUBSCRIBE", key), subscribed(t, master, "SUBSCRIBE", "__keyevent@0__:set")

	// A script's message waits for its write, and must not be overtaken meanwhile.
	publisher := master.Dial()
	for i := 0; i < count; i += 2 {
		publisher.Send("EVAL", "redis.call('set', KEYS[1], 1) redis.call('publish', 'news', ARGV[1])", "1", key, strconv.Itoa(i))
		publisher.Send("PUBLISH", "news", strconv.Itoa(i+1))
	}
	publisher.Send("SPUBLISH", key, "last")
	require.NoError(t, publisher.Flush())
	for _, conn := range everywhere {
		for i := range count {
			requireMessage(t, conn, "message", "news", strconv.Itoa(i))
		}
	}
	requireMessage(t, sharded, "smessage", key, "last")
	requireMessage(t, events, "message", "__keyevent@0__:set", key)

	replica.Restart()
	c.WaitHealthy()
	again := subscribed(t, replica, "SUBSCRIBE", "news")
	master.Do("PUBLISH", "news", "after a restart")
	requireMessage(t, again, "message", "news", "after a restart")
}

func TestEndlessScriptCausesNoElectionAndYieldsToFailover(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	const key = "k"
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	before, looping := terms(master), master.Dial()
	looping.Send("EVAL", "while true do end", "1", key)
	require.NoError(t, looping.Flush())
	throughout(3*nodeTimeout, func() { require.Equal(t, before, terms(master)) })

	replica.Do("CLUSTER", "FAILOVER")
	_, err := looping.Receive()
	require.Equal(t, "TRYAGAIN", harness.Code(err))
	replica.WaitInfo("role", "master")
	c.Do("SET", key, "served")
}

func TestEndlessScriptsOnAReplicaYieldToItsElection(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	const key = "k"
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	looping := replica.Dial()
	looping.Send("READONLY")
	for range 200 { // as a client that retries would
		looping.Send("EVAL_RO", "redis.log(redis.LOG_WARNING,'looping') while true do end", "1", key)
	}
	require.NoError(t, looping.Flush())
	harness.Wait(t, "the script to run", func() error { return harness.Unless(strings.Contains(replica.Log(), "looping"), "it does not") })
	master.Do("SET", key, "acknowledged")

	master.Kill()
	replica.WaitInfo("role", "master")

	// Scripts that were still queued now run on a master, where nothing but SCRIPT KILL stops them.
	replica.Do("CLIENT", "KILL", "TYPE", "normal")
	reader, read := replica.Dial(), make(chan string, 1)
	go func() {
		reply, _ := reader.Do("GET", key) // an error shows as the wrong value
		read <- reply.Str
	}()
	harness.Wait(t, "the key to be read", func() error {
		_, err := replica.Try("SCRIPT", "KILL")
		return harness.Unless(len(read) > 0, "SCRIPT KILL said %v", err)
	})
	require.Equal(t, "acknowledged", <-read)
}
