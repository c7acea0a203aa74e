package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// waitKnown waits until a node knows those of the cluster, and no other. A dead id is forgotten after 10 s.
func waitKnown(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.WaitUpTo(t, time.Minute, "dead ids to be forgotten", func() error {
		topology, err := c.Nodes[0].Topology()
		return harness.Unless(len(topology) == len(c.Nodes), "%v %v", err, topology)
	})
}

func TestClusterDrainsGrowsAndIsRepaired(t *testing.T) {
	t.Parallel()
	long(t)
	c := harness.NewCluster(t, 3, 1, harness.OnHosts(3))
	line := joinLine(c.Addrs()[:3]...)
	configureAll(c, line...)
	c.Start()
	c.WaitHealthy()
	sample.Write(t, c.Masters()...)
	const library = "#!lua name=lib\nredis.register_function('answer', function() return 42 end)"
	for _, master := range c.Masters() {
		master.Do("FUNCTION", "LOAD", library)
	}
	seed := c.MasterOf(c.Tags()[0])

	t.Log("a host is drained, and stays so through a restart")
	host := seed.IP
	for name, want := range map[string]string{seed.Addr(): "name a whole host", "127.0.0.9": "no node on host"} {
		out, err := shoalCluster(t, seed, "drain", name)
		require.Error(t, err)
		assert.Contains(t, out, want)
	}
	assert.Contains(t, mustShoalCluster(t, seed, "drain", host, "--dry-run"), seed.Addr()+" is a master")
	require.Equal(t, "master", seed.Info("role"))
	assert.Contains(t, mustShoalCluster(t, seed, "drain", host), "may be stopped")
	for _, n := range c.Nodes {
		if n.IP == host {
			assert.Equal(t, "slave", n.Info("role"))
			n.WaitInfo("witnessed_shards", "0")
		}
	}
	seed.Restart()
	out, _ := shoalTool(t, seed, "status")
	assert.Contains(t, out, "host "+host+" is drained")
	mustShoalCluster(t, seed, "undrain", host)
	c.WaitHealthy()

	t.Log("spares become a fourth shard, and no other takes its place once it is removed")
	_, err := shoalTool(t, seed, "config", "set", "cluster-masters", "4")
	require.NoError(t, err)
	fourth := []*harness.Node{c.Add(append(line, harness.AtIP(harness.HostIP(t, 3)))...), c.Add(append(line, harness.AtIP(harness.HostIP(t, 4)))...)}
	c.Start()
	harness.Wait(t, "the fourth shard's share", func() error {
		count := slotCount(t, fourth[0]) + slotCount(t, fourth[1])
		return harness.Unless(count == harness.SlotCount/4, "it has %d slots", count)
	})
	c.WaitHealthy()
	sample.Check(t, c.Masters()...)
	harness.Wait(t, "the shard to say that it has its share", func() error {
		overview := seed.Do("CLUSTER", "OVERVIEW").Str
		return harness.Unless(!strings.Contains(overview, `"growing"`), "%s", overview)
	})
	assert.Contains(t, mustShoalCluster(t, seed, "remove", fourth[0].Addr(), fourth[1].Addr()), "Lower cluster-masters from 4 to 3.")
	for _, n := range fourth {
		n.Kill()
		c.Remove(n)
	}
	c.WaitHealthy()
	sample.Check(t, c.Masters()...)
	assert.Contains(t, mustShoalCluster(t, seed, "repair"), "Nothing needs repair.")

	t.Log("both nodes of a shard are replaced with blank ones")
	key := c.Tags()[1]
	lost := []*harness.Node{c.MasterOf(key), c.ReplicaOf(key)}
	oldID := lost[0].ID()
	harness.KillAll(lost...)
	for _, n := range lost {
		n.Wipe()
	}
	c.Start()
	harness.Wait(t, "the loss to show", func() error {
		topology, err := seed.Topology()
		failed := topology.Find(func(m harness.Member) bool { return m.ID == oldID }).Is("fail")
		return harness.Unless(failed && len(topology) == 8, "%v %v", err, topology)
	})
	for _, args := range [][]string{{"remove", oldID}, {"add", lost[0].Addr(), lost[1].Addr()}, {"move", "0-5", "--to", oldID}} {
		out, err := shoalCluster(t, seed, args...)
		require.Error(t, err, "%v: %s", args, out)
		assert.Contains(t, out, "shoal cluster repair")
	}
	assert.Contains(t, mustShoalCluster(t, seed, "repair"), "It LOSES every key in those slots")
	require.Len(t, c.Masters(), 2, "only --yes gives up a shard")
	assert.Contains(t, mustShoalCluster(t, seed, "repair", "--yes"), "All slots are served.")
	c.WaitHealthy()
	assert.ElementsMatch(t, lost, []*harness.Node{c.MasterOf(key), c.ReplicaOf(key)})
	// The blank nodes may have joined the lost shard before it was known to be dead. Then one of them takes it over.
	assert.Regexp(t, `\nDATA LOST at .*(was forgotten as the last node of|was told to take) its shard`, mustRunShoal(t, seed, "status"))
	assert.EqualValues(t, 42, c.MasterOf(key).Do("FCALL", "answer", "1", key).Int)
	waitKnown(t, c)
	harness.WaitUpTo(t, time.Minute, "the witness of the lost shard to end", func() error {
		var witnesses int64
		for _, n := range c.Nodes {
			witnesses += n.InfoInt("witnessed_shards")
		}
		return harness.Unless(witnesses == 3, "there are %d", witnesses)
	})

	t.Log("a master is replaced together with the node of its witness")
	c.Do("SET", key, "kept")
	survivor := c.ReplicaOf(key)
	lost = []*harness.Node{c.MasterOf(key), c.WitnessOf(key)}
	harness.KillAll(lost...)
	for _, n := range lost {
		n.Wipe()
	}
	c.Start()
	assert.Contains(t, mustShoalCluster(t, survivor, "repair", "--yes"), "Have "+survivor.Addr()+" take over")
	c.WaitHealthy()
	assert.Equal(t, "kept", c.Do("GET", key).Str)
}

// Nodes of the release keep their roles, and the others spread around them.
func TestPlacementBesideTheRelease(t *testing.T) {
	t.Parallel()
	if !*full {
		t.Skip("it waits half a minute for calm; -full runs it")
	}
	c := harness.NewCluster(t, 3, 1, harness.OnHosts(3))
	configureAll(c, joinLine(c.Addrs()[:3]...)...)
	c.Nodes[1].Configure(harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0])))
	c.Start()
	c.WaitHealthy()
	old, seed := c.Nodes[1], c.Nodes[0]
	out, err := shoalCluster(t, seed, "drain", seed.IP)
	require.Error(t, err)
	assert.Contains(t, out, old.Addr()+" runs a version that knows no drained hosts")

	// A wiped master leaves its replica's host with two masters, and its dead id behind.
	var wiped *harness.Node
	for _, key := range c.Tags() {
		if c.MasterOf(key) != old && c.ReplicaOf(key) != old {
			wiped = c.MasterOf(key)
		}
	}
	oldID := wiped.ID()
	wiped.Kill()
	wiped.Wipe()
	wiped.Start()
	c.WaitHealthy()
	require.Equal(t, "slave", wiped.Info("role"))
	waitKnown(t, c)
	assert.NotContains(t, old.Do("CLUSTER", "NODES").Str, oldID)
	assert.Contains(t, mustShoalCluster(t, wiped, "remove", strings.ToUpper(oldID)), "forgotten already")
	harness.WaitUpTo(t, time.Minute, "the masters to spread", func() error {
		time.Sleep(nodeTimeout) // half a minute of quick polls would only cost CPU
		return harness.Unless(wiped.Info("role") == "master", "the host of %v has no master", wiped)
	})
	c.WaitHealthy()
}
