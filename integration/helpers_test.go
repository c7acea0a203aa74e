package integration

import (
	"flag"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var full = flag.Bool("full", false, "run the large scenarios at their promised size")

func init() {
	flag.BoolVar(&harness.Race, "race-servers", harness.Race, "build the servers with the race detector, even if the tests have none")
}

// nodeTimeout is the default cluster-node-timeout.
const nodeTimeout = 500 * time.Millisecond

// sample is a little data for every shard.
var sample = harness.Dataset{Prefix: "sample:", Keys: 3000, ValueSize: 100}

// scaled returns a scenario's promised size under -full, and else a smaller one.
func scaled(promised, quick int) int {
	if *full {
		return promised
	}
	return quick
}

// long marks a scenario that -short leaves out.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long scenario")
	}
}

// simulated marks a slow scenario that the simulation plays too. On real processes it runs only under -full.
func simulated(t *testing.T) {
	t.Helper()
	if !*full {
		t.Skip("the simulation plays this; -full runs it here too")
	}
}

// busyCluster starts 3+3 with the sample written and a counter running on every shard.
// The function it returns waits for health and fails unless nothing was lost.
func busyCluster(t *testing.T, options ...harness.Option) (*harness.Cluster, counters, func()) {
	t.Helper()
	c := harness.StartCluster(t, 3, 1, options...)
	sample.Write(t, c.Masters()...)
	load := countOnEveryShard(c, "busy")
	return c, load, func() {
		t.Helper()
		c.WaitHealthy()
		load.finish()
		sample.Check(t, c.Masters()...)
		c.WaitEqualData()
	}
}

// counters holds one counter for each shard, in slot order.
type counters []*harness.Counter

func countOnEveryShard(c *harness.Cluster, name string) (all counters) {
	for _, tag := range c.Tags() {
		all = append(all, c.Count(tag+name))
	}
	return all
}

func (all counters) waitProgress() {
	for _, counter := range all {
		counter.WaitProgress()
	}
}

func (all counters) finish() (tallies []harness.Tally) {
	for _, counter := range all {
		tallies = append(tallies, counter.Finish())
	}
	return tallies
}

// flood overwrites keys on a master as fast as it takes them, until stop is called.
func flood(t *testing.T, master *harness.Node, data harness.Dataset) (stop func()) {
	t.Helper()
	const pipeline = 32
	conn, done := master.Dial(), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ; i += pipeline {
			select {
			case <-done:
				return
			default:
			}
			for j := i; j < i+pipeline; j++ {
				conn.Send("SET", data.Key(j%data.Keys), data.Value(j))
			}
			for range pipeline {
				if _, err := conn.Receive(); err != nil {
					t.Errorf("a write to %v under load: %v", master, err)
					return
				}
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); running.Wait() })
	t.Cleanup(stop)
	return stop
}

// terms changes if any of the masters' shards holds an election.
func terms(masters ...*harness.Node) (all []string) {
	for _, n := range masters {
		all = append(all, n.Info("role")+" "+n.Info("raft_generation")+"/"+n.Info("raft_term"))
	}
	return all
}

// onReplica runs a command after READONLY.
func onReplica(t *testing.T, replica *harness.Node, args ...string) harness.Reply {
	t.Helper()
	conn := replica.Dial()
	defer conn.Close()
	_, err := conn.Do("READONLY")
	require.NoError(t, err)
	reply, err := conn.Do(args...)
	require.NoError(t, err, "%.40q", args)
	return reply
}

// layout lists the slots of each shard with the ids of its nodes, whichever is master.
func layout(t *testing.T, n *harness.Node) map[[2]int64][]string {
	t.Helper()
	shards := map[[2]int64][]string{}
	for _, entry := range n.Do("CLUSTER", "SLOTS").Elems {
		var ids []string
		for _, node := range entry.Elems[2:] {
			ids = append(ids, node.Elems[2].Str)
		}
		slices.Sort(ids)
		shards[[2]int64{entry.Elems[0].Int, entry.Elems[1].Int}] = ids
	}
	return shards
}

func clusterInfo(n *harness.Node) map[string]string {
	return harness.Fields(n.Do("CLUSTER", "INFO").Str)
}

func waitClusterInfo(t *testing.T, n *harness.Node, field, want string) {
	t.Helper()
	harness.Wait(t, field+":"+want+" on "+n.Addr(), func() error {
		got := clusterInfo(n)[field]
		return harness.Unless(got == want, "it is %q", got)
	})
}

// throughout repeats check for a while, to show that something does not happen.
func throughout(d time.Duration, check func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		check()
	}
}

// cli runs redis-cli against a node.
func cli(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	return harness.RedisCLI(t, append([]string{"-h", n.IP, "-p", strconv.Itoa(n.Port)}, args...)...)
}

func movedTo(key string, n *harness.Node) string {
	return "MOVED " + strconv.Itoa(harness.Slot(key)) + " " + n.Addr()
}
