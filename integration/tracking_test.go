package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// tracker returns a connection that holds a copy of key, or of its absence.
func tracker(t *testing.T, n *harness.Node, key string) *harness.Conn {
	conn := n.Dial()
	for _, line := range []string{"HELLO 3", "READONLY", "CLIENT TRACKING ON", "GET " + key} {
		ask(t, conn, line)
	}
	return conn
}

// requireNotice reads an invalidation of the given key, or of everything if none is given.
func requireNotice(t *testing.T, conn *harness.Conn, key ...string) {
	t.Helper()
	push, err := conn.Receive()
	require.NoError(t, err)
	require.Equal(t, ">invalidate", string(push.Kind)+push.Elems[0].Str)
	require.Equal(t, len(key) == 0, push.Elems[1].Null)
	require.ElementsMatch(t, key, push.Elems[1].Strings())
}

func TestTrackersHearOfEveryWayThatACopyGoesStale(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 1, unhurried)
	master, replica := c.MasterOf("k"), c.ReplicaOf("k")
	both := func(cause func(), key ...string) {
		t.Helper()
		c.WaitEqualData()
		onMaster, onReplica := tracker(t, master, "k"), tracker(t, replica, "k")
		cause()
		requireNotice(t, onMaster, key...)
		requireNotice(t, onReplica, key...)
	}
	both(func() { master.Do("SET", "k", "v") }, "k")
	both(func() { master.Do("FLUSHALL") })
	master.Do("SET", "k", "v", "PX", "500")
	expiring := tracker(t, master, "k")
	if master.Do("EXISTS", "k").Int == 1 { // else the machine was too slow to see it
		requireNotice(t, expiring, "k")
	}

	deposed := tracker(t, master, "k")
	replica.Do("CLUSTER", "FAILOVER")
	requireNotice(t, deposed, "k")
	c.WaitHealthy()

	master = c.MasterOf("k")
	target, slot := c.MasterOf("a"), strconv.Itoa(harness.Slot("k"))
	moved := tracker(t, master, "k")
	target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", master.ID())
	master.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target.ID())
	target.Do("CLUSTER", "SETSLOT", slot, "NODE", target.ID())
	requireNotice(t, moved, "k")
}

func TestEvictionInvalidates(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	n.Do("SET", "k", strings.Repeat("v", 1000))
	conn := tracker(t, n, "k")
	n.Do("CONFIG", "SET", "maxmemory", "1")
	requireNotice(t, conn, "k")
	require.Equal(t, "1", n.Info("evicted_keys"))
}
