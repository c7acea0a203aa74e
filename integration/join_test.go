package integration

import (
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var formations = flag.Int("formations", 2, "how many times to form 3+3 on three hosts")

// joinLine is the one line that every node of a cluster that forms itself is given.
func joinLine(seeds ...string) []harness.Option {
	return []harness.Option{
		harness.With("join", strings.Join(seeds, ",")),
		harness.With("cluster-masters", "3"),
		harness.With("cluster-replicas", "1"),
	}
}

func configureAll(c *harness.Cluster, options ...harness.Option) {
	for _, n := range c.Nodes {
		n.Configure(options...)
	}
}

func TestClusterFormsItselfOnceEnoughNodesHaveMet(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1, harness.OnHosts(3))
	seed := c.Nodes[5]
	configureAll(c, joinLine(seed.Addr(), c.Nodes[0].Addr())...)
	for _, n := range c.Others(seed) {
		n.Start()
	}
	waitClusterInfo(t, c.Nodes[1], "cluster_known_nodes", "5")
	throughout(2*nodeTimeout, func() { require.Empty(t, c.Masters(), "five nodes are too few") })

	seed.Start()
	c.WaitHealthy()
	waitVotersApart(t, c)
	before := layout(t, seed)
	assert.Len(t, before, 3)
	sample.Write(t, c.Masters()...)

	// The same line on a restart joins, and does not form again.
	seed.Restart()
	c.WaitHealthy()
	assert.Equal(t, before, layout(t, seed))
	sample.Check(t, c.Masters()...)
}

func TestThreeHostsStartedAtOnceFormThreePlusThree(t *testing.T) {
	t.Parallel()
	for range *formations {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			c := harness.NewCluster(t, 3, 1, harness.OnHosts(3))
			configureAll(c, joinLine(c.Addrs()[:3]...)...)
			c.Start()
			c.WaitHealthy()
			require.Len(t, c.Masters(), 3)
			hosts := map[string]bool{}
			for _, tag := range c.Tags() {
				master := c.MasterOf(tag)
				hosts[master.IP] = true
				assert.NotEqual(t, master.IP, c.ReplicaOf(tag).IP)
			}
			assert.Len(t, hosts, 3, "a master on each host")
		})
	}
}

func TestSeedByNameMayStartLast(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1)
	seed := c.Nodes[0]
	configureAll(c, joinLine("localhost:"+strconv.Itoa(seed.Port))...)
	for _, n := range c.Others(seed) {
		n.Start()
	}
	throughout(nodeTimeout, func() { require.Empty(t, c.Masters()) })
	seed.Start()
	c.WaitHealthy()
}

func TestReplicaGoesToAnotherZone(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1)
	configureAll(c, joinLine(c.Nodes[0].Addr())...)
	zones := map[*harness.Node]string{}
	for i, n := range c.Nodes {
		zones[n] = []string{"east", "west"}[i%2]
		n.Configure(harness.With("zone", zones[n]))
	}
	c.Start()
	c.WaitHealthy()
	for _, tag := range c.Tags() {
		assert.NotEqual(t, zones[c.MasterOf(tag)], zones[c.ReplicaOf(tag)])
	}
}

// twiceEnough prepares twelve nodes with the same line, whose seeds are the first and the last.
func twiceEnough(t *testing.T, options ...harness.Option) *harness.Cluster {
	c := harness.NewCluster(t, 3, 1, options...)
	for i := range 6 {
		c.Add(harness.AtIP(harness.HostIP(t, 6+i)))
	}
	configureAll(c, joinLine(c.Nodes[0].Addr(), c.Nodes[11].Addr())...)
	return c
}

func requireOneCluster(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, n := range c.Nodes {
		waitClusterInfo(t, n, "cluster_known_nodes", "12")
		waitClusterInfo(t, n, "cluster_slots_ok", "16384")
	}
	throughout(2*nodeTimeout, func() { require.Len(t, c.Masters(), 3) })
}

func TestTwiceEnoughNodesFormOneCluster(t *testing.T) {
	t.Parallel()
	long(t)
	c := twiceEnough(t, harness.OnHosts(6))
	c.Start()
	requireOneCluster(t, c)
}

func TestPartitionedHalvesNeverFormTwoClusters(t *testing.T) {
	t.Parallel()
	simulated(t)
	c := twiceEnough(t, harness.Cuttable())
	for _, n := range c.Nodes[:6] {
		c.Net.Cut(n, c.Nodes[6:]...)
	}
	c.Start()
	throughout(6*nodeTimeout, func() { require.LessOrEqual(t, len(c.Masters()), 3) })
	c.Net.Heal()
	requireOneCluster(t, c)
}

func TestLaterBlankNodeFillsAShardThatLacksAReplica(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1)
	line := joinLine(c.Addrs()...)
	configureAll(c, line...)
	c.Start()
	c.WaitHealthy()
	sample.Write(t, c.Masters()...)

	key := c.Tags()[1]
	lost := c.ReplicaOf(key)
	id := lost.ID()
	lost.Kill()
	c.Remove(lost)
	c.MasterOf(key).Do("CLUSTER", "FORGET", id)
	blank := c.Add(line...)
	blank.Start()
	c.WaitHealthy()
	assert.Same(t, blank, c.ReplicaOf(key))
	sample.Check(t, c.Replicas()...)

	// A member that has lost its directory is such a node too, even if it is a seed.
	wiped := c.MasterOf(key)
	wiped.Kill()
	wiped.Wipe()
	wiped.Start()
	c.WaitHealthy()
	assert.Same(t, wiped, c.ReplicaOf(key))
	sample.Check(t, c.Replicas()...)
}

func TestSpareStandsInUntilTheReplicaIsBack(t *testing.T) {
	t.Parallel()
	simulated(t)
	const timeout = 200 * time.Millisecond
	const grace = 20 * timeout
	c := harness.NewCluster(t, 3, 1, harness.With("cluster-node-timeout", "200"))
	line := joinLine(c.Nodes[0].Addr())
	configureAll(c, line...)
	c.Start()
	c.WaitHealthy()
	sample.Write(t, c.Masters()...)
	spare := c.Add(line...)
	spare.Start()
	c.WaitHealthy()

	key := c.Tags()[0]
	away := c.ReplicaOf(key)
	killed := time.Now()
	away.Kill()
	spare.WaitInfo("master_link_status", "up")
	assert.Greater(t, time.Since(killed), grace, "the replica keeps its place for the grace period")

	spare.Restart()
	away.Start()
	harness.Wait(t, "the spare to be released", func() error {
		return harness.Unless(strings.Contains(spare.Log(), "to be a spare again"), "it stays")
	})
	c.WaitHealthy()
	assert.Equal(t, "master", spare.Info("role"))
	assert.Zero(t, spare.Do("DBSIZE").Int)
	sample.Check(t, c.Masters()...)

	spare.Do("CLUSTER", "REPLICATE", c.MasterOf(key).ID())
	throughout(grace+5*timeout, func() { require.Equal(t, "slave", spare.Info("role"), "an operator's replica stays") })
}
