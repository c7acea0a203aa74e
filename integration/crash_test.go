package integration

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestKilledMasterIsReplacedAndReturnsAsReplica(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	key, others := load[0].Key, c.Nodes[1:3]
	before := terms(others...)
	for range 5 {
		master, replica := c.MasterOf(key), c.ReplicaOf(key)
		id := master.ID()
		master.Kill()
		load.waitProgress()
		require.Same(t, replica, c.MasterOf(key))

		master.Start()
		c.WaitHealthy()
		require.Same(t, master, c.ReplicaOf(key))
		require.Equal(t, id, master.ID())
	}
	nothingLost()

	assert.Equal(t, before, terms(others...), "the other shards held no election")
	for _, counter := range load[1:] {
		tally := counter.Stop()
		delete(tally.Errors, "MOVED") // its first try goes to any node
		assert.Empty(t, tally.Errors)
		assert.Zero(t, tally.Unknown)
	}
}

func TestMasterThatRestartsAtOnceLosesNothing(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	for _, down := range []time.Duration{100 * time.Millisecond, 0} {
		master := c.MasterOf(load[0].Key)
		master.Kill()
		time.Sleep(down) // back before anyone has missed it
		master.Start()
		load.waitProgress()
		c.WaitHealthy()
	}
	nothingLost()
	sample.Check(t, c.Replicas()...)
}

func TestCommandsWaitOutAnElection(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	key := c.Tags()[0]
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	master.Kill()

	// A client with a stale map is sent to the dead master, or to its heir, and is never
	// told that the cluster is down.
	for _, n := range slices.Backward(c.Others(master)) {
		harness.Wait(t, n.Addr()+" to know the new master", func() error {
			require.Equal(t, "ok", clusterInfo(n)["cluster_state"])
			_, err := n.Try("SET", key, "v")
			if err == nil || err.Error() == movedTo(key, replica) {
				return nil
			}
			require.EqualError(t, err, movedTo(key, master))
			return err
		})
	}
}

func TestLostShardDoesNotStopTheOthers(t *testing.T) {
	simulated(t)
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	key, other := load[0].Key, c.Nodes[1]
	shard := []*harness.Node{c.MasterOf(key), c.ReplicaOf(key)}
	for _, n := range shard {
		n.Pause()
	}
	waitClusterInfo(t, other, "cluster_slots_fail", "5461")
	assert.Subset(t, clusterInfo(other), map[string]string{"cluster_state": "ok", "cluster_slots_ok": "10923"})
	_, err := other.Try("GET", key)
	assert.Equal(t, "CLUSTERDOWN", harness.Code(err), err)
	load[1:].waitProgress()

	for _, n := range shard {
		n.Resume()
	}
	nothingLost()
}

func TestLaggingReplicaGetsWhatOnlyTheWitnessHas(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t, harness.Cuttable())
	key := load[0].Key
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	late := harness.Dataset{Prefix: key + "late", Keys: 200, ValueSize: 100}

	c.Net.Drop(master, replica) // and it stays so, or what the cut holds back would arrive after all
	late.Write(t, master)
	master.Kill()

	load.waitProgress()
	require.Same(t, replica, c.MasterOf(key))
	late.Check(t, replica)

	c.Net.Heal()
	master.Start()
	nothingLost()
}

func TestLargeBacklogOfADeadReplicaIsNotKept(t *testing.T) {
	t.Parallel()
	long(t)
	c, load, nothingLost := busyCluster(t)
	key := load[0].Key
	master, replica, witness := c.MasterOf(key), c.ReplicaOf(key), c.WitnessOf(key)
	replica.Kill()

	const bound = 300 << 20
	heavy := harness.Dataset{Prefix: key + "heavy", Keys: 1000, ValueSize: 10 << 10}
	for heavy.Version = range scaled(400, 80) { // of 10 MB each
		heavy.Write(t, master)
	}
	assert.Less(t, master.PeakRSS(), int64(bound))
	assert.Less(t, witness.PeakRSS(), int64(bound))
	master.WaitInfo("failover_ready", "0")

	replica.Start()
	nothingLost()
	heavy.Check(t, replica)
}

func TestDeadWitnessIsPlacedAnew(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	key := load[0].Key
	master, host := c.MasterOf(key), c.WitnessOf(key)
	id := host.ID()
	host.Kill()
	load.waitProgress()
	harness.Wait(t, "a new witness", func() error {
		info := harness.Fields(master.Do("INFO", "replication").Str)
		return harness.Unless(info["witness_node"] != id && info["failover_ready"] == "1", "%v", info)
	})

	// It is a real one: the shard survives its master with it.
	master.Kill()
	load[0].WaitProgress()
	c.Start()
	nothingLost()
}

func TestAllReplicasDieAtOnce(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	masters := c.Masters()
	harness.KillAll(c.Replicas()...)
	load.waitProgress()
	for _, master := range masters {
		master.WaitInfo("connected_slaves", "0")
	}
	load.waitProgress()
	c.Start()
	nothingLost()
	assert.Equal(t, masters, c.Masters())
}

func TestAnyOneOfThreeHostsDies(t *testing.T) {
	t.Parallel()
	long(t)
	c, load, nothingLost := busyCluster(t, harness.OnHosts(3))
	for host := range 3 {
		waitVotersApart(t, c)
		harness.KillAll(slices.DeleteFunc(c.Running(), func(n *harness.Node) bool { return n.IP != harness.HostIP(t, host) })...)
		load.waitProgress()
		sample.Check(t, c.Masters()...)
		c.Start()
		c.WaitHealthy()
	}
	nothingLost()
}

// waitVotersApart waits until each shard's three voters are on three hosts.
func waitVotersApart(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, tag := range c.Tags() {
		harness.Wait(t, "the voters of "+tag+" to be on three hosts", func() error {
			master, replica, witness := c.MasterOf(tag), c.ReplicaOf(tag), c.WitnessOf(tag)
			return harness.Unless(master.IP != replica.IP && witness.IP != master.IP && witness.IP != replica.IP,
				"master %v, replica %v, witness on %v", master, replica, witness)
		})
	}
	c.WaitHealthy()
}
