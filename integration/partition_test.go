package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// waitWriteAt waits until a node has acknowledged a SET.
func waitWriteAt(t *testing.T, n *harness.Node, key, value string) {
	t.Helper()
	harness.Wait(t, n.Addr()+" to take writes", func() error {
		_, err := n.Try("SET", key, value)
		return err
	})
}

// requireNotStale fails unless a reply is the current value or an honest error.
func requireNotStale(t *testing.T, current string, reply harness.Reply, err error) {
	t.Helper()
	if err == nil {
		require.Equal(t, current, reply.Str)
		return
	}
	require.True(t, harness.NotApplied(err) || harness.Code(err) == "TIMEOUT", "the read ended with %v", err)
}

func TestMasterCutOffFromItsPeers(t *testing.T) {
	simulated(t)
	t.Parallel()
	for name, cut := range map[string]func(*harness.Network, *harness.Node, ...*harness.Node){
		"both ways":      (*harness.Network).Cut,
		"it cannot send": (*harness.Network).Drop,
		"it cannot hear": (*harness.Network).Deafen,
	} {
		t.Run(name, func(t *testing.T) {
			c, load, nothingLost := busyCluster(t, harness.Cuttable())
			key := keyBeside(load[0].Key)
			master, replica := c.MasterOf(key), c.ReplicaOf(key)
			master.Do("SET", key, "old")
			reader, writer := master.Dial(), master.Dial()

			cut(c.Net, master, c.Nodes...)
			writer.Send("SET", load[0].Key+"doubt", "v")
			require.NoError(t, writer.Flush())
			waitWriteAt(t, replica, key, "new")
			reply, err := reader.Do("GET", key)
			requireNotStale(t, "new", reply, err)
			_, outcome := writer.Receive()
			require.True(t, harness.NotApplied(outcome) || harness.Code(outcome) == "TIMEOUT",
				"a write that could not commit ended with %v", outcome)
			load.waitProgress()

			c.Net.Heal()
			nothingLost()
			assert.Equal(t, "new", c.Do("GET", key).Str)
			if harness.NotApplied(outcome) {
				assert.True(t, c.Do("GET", load[0].Key+"doubt").Null, "it was refused with %v", outcome)
			}
		})
	}
}

// keyBeside returns a key of the first shard whose reads wait for no write to other.
func keyBeside(other string) string {
	key := "b"
	for harness.Slot(key) > 5460 || harness.Slot(key) == harness.Slot(other) {
		key += "b"
	}
	return key
}

func TestPausedMasterWakesAfterItWasReplaced(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t)
	key := keyBeside(load[0].Key)
	for range 3 {
		master, replica := c.MasterOf(key), c.ReplicaOf(key)
		master.Do("SET", key, "old")
		reader, writer := master.Dial(), master.Dial()
		for _, conn := range []*harness.Conn{reader, writer} {
			_, err := conn.Do("PING") // now it is accepted
			require.NoError(t, err)
		}

		master.Pause()
		waitWriteAt(t, replica, key, "new")
		// These are the first thing it sees on waking, before any news from its peers.
		reader.Send("GET", key)
		require.NoError(t, reader.Flush())
		writer.Send("SET", load[0].Key+"late", "v")
		require.NoError(t, writer.Flush())
		master.Resume()

		reply, err := reader.Receive()
		requireNotStale(t, "new", reply, err)
		_, outcome := writer.Receive()
		require.True(t, harness.NotApplied(outcome) || harness.Code(outcome) == "TIMEOUT", "the write ended with %v", outcome)
		c.WaitHealthy()
		assert.Equal(t, "new", c.Do("GET", key).Str)
		assert.True(t, c.Do("GET", load[0].Key+"late").Null)
	}
	nothingLost()
}

func TestFlappingLinks(t *testing.T) {
	t.Parallel()
	simulated(t)
	c, load, nothingLost := busyCluster(t, harness.Cuttable())
	key := load[0].Key
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	for i, length := range []time.Duration{nodeTimeout / 2, nodeTimeout, nodeTimeout * 3 / 2} {
		for _, n := range []*harness.Node{master, replica} {
			c.Net.Cut(n, c.Nodes...)
			time.Sleep(length)
			c.Net.Heal()
			time.Sleep(time.Duration(i+1) * nodeTimeout / 10)
		}
	}
	nothingLost()
}

func TestReplicaCutOffFromItsMasterAloneCausesNoElection(t *testing.T) {
	t.Parallel()
	c, load, nothingLost := busyCluster(t, harness.Cuttable())
	master, replica := c.MasterOf(load[0].Key), c.ReplicaOf(load[0].Key)
	before := terms(master)
	c.Net.Cut(master, replica)
	replica.WaitInfo("master_link_status", "down")
	require.Regexp(t, `^\d+$`, replica.Info("master_link_down_since_seconds"))
	throughout(2*nodeTimeout, load[0].WaitProgress)
	c.Net.Heal()
	nothingLost()
	assert.Equal(t, before, terms(master))
}
