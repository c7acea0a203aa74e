package integration

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// stockLoad counts on every shard through go-redis with its default options, and fails
// on any error that reaches the application, or any count that is off by even one.
type stockLoad struct {
	t       *testing.T
	counts  []*atomic.Int64
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startStockLoad(t *testing.T, c *harness.Cluster) *stockLoad {
	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
	t.Cleanup(func() { stock.Close() })
	ctx, cancel := context.WithCancel(context.Background())
	l := &stockLoad{t: t, cancel: cancel}
	t.Cleanup(l.stop)
	for _, tag := range c.Tags() {
		for i := range 2 {
			key, count := tag+"stock"+strconv.Itoa(i), new(atomic.Int64)
			l.counts = append(l.counts, count)
			l.running.Go(func() {
				for ctx.Err() == nil {
					n, err := stock.Incr(context.Background(), key).Result()
					if !assert.NoError(t, err, key) || !assert.Equal(t, count.Add(1), n, key) {
						return
					}
				}
			})
		}
	}
	l.waitProgress()
	return l
}

func (l *stockLoad) waitProgress() {
	l.t.Helper()
	for _, count := range l.counts {
		goal := count.Load() + 10
		harness.Wait(l.t, "writes through go-redis", func() error {
			if l.t.Failed() {
				l.t.FailNow()
			}
			return harness.Unless(count.Load() >= goal, "too few")
		})
	}
}

func (l *stockLoad) stop() {
	l.cancel()
	l.running.Wait()
}

func TestClusterFailoverCausesNoErrorAndNoCopy(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	key, load := c.Tags()[0], startStockLoad(t, c)
	for range 4 {
		master, replica := c.MasterOf(key), c.ReplicaOf(key)
		copies := master.InfoInt("copies_received")
		assert.Equal(t, "OK", replica.Do("CLUSTER", "FAILOVER").Str)
		replica.WaitInfo("role", "master")
		c.WaitHealthy()
		load.waitProgress()
		require.Same(t, master, c.ReplicaOf(key))
		assert.Equal(t, copies, master.InfoInt("copies_received"))
	}
	load.stop()
	c.WaitEqualData()

	_, err := c.MasterOf(key).Try("CLUSTER", "FAILOVER")
	assert.EqualError(t, err, "ERR You should send CLUSTER FAILOVER to a replica")
}

func TestSIGTERMHandsOverWithNoError(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	key, load := c.Tags()[0], startStockLoad(t, c)
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	master.Term()
	assert.Equal(t, "master", replica.Info("role"), "it has taken over by the time the master exits")
	load.waitProgress()
}

func TestRollingRestartLosesNothing(t *testing.T) {
	t.Parallel()
	for _, appendOnly := range []string{"no", "yes"} {
		t.Run("appendonly "+appendOnly, func(t *testing.T) {
			simulated(t)
			c, _, nothingLost := busyCluster(t, harness.With("appendonly", appendOnly))
			load := startStockLoad(t, c)
			for _, n := range c.Nodes {
				n.Term()
				n.Start()
				c.WaitHealthy()
				load.waitProgress()
			}
			load.stop()
			nothingLost()
		})
	}
}

func TestFailoverForceNeedsNoWordFromTheMaster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	sample.Write(t, c.Masters()...)
	key := c.Tags()[0]
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	master.Pause()
	assert.Equal(t, "OK", replica.Do("CLUSTER", "FAILOVER", "FORCE").Str)
	assert.Equal(t, "master", replica.Info("role"), "by the time it answers")
	waitWriteAt(t, replica, key, "v")
	sample.Check(t, c.Masters()...)

	master.Resume()
	c.WaitHealthy()
	require.Same(t, master, c.ReplicaOf(key))
	c.WaitEqualData()
}

func TestFailoverTakeoverNeedsNoMajority(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Cuttable())
	sample.Write(t, c.Masters()...)
	c.WaitEqualData()
	key := c.Tags()[0]
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	c.Net.Cut(replica, c.Nodes...)
	master.Kill()
	_, err := replica.Try("CLUSTER", "FAILOVER", "FORCE")
	require.ErrorContains(t, err, "no majority")
	require.Equal(t, "slave", replica.Info("role"))

	assert.Equal(t, "OK", replica.Do("CLUSTER", "FAILOVER", "TAKEOVER").Str)
	waitWriteAt(t, replica, key, "taken over")

	c.Net.Heal()
	master.Start()
	c.WaitHealthy()
	require.Same(t, replica, c.MasterOf(key))
	assert.Equal(t, "taken over", c.Do("GET", key).Str)
	sample.Check(t, c.Masters()...)
	c.WaitEqualData()
}

func TestTwoNodesFailOverOnlyByHand(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1)
	first, second := c.Nodes[0], c.Nodes[1]
	assert.Equal(t, "0", first.Info("failover_ready"))
	sample.Write(t, first)

	second.Kill()
	assert.Equal(t, "OK", first.Do("SET", "k", "v").Str, "a replica without a vote cannot stop its master")
	second.Start()
	c.WaitHealthy()

	second.Do("CLUSTER", "FAILOVER")
	second.WaitInfo("role", "master")
	c.WaitHealthy()
	c.WaitEqualData()

	second.Kill()
	throughout(2*nodeTimeout, func() { require.Equal(t, "slave", first.Info("role")) })
	first.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	waitWriteAt(t, first, "k", "w")
	sample.Check(t, first)
}
