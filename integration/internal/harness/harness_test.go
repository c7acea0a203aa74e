package harness_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Redis is the yardstick here: a cut that it does not notice would prove nothing about Shoal.
func TestCutMakesRedisFailOver(t *testing.T) {
	if testing.Short() {
		t.Skip("Redis takes seconds to form a cluster and to fail over")
	}
	c := harness.StartCluster(t, 3, 1, harness.Redis(), harness.Cuttable(), harness.With("cluster-node-timeout", "500"))
	master, replica := c.MasterOf("k"), c.ReplicaOf("k")
	conn := master.Dial()
	conn.Send("SET", "k", "v")
	conn.Send("WAIT", "1", "0")
	for range 2 {
		_, err := conn.Receive()
		require.NoError(t, err)
	}
	require.EqualValues(t, harness.Slot("a{b}c"), master.Do("CLUSTER", "KEYSLOT", "a{b}c").Int)

	c.Net.Cut(master, c.Others(master)...)
	replica.WaitInfo("role", "master")
	require.Equal(t, "PONG", master.Do("PING").Str, "clients still reach a node that is cut off")

	c.Net.Heal()
	c.WaitHealthy()
	require.Same(t, master, c.ReplicaOf("k"))
	require.Equal(t, "v", c.Do("GET", "k").Str)
}

func TestRaceReportOfAChildIsAFailure(t *testing.T) {
	run := func(line string) error {
		return harness.Run(func(t harness.T) { harness.Spawn(t, "echo", line).Wait() })
	}
	require.NoError(t, run("all is well"))
	require.Error(t, run("WARNING: DATA RACE (printed on purpose by a test)"))
}
