package integration

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// shoalCluster runs "shoal cluster" through a node.
func shoalCluster(t *testing.T, through *harness.Node, args ...string) (string, error) {
	t.Helper()
	out, err := exec.Command(harness.Binary(t), slices.Concat([]string{"cluster", "--addr", through.Addr()}, args)...).CombinedOutput()
	return string(out), err
}

func mustShoalCluster(t *testing.T, through *harness.Node, args ...string) string {
	t.Helper()
	out, err := shoalCluster(t, through, args...)
	require.NoError(t, err, out)
	return out
}

func slotCount(t *testing.T, n *harness.Node) (count int) {
	t.Helper()
	topology, err := n.Topology()
	require.NoError(t, err)
	for _, r := range topology.Myself().Slots {
		count += r[1] - r[0] + 1
	}
	return count
}

// countEverywhere has three client libraries, with their default options, count on keys all over the
// slots. It fails on any error, or any count that is off. The function it returns waits for a last round.
func countEverywhere(t *testing.T, seed string) (finish func()) {
	ctx := context.Background()
	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed}})
	fast, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{seed}})
	require.NoError(t, err)
	own, err := client.New(client.Options{Addrs: []string{seed}})
	require.NoError(t, err)

	var stop atomic.Bool
	var running sync.WaitGroup
	for name, incr := range map[string]func(key string) (int64, error){
		"go-redis": func(key string) (int64, error) { return stock.Incr(ctx, key).Result() },
		"rueidis":  func(key string) (int64, error) { return fast.Do(ctx, fast.B().Incr().Key(key).Build()).AsInt64() },
		"shoal":    func(key string) (int64, error) { return own.Incr(ctx, key) },
	} {
		running.Go(func() {
			for round, last := int64(1), false; !last; round++ {
				last = stop.Load()
				for i := range 100 {
					key := name + strconv.Itoa(i)
					if n, err := incr(key); !assert.NoError(t, err, key) || !assert.Equal(t, round, n, key) {
						return
					}
				}
			}
		})
	}
	finish = sync.OnceFunc(func() {
		stop.Store(true)
		running.Wait()
		stock.Close()
		fast.Close()
		own.Close()
	})
	t.Cleanup(finish)
	return finish
}

func startedPair(c *harness.Cluster) (master, replica *harness.Node) {
	master, replica = c.Add(), c.Add()
	c.Start()
	return master, replica
}

func TestClusterGrowsAndShrinksUnderLoad(t *testing.T) {
	c := harness.StartCluster(t, 3, 1)
	data := harness.Dataset{Prefix: "key:", Keys: scaled(1_000_000, 30_000), ValueSize: 100}
	data.Write(t, c.Masters()...)
	finish := countEverywhere(t, c.Nodes[0].Addr())
	master, replica := startedPair(c)
	hasLibrary := loadEverywhere(t, c)

	plan := mustShoalCluster(t, c.Nodes[4], "add", master.Addr(), replica.Addr(), "--dry-run")
	assert.Contains(t, plan, "1365")
	assert.Equal(t, "6", clusterInfo(c.Nodes[0])["cluster_known_nodes"])

	assert.Contains(t, mustShoalCluster(t, c.Nodes[4], "add", master.Addr(), replica.Addr()), "Moved 4096 slots")
	c.WaitHealthy()
	for _, n := range c.Masters() {
		assert.Equal(t, 4096, slotCount(t, n))
	}
	data.Check(t, c.Masters()...)
	hasLibrary(master)
	hasLibrary(replica)
	assert.Contains(t, mustShoalCluster(t, replica, "rebalance"), "No slot needs to move")

	mustShoalCluster(t, master, "remove", master.Addr(), replica.ID())
	c.Remove(master)
	c.Remove(replica)
	c.WaitHealthy()
	finish()
	data.Check(t, c.Masters()...)
	c.WaitEqualData()
	var keys int64
	for _, n := range c.Masters() {
		keys += n.Do("DBSIZE").Int
		assert.Equal(t, "6", clusterInfo(n)["cluster_known_nodes"])
	}
	assert.EqualValues(t, data.Keys+300, keys)
	assert.Equal(t, "1", clusterInfo(master)["cluster_known_nodes"])
}

func TestRedisCLIReshapesACluster(t *testing.T) {
	t.Parallel()
	long(t)
	harness.Tool(t, "redis-cli")
	c := harness.StartCluster(t, 3, 1)
	sample.Write(t, c.Masters()...)
	seed, finish := c.Nodes[0], countEverywhere(t, c.Nodes[0].Addr())
	tool := func(args ...string) string { return harness.RedisCLI(t, append([]string{"--cluster"}, args...)...) }
	master, replica := startedPair(c)
	hasLibrary := loadEverywhere(t, c)

	tool("add-node", master.Addr(), seed.Addr())
	hasLibrary(master)
	master.Do("FUNCTION", "FLUSH") // so that the move must bring it too
	waitClusterInfo(t, master, "cluster_known_nodes", "7")
	tool("add-node", replica.Addr(), seed.Addr(), "--cluster-slave", "--cluster-master-id", master.ID())
	tool("reshard", seed.Addr(), "--cluster-from", seed.ID(), "--cluster-to", master.ID(), "--cluster-slots", "100", "--cluster-yes")
	assert.Equal(t, 100, slotCount(t, master))
	hasLibrary(master)
	c.WaitHealthy()
	if *full {
		tool("rebalance", seed.Addr())
		assert.Equal(t, 4096, slotCount(t, master))
		c.WaitHealthy()
	}
	assert.Contains(t, tool("check", seed.Addr()), "All 16384 slots covered")
	assert.Contains(t, tool("info", seed.Addr()), "4 masters")
	assert.Equal(t, 8, strings.Count(tool("call", seed.Addr(), "PING"), "PONG"))

	// A slot that was left open, on both nodes or on one, is shown and then closed.
	master.Do("CLUSTER", "SETSLOT", "5000", "IMPORTING", seed.ID())
	seed.Do("CLUSTER", "SETSLOT", "5000", "MIGRATING", master.ID())
	master.Do("CLUSTER", "SETSLOT", "5001", "IMPORTING", seed.ID())
	assert.Contains(t, seed.Do("CLUSTER", "NODES").Str, "[5000->-"+master.ID()+"]")
	assert.Contains(t, master.Do("CLUSTER", "NODES").Str, "[5000-<-"+seed.ID()+"]")
	tool("fix", seed.Addr(), "--cluster-yes")
	c.WaitHealthy()
	assert.NotContains(t, seed.Do("CLUSTER", "NODES").Str+master.Do("CLUSTER", "NODES").Str, "[")

	tool("rebalance", seed.Addr(), "--cluster-weight", master.ID()+"=0")
	assert.Zero(t, slotCount(t, master))
	c.WaitHealthy()
	finish()
	for _, n := range []*harness.Node{replica, master} {
		tool("del-node", seed.Addr(), n.ID())
		c.Remove(n)
	}
	c.WaitHealthy()
	throughout(2*nodeTimeout, func() { assert.Equal(t, "6", clusterInfo(seed)["cluster_known_nodes"]) })
	sample.Check(t, c.Masters()...)
}

func TestAMistypedClusterCommandFails(t *testing.T) {
	p := harness.Spawn(t, harness.Binary(t), "cluster", "rebalanse")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Output(), `unknown command "rebalanse"`)
}

func TestAWitnessLeavesAForgottenNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1)
	first, second := startedPair(c)
	first.Meet(c.Nodes[0])
	c.Nodes[0].WaitInfo("witness_node", first.ID())
	second.Meet(c.Nodes[0])
	c.WaitHealthy()
	c.Nodes[0].Do("CLUSTER", "FORGET", first.ID())
	c.Nodes[0].WaitInfo("witness_node", second.ID())
	c.Nodes[0].WaitInfo("failover_ready", "1")
}

func importSlot(t *testing.T, target *harness.Node, slot int) {
	t.Helper()
	id := target.Do("CLUSTER", "MIGRATION", "IMPORT", strconv.Itoa(slot), strconv.Itoa(slot)).Str
	harness.Wait(t, "the import", func() error {
		task := target.Do("CLUSTER", "MIGRATION", "STATUS", "ID", id).Elems[0]
		return harness.Unless(task.Field("state").Str == "completed", "%v", task)
	})
}

func TestAnImportCanBeRefusedOrCancelled(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 0)
	source, target := c.Nodes[0], c.Nodes[1]
	refusal := func(args ...string) string {
		_, err := target.Try(append([]string{"CLUSTER", "MIGRATION", "IMPORT"}, args...)...)
		require.Error(t, err)
		return err.Error()
	}
	assert.Contains(t, refusal("16000", "16001"), "already the owner")
	assert.Contains(t, refusal("5", "1"), "greater than end slot")

	for i := range 60 {
		source.Do("SETRANGE", harness.TagIn(i)+"big", "1000000", "x")
	}
	target.Do("CONFIG", "SET", "maxmemory", "48mb", "maxmemory-policy", "noeviction")
	out, err := shoalCluster(t, source, "move", "0-100", "--to", target.Addr())
	require.Error(t, err)
	assert.Contains(t, out, "no room")
	assert.Equal(t, 8192, slotCount(t, source))
	target.Do("CONFIG", "SET", "maxmemory", "0")

	source.Pause()
	id := target.Do("CLUSTER", "MIGRATION", "IMPORT", "0", "100").Str
	assert.Contains(t, refusal("100", "200"), "being imported already")
	assert.EqualValues(t, 1, target.Do("CLUSTER", "MIGRATION", "CANCEL", "ALL").Int)
	assert.Equal(t, "canceled", target.Do("CLUSTER", "MIGRATION", "STATUS", "ID", id).Elems[0].Field("state").Str)
	source.Resume()
	c.WaitHealthy()
	assert.Greater(t, slotCount(t, source), 8192-100)
}

func TestTheToolSaysThatAnotherMoveTookItsSlots(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 0)
	source, target, stalled := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	stalled.Pause()
	ahead := target.Do("CLUSTER", "MIGRATION", "IMPORT", "16383", "16383").Str // the tool's order queues behind it
	tool := harness.Spawn(t, harness.Binary(t), "cluster", "--addr", source.Addr(), "move", "0-9", "--to", target.Addr())
	harness.Wait(t, "the tool's order", func() error {
		return harness.Unless(len(target.Do("CLUSTER", "MIGRATION", "STATUS", "ALL").Elems) == 2, "%s", tool.Output())
	})
	tool.Signal(syscall.SIGSTOP)
	target.Do("CLUSTER", "MIGRATION", "CANCEL", "ID", ahead)
	harness.Wait(t, "the slots to leave", func() error {
		_, err := source.Try("GET", harness.TagIn(3))
		return harness.Unless(harness.Code(err) == "MOVED", "%v", err)
	})
	importSlot(t, source, 3)

	tool.Signal(syscall.SIGCONT)
	assert.Equal(t, 1, tool.Wait())
	assert.Contains(t, tool.Output(), "another move has since taken 1 of them away")
}

func TestRebalanceByMemoryAndByLoad(t *testing.T) {
	c := harness.StartCluster(t, 2, 0)
	a, b := c.Nodes[0], c.Nodes[1]
	for slot := range 400 {
		a.Do("SETRANGE", harness.TagIn(slot), "10000", "x")
	}
	assert.EqualValues(t, 1, a.Do("CLUSTER", "SLOT-STATS", "ORDERBY", "KEY-COUNT", "LIMIT", "1").Elems[0].Elems[1].Field("key-count").Int)
	mustShoalCluster(t, a, "rebalance", "--by", "memory")
	assert.InDelta(t, 200, b.Do("DBSIZE").Int, 4)
	assert.InDelta(t, 8192+200, slotCount(t, b), 4)

	long(t)
	stopHot := flood(t, a, harness.Dataset{Prefix: harness.TagIn(0), Keys: 10, ValueSize: 10})
	for slot := 1; slot < 4; slot++ {
		c.Count(harness.TagIn(slot) + "mild")
	}
	out := mustShoalCluster(t, a, "rebalance", "--by", "load")
	stopHot()
	assert.Same(t, a, c.MasterOf(harness.TagIn(0)), out)
	assert.Same(t, b, c.MasterOf(harness.TagIn(2)), out)
}

func TestAMovedSlotTakesEverythingAlong(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 1)
	source, target, tag := c.Nodes[0], c.Nodes[1], harness.TagIn(7)
	for _, k := range keepsakes(tag, newestFormat) {
		source.Do(strings.Fields(k.write)...)
	}
	tracker, blocked, filler, waiter := source.Dial(), source.Dial(), source.Dial(), source.Dial()
	do := func(conn *harness.Conn, args ...string) {
		_, err := conn.Do(args...)
		require.NoError(t, err)
	}
	do(tracker, "HELLO", "3")
	do(tracker, "CLIENT", "TRACKING", "ON")
	for range 200 {
		do(tracker, "GET", tag+":string")
	}
	do(filler, "LEASE.GET", tag+"missing")
	waiter.Send("LEASE.GET", tag+"missing", "WAIT", "60000")
	blocked.Send("BLPOP", tag+"queue", "0")
	require.NoError(t, waiter.Flush())
	require.NoError(t, blocked.Flush())
	source.WaitInfo("blocked_clients", "2")
	frequency := source.Do("OBJECT", "FREQ", tag+":string").Int
	require.Greater(t, frequency, source.Do("OBJECT", "FREQ", tag+":bits").Int)

	importSlot(t, target, 7)
	assert.Equal(t, frequency, target.Do("OBJECT", "FREQ", tag+":string").Int)
	for _, k := range keepsakes(tag, newestFormat) {
		assert.Equal(t, k.want, flatten(target.Do(strings.Fields(k.read)...)), k.read)
	}
	for _, conn := range []*harness.Conn{blocked, waiter} {
		_, err := conn.Receive()
		assert.EqualError(t, err, movedTo(tag, target))
	}
	push, err := tracker.Receive()
	require.NoError(t, err)
	assert.Equal(t, "invalidate "+tag+":string", flatten(push))
	c.WaitEqualData()
}
