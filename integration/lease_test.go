package integration

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// unhurried keeps a busy machine from causing an election, which would void leases and copies.
var unhurried = harness.With("cluster-node-timeout", "5000")

// parkOn has count new connections wait for the fill of key.
func parkOn(t *testing.T, n *harness.Node, key string, count int) (waiters []*harness.Conn) {
	for range count {
		conn := n.Dial()
		conn.Send("LEASE.GET", key, "HOLD", "60000", "WAIT", "60000")
		require.NoError(t, conn.Flush())
		waiters = append(waiters, conn)
	}
	n.WaitInfo("blocked_clients", strconv.Itoa(count))
	return waiters
}

func takeLease(t *testing.T, conn *harness.Conn, key string) (token string) {
	reply := ask(t, conn, "LEASE.GET "+key+" HOLD 60000").Strings()
	require.Equal(t, "fill", reply[0])
	return reply[2]
}

func TestLeasesOnAReplicatedShard(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 1, unhurried)
	master, replica := c.MasterOf("k"), c.ReplicaOf("k")

	token := takeLease(t, master.Dial(), "k")
	waiters := parkOn(t, master, "k", scaled(1000, 200))
	assert.EqualValues(t, 1, master.Do("LEASE.SET", "k", token, "loaded", "PX", "600000").Int)
	for _, conn := range waiters {
		reply, err := conn.Receive()
		require.NoError(t, err)
		require.Equal(t, []string{"hit", "loaded"}, reply.Strings()[:2])
	}
	assert.Equal(t, "1", master.Info("leases_granted"))
	c.WaitEqualData()
	assert.Equal(t, master.Do("PEXPIRETIME", "k").Int, onReplica(t, replica, "PEXPIRETIME", "k").Int)

	// A handover sends the waiters on, and the token stays behind.
	master.Do("DEL", "k")
	token = takeLease(t, master.Dial(), "k")
	waiters = parkOn(t, master, "k", 5)
	replica.Do("CLUSTER", "FAILOVER")
	for _, conn := range waiters {
		_, err := conn.Receive()
		require.EqualError(t, err, movedTo("k", replica))
	}
	assert.Zero(t, c.Do("LEASE.SET", "k", token, "stale").Int)
	takeLease(t, replica.Dial(), "k")
	assert.Equal(t, "0", master.Info("leases_held"))
}
