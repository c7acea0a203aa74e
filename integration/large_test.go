package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestLargeShardGetsAReplicaUnderLoad(t *testing.T) {
	long(t)
	// One shard has all the slots; a third node hosts its witness.
	c := harness.NewCluster(t, 1, 1)
	c.Add()
	master, replica := c.Nodes[0], c.Nodes[1]
	c.Start()
	master.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	for _, n := range c.Others(master) {
		n.Meet(master)
	}
	waitClusterInfo(t, replica, "cluster_size", "1")
	data := harness.Dataset{Prefix: "k:", Keys: scaled(500_000, 200_000), ValueSize: 1000}
	data.Write(t, master)
	resident, before := master.RSS(), terms(master)

	stop := flood(t, master, data)
	replica.Do("CLUSTER", "REPLICATE", master.ID())
	harness.WaitUpTo(t, 2*time.Minute, "the replica to catch up", c.Healthy)
	stop()

	assert.EqualValues(t, 1, master.InfoInt("copies_sent"))
	assert.EqualValues(t, 1, master.InfoInt("sync_full"))
	assert.EqualValues(t, 1, replica.InfoInt("copies_received"))
	assert.Equal(t, before, terms(master))
	t.Logf("resident MB: master %d before and %d at most, replica %d at most", resident>>20, master.PeakRSS()>>20, replica.PeakRSS()>>20)
	// The log that is kept during the copy has a fixed cap, which weighs more on less data.
	bound := resident * int64(scaled(150, 180)) / 100
	assert.Less(t, master.PeakRSS(), bound)
	assert.Less(t, replica.PeakRSS(), bound)
	c.WaitEqualData()
}

func TestLargeValueCausesNoElection(t *testing.T) {
	long(t)
	c, load, nothingLost := busyCluster(t)
	key, masters := load[0].Key+"huge", c.Masters()
	before := terms(masters...)
	value := strings.Repeat("0123456789abcdef", 64<<20/16)
	for range scaled(5, 2) {
		c.Do("SET", key, value)
		require.True(t, c.Do("GET", key).Str == value, "the value came back changed")
	}
	nothingLost()
	assert.Equal(t, before, terms(masters...))
	assert.EqualValues(t, 1, c.ReplicaOf(key).InfoInt("copies_received"), "only the copy at its joining")
}

func TestLargeKeysAndFlushAllCauseNoElection(t *testing.T) {
	long(t)
	c := harness.StartCluster(t, 1, 2)
	master := c.Nodes[0]
	before := terms(master)
	data := harness.Dataset{Prefix: "k:", Keys: scaled(2_000_000, 500_000), ValueSize: 10}
	data.Write(t, master)

	assert.Equal(t, data.Keys, len(master.Do("KEYS", "*").Elems))
	assert.Equal(t, "OK", master.Do("FLUSHALL").Str)
	c.WaitEqualData()
	for _, n := range c.Nodes {
		assert.Zero(t, n.Do("DBSIZE").Int)
	}
	throughout(2*nodeTimeout, func() { require.Equal(t, before, terms(master)) })
}
