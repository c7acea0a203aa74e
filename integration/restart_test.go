package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestMemoryOnlyClusterReturnsAfterAllAreKilled(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	before := layout(t, c.Nodes[0])
	for range 2 {
		for _, value := range []string{"overwritten", "latest"} {
			for _, tag := range c.Tags() {
				c.Do("SET", tag, value)
			}
		}
		harness.KillAll(c.Nodes...)
		c.Start()
		c.WaitHealthy()
		assert.Equal(t, before, layout(t, c.Nodes[0]))
		for _, tag := range c.Tags() {
			assert.True(t, c.Do("GET", tag).Null)
		}
	}
}

func TestMasterKeepsItsDataWhenBothOtherVotersRestart(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	key := load[0].Key
	harness.KillAll(c.ReplicaOf(key), c.WitnessOf(key))
	c.Start()
	nothingLost()
}

func TestDurableClusterReturnsWithEveryWrite(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"always", "everysec", "no"} {
		t.Run("appendfsync "+policy, func(t *testing.T) {
			if policy != "everysec" {
				simulated(t)
			}
			c, load, nothingLost := busyCluster(t, harness.With("appendonly", "yes"), harness.With("appendfsync", policy))
			before, deadlines := layout(t, c.Nodes[0]), map[string]int64{}
			for _, tag := range c.Tags() {
				c.Do("SET", tag+"lasting", "v", "EX", "1000")
				deadlines[tag] = c.Do("PEXPIRETIME", tag+"lasting").Int
				c.Do("SET", tag+"brief", "v", "PX", "1")
				c.Do("SET", tag+"deleted", "v")
				c.Do("DEL", tag+"deleted")
			}
			for _, stop := range []func(...*harness.Node){harness.KillAll, harness.TermAll} {
				stop(c.Nodes...)
				c.Start()
				c.WaitHealthy()
				load.waitProgress()
				assert.Equal(t, before, layout(t, c.Nodes[0]))
				for tag, deadline := range deadlines {
					assert.Equal(t, deadline, c.Do("PEXPIRETIME", tag+"lasting").Int)
					assert.Zero(t, c.Do("EXISTS", tag+"brief", tag+"deleted").Int)
				}
			}
			nothingLost()
		})
	}
}

func TestWhoIsInTheClusterOutlivesACrashRightAfterwards(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 0)
	c.Start()
	n, kept, forgotten := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	forgottenID := forgotten.ID()
	n.Meet(kept)
	n.Meet(forgotten)
	waitClusterInfo(t, n, "cluster_known_nodes", "3")
	harness.KillAll(c.Nodes...) // so that nobody can remind it
	n.Start()
	assert.Equal(t, "3", clusterInfo(n)["cluster_known_nodes"])

	n.Do("CLUSTER", "FORGET", forgottenID)
	n.Kill()
	n.Start()
	assert.Equal(t, "2", clusterInfo(n)["cluster_known_nodes"])
}

func TestNodesReturnOnNewAddresses(t *testing.T) {
	t.Parallel()
	old := harness.StartCluster(t, 3, 1, harness.With("appendonly", "yes"))
	sample.Write(t, old.Masters()...)
	before := layout(t, old.Nodes[0])
	harness.KillAll(old.Nodes...)

	c := harness.NewCluster(t, 3, 1, harness.With("appendonly", "yes"), harness.OnHosts(6))
	for i, n := range c.Nodes {
		n.Dir = old.Nodes[i].Dir
		n.Configure(harness.With("join", c.Nodes[4].Addr()))
	}
	c.Start()
	c.WaitHealthy()
	assert.Equal(t, before, layout(t, c.Nodes[0]))
	sample.Check(t, c.Masters()...)
	for _, key := range c.Tags() {
		_, err := c.ReplicaOf(key).Try("GET", key)
		assert.EqualError(t, err, movedTo(key, c.MasterOf(key)))
	}
}

func TestOneNodeReturnsOnANewAddress(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	old := c.MasterOf(load[0].Key)
	id := old.ID()
	old.Kill()
	c.Remove(old)
	moved := c.Add() // it remembers where its peers are, so it needs no seed
	moved.Dir = old.Dir
	moved.Start()
	nothingLost()
	assert.Equal(t, id, moved.ID())
	assert.Same(t, moved, c.ReplicaOf(load[0].Key))
}

func TestNodeOfAnotherClusterOnARecycledAddressIsRefused(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	foreign := harness.StartCluster(t, 1, 1, harness.With("appendonly", "yes"))
	foreign.Do("SET", load[0].Key, "foreign")
	foreignID := foreign.Nodes[0].ID()
	harness.KillAll(foreign.Nodes...)

	// The foreign master starts on the address of ours.
	n := c.MasterOf(load[0].Key)
	ownDir := n.Dir
	load[0].Finish() // a client cannot tell whose node an address is
	n.Kill()
	n.Dir = foreign.Nodes[0].Dir
	n.Configure(harness.With("appendonly", "yes"))
	n.Start()
	require.Equal(t, foreignID, n.ID())

	throughout(6*nodeTimeout, func() {
		for _, ours := range c.Others(n) {
			require.NotContains(t, ours.Do("CLUSTER", "NODES").Str, foreignID)
		}
		require.Equal(t, "2", clusterInfo(n)["cluster_known_nodes"])
	})
	assert.Equal(t, "foreign", n.Do("GET", load[0].Key).Str)

	n.Kill()
	n.Dir = ownDir
	n.Configure(harness.With("appendonly", "no"))
	n.Start()
	load[0] = c.Count(load[0].Key + "again")
	nothingLost()
}

func TestWipedNodeNeverPassesForItsOldSelf(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Cuttable())
	key := c.Tags()[0]
	master, replica, witness := c.MasterOf(key), c.ReplicaOf(key), c.WitnessOf(key)
	id := master.ID()
	master.Do("SET", key, "old")
	c.WaitEqualData()

	// If the blank node could vote as the master, the replica would win without the last write.
	c.Net.Cut(replica, master, witness)
	master.Do("SET", key, "latest")
	witness.Pause()
	master.Kill()
	master.Wipe()
	master.Start()
	c.Net.Heal()
	assert.NotEqual(t, id, master.ID())
	throughout(4*nodeTimeout, func() {
		for _, n := range []*harness.Node{master, replica} {
			reply, err := n.Try("GET", key)
			requireNotStale(t, "latest", reply, err)
		}
	})

	witness.Resume()
	assert.Equal(t, "latest", c.Do("GET", key).Str)
	assert.Same(t, replica, c.MasterOf(key))
}
