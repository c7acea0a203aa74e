package integration

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Commands that must answer for an expired key @ as they do for one that never was.
var (
	readsOfAKey = []string{
		"GET @", "MGET @", "EXISTS @", "TYPE @", "STRLEN @", "GETRANGE @ 0 -1", "TTL @", "PTTL @",
		"EXPIRETIME @", "PEXPIRETIME @", "TOUCH @", "OBJECT FREQ @", "KEYS @", "HGETALL @",
	}
	writesToAKey = []string{
		"INCR @", "INCRBYFLOAT @ 1.5", "APPEND @ x", "SETRANGE @ 1 x", "SETNX @ x", "MSETNX @ x", "SET @ x XX",
		"SET @ x NX", "SET @ x GET", "SET @ x KEEPTTL", "GETSET @ x", "GETDEL @", "GETEX @ PERSIST", "DEL @", "UNLINK @",
		"EXPIRE @ 100", "PERSIST @", "RENAME @ @2", "COPY @ @2", "HSET @ f v",
	}
)

// expire gives each command a key of its own that has just expired.
func expire(t *testing.T, c *harness.Cluster, prefix string, commands []string, whileAlive func()) {
	t.Helper()
	deadline := time.Now().Add(400 * time.Millisecond)
	for i := range commands {
		c.Do("SET", prefix+strconv.Itoa(i), "41", "PXAT", strconv.FormatInt(deadline.UnixMilli(), 10))
	}
	whileAlive()
	time.Sleep(time.Until(deadline) + time.Millisecond)
}

func requireAbsent(t *testing.T, n *harness.Node, prefix string, commands []string) {
	t.Helper()
	conn := n.Dial()
	_, err := conn.Do("READONLY")
	require.NoError(t, err)
	outcome := func(command, key string) (replies []harness.Reply) {
		for _, line := range []string{command, "GET @", "TTL @"} {
			reply, err := conn.Do(strings.Fields(strings.ReplaceAll(line, "@", key))...)
			require.False(t, harness.NotApplied(err), "%s: %v", line, err)
			require.NotContains(t, reply.Str, "unknown command")
			replies = append(replies, reply)
		}
		return replies
	}
	for i, command := range commands {
		key := prefix + strconv.Itoa(i)
		assert.Equal(t, outcome(command, key+"never"), outcome(command, key), "%s on %v", command, n)
	}
}

func TestExpiredKeyIsAbsentEverywhere(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	tag := c.Tags()[0]
	master, replica := c.MasterOf(tag), c.ReplicaOf(tag)
	all := slices.Concat(readsOfAKey, writesToAKey)

	expire(t, c, tag+"a:", all, c.WaitEqualData)
	requireAbsent(t, replica, tag+"a:", readsOfAKey)
	requireAbsent(t, master, tag+"a:", all)
	c.WaitEqualData()

	// The master dies before it can delete these.
	master.Do("FLUSHALL")
	expire(t, c, tag+"b:", all, func() { c.WaitEqualData(); master.Kill() })
	waitWriteAt(t, replica, tag, "v")
	replica.Do("DEL", tag)
	assert.True(t, replica.Do("RANDOMKEY").Null)
	assert.Empty(t, replica.Do("SCAN", "0", "COUNT", "100000").Elems[1].Elems)
	requireAbsent(t, replica, tag+"b:", all)

	master.Start()
	c.WaitHealthy()
	c.WaitEqualData()
}

func TestReplicaHidesAnExpiredKeyWithNoWordFromItsMaster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.With("cluster-node-timeout", "3000"))
	expire(t, c, "{k}", readsOfAKey, func() { c.WaitEqualData(); c.Nodes[0].Pause() })
	requireAbsent(t, c.Nodes[1], "{k}", readsOfAKey)
}

func TestFailoverKeepsDeadlines(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 2)
	c.Do("SET", "k", "v", "EX", "1000")
	deadline := c.Do("PEXPIRETIME", "k").Int
	c.Nodes[0].Restart()
	c.WaitHealthy()
	for _, n := range c.Nodes {
		assert.Equal(t, deadline, onReplica(t, n, "PEXPIRETIME", "k").Int)
	}
}
