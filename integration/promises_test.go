package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// The simulation has these cases in many variants. Here they meet real signals, sockets and files.

// joinedCluster is the documented cluster: 3+3 on three hosts, formed by --join.
func joinedCluster(t *testing.T) *harness.Cluster {
	c := harness.NewCluster(t, 3, 1, harness.OnHosts(3))
	configureAll(c, joinLine(c.Addrs()[:3]...)...)
	c.Start()
	c.WaitHealthy()
	return c
}

func TestAllMastersRestartAtOnceAndLoseNothing(t *testing.T) {
	t.Parallel()
	c := joinedCluster(t)
	sample.Write(t, c.Masters()...)
	c.WaitEqualData()
	harness.Wait(t, "every witness to have saved that its replica is in step", func() error {
		var inStep int64
		for _, n := range c.Nodes {
			inStep += n.InfoInt("witnessed_in_step")
		}
		return harness.Unless(inStep == 3, "%d have", inStep)
	})
	harness.KillAll(c.Masters()...)
	c.Start()
	c.WaitHealthy()
	sample.Check(t, c.Masters()...)
}

func TestReplicaRestartsWhileTheWitnessIsPaused(t *testing.T) {
	t.Parallel()
	c := joinedCluster(t)
	key := c.Tags()[0]
	master, replica, witness := c.MasterOf(key), c.ReplicaOf(key), c.WitnessOf(key)
	master.Do("SET", key, "kept")
	witness.Pause()
	replica.Term()
	replica.Start()
	replica.WaitInfo("master_link_status", "up")
	assert.Equal(t, "kept", cli(t, master, "-c", "GET", key))
	witness.Resume()
	c.WaitHealthy()
}
