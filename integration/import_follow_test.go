package integration

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/differential"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const caughtUp = "it is safe to switch"

// awaitFollowed waits until the import has confirmed all writes of a source whose first replica it is.
func awaitFollowed(t *testing.T, source *harness.Node, i *importing) {
	t.Helper()
	offset := source.InfoInt("master_repl_offset")
	harness.Wait(t, "the import confirms", func() error {
		require.False(t, i.Exited(), i.Output())
		_, rest, _ := strings.Cut(source.Info("slave0"), "offset=")
		confirmed, _ := strconv.ParseInt(strings.Split(rest, ",")[0], 10, 64)
		return harness.Unless(confirmed >= offset, "it is at %d of %d:\n%s", confirmed, offset, i.Output())
	})
}

// keepWriting sends rounds of writes of which none may be lost or repeated. stop returns how many rounds there were.
func keepWriting(t *testing.T, source *harness.Node) (stop func() int64) {
	var stopped atomic.Bool
	var writing sync.WaitGroup
	var rounds int64
	conn := source.Dial()
	writing.Go(func() {
		for ; !stopped.Load(); rounds++ {
			lines := []string{
				"INCR {a}count", "INCR {b}count", "INCR {c}count",
				"MULTI", "INCR {b}left", "INCR {b}right", "EXEC",
				"RPUSH {a}inbox job", "LMOVE {a}inbox {b}done LEFT RIGHT",
				"MULTI", "APPEND {c}token x", "RENAME {c}token {b}token", "RENAME {b}token {c}token", "EXEC",
				"SELECT 2", "INCR count", "SELECT 0",
			}
			if rounds%5 == 0 { // so that a loaded machine does not leave the import ever further behind
				lines = append(lines, "WAIT 1 1000")
			}
			for _, line := range lines {
				conn.Send(strings.Fields(line)...)
			}
			for range lines {
				if _, err := conn.Receive(); !assert.NoError(t, err) {
					return
				}
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	stop = func() int64 { stopped.Store(true); writing.Wait(); return rounds }
	t.Cleanup(func() { stop() })
	return stop
}

func TestFollowAppliesEachWriteOnce(t *testing.T) {
	t.Parallel()
	long(t)
	redis, c := harness.StartNode(t, harness.Redis()), harness.StartCluster(t, 2, 1, harness.Proxied())
	sample.Write(t, redis)
	stop := keepWriting(t, redis)
	follow := startImport(t, urlOf(redis), c.Nodes[0], "--follow")
	follow.await(caughtUp)

	// With its replica paused, the master runs batches whose replies are lost with it.
	master, replica := c.MasterOf("{b}"), c.ReplicaOf("{b}")
	replica.Pause()
	before := master.InfoInt("total_net_input_bytes")
	harness.Wait(t, "more input", func() error { return harness.Unless(master.InfoInt("total_net_input_bytes") > before, "none") })
	master.Kill()
	replica.Resume()
	awaitFollowed(t, redis, follow)
	master.Start()
	c.WaitHealthy()

	redis.Do("CLIENT", "KILL", "TYPE", "replica")
	follow.await("goes on where it broke off")

	to := c.MasterOf("{a}")
	output, err := shoalTool(t, to, "cluster", "move", strconv.Itoa(harness.Slot("b")), strconv.Itoa(harness.Slot("c")), "3842", "--to", to.Addr())
	require.NoError(t, err, output)
	for _, n := range c.Masters() {
		n.Do("CLIENT", "KILL", "TYPE", "normal")
	}
	counts := c.Do("MGET", "{b}left", "{b}right").Strings()
	assert.Equal(t, counts[0], counts[1], "a transaction is atomic in its slot")
	awaitFollowed(t, redis, follow)

	rounds := stop()
	assert.NotContains(t, follow.interrupt(), "Starting again")
	conn := c.Nodes[0].DialProxy()
	for _, key := range []string{"{a}count", "{b}count", "{c}count", "{b}left"} {
		assert.Equal(t, fmt.Sprint(rounds), doAll(t, conn, "GET "+key).Str, key)
	}
	assert.Equal(t, rounds, doAll(t, conn, "LLEN {b}done").Int)
	assert.Equal(t, rounds, doAll(t, conn, "STRLEN {c}token").Int)
	assert.EqualValues(t, sample.Keys+7, doAll(t, conn, "DBSIZE").Int, "offsets are no keys")
	assert.Equal(t, fmt.Sprint(rounds), doAll(t, conn, "SELECT 2", "GET count").Str)
	c.WaitEqualData()
	startImport(t, urlOf(redis), c.Nodes[0], "--verify").exits(0)
}

func TestFollowStartsAgainAndSparesOtherKeys(t *testing.T) {
	t.Parallel()
	for _, merge := range []bool{false, true} {
		t.Run(fmt.Sprint("merge=", merge), func(t *testing.T) {
			t.Parallel()
			redis, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
			var others []string
			if merge {
				others = []string{"own"}
				n.Do("SET", "own", "1")
			}
			holds := func(keys ...string) {
				t.Helper()
				assert.ElementsMatch(t, append(keys, others...), n.Do("KEYS", "*").Strings())
			}
			doAll(t, redis.Dial(), "SET flushed 1")
			follow := startImport(t, urlOf(redis), n, "--follow", fmt.Sprint("--merge=", merge))
			follow.await(caughtUp)
			doAll(t, redis.Dial(), "MULTI", "SET dropped 1", "FLUSHALL", "SET lost 1", "EXEC")
			redis.Do("FUNCTION", "LOAD", greeter)
			awaitFollowed(t, redis, follow)
			holds("lost")
			assert.Equal(t, "hello", n.Do("FCALL", "greet", "0").Str)

			redis.Restart()
			redis.Do("SET", "new", "1")
			follow.await("Starting again, because the source demands a full resync")
			follow.await(caughtUp)
			holds("new")
			assert.Empty(t, n.Do("FUNCTION", "LIST").Elems)

			// The key's first deadline passes while the import is stopped. It must still be there to be prolonged.
			doAll(t, redis.Dial(), "SET session 1 PX 1000")
			awaitFollowed(t, redis, follow)
			follow.Signal(syscall.SIGSTOP)
			prolonged := doAll(t, redis.Dial(), "PERSIST session").Int == 1 // it is, unless this machine has stalled
			harness.Wait(t, "the deadline", func() error { return harness.Unless(n.Do("TTL", "session").Int < 0, "not yet") })
			follow.Signal(syscall.SIGCONT)
			awaitFollowed(t, redis, follow)
			assert.Equal(t, prolonged, n.Do("EXISTS", "session").Int == 1)

			if merge {
				redis.Do("ARSET", "exotic", "0", "v")
				assert.Contains(t, follow.exits(1), `"ARSET" on "exotic"`)
				return
			}
			n.Do("CONFIG", "SET", "maxmemory", "1mb")
			harness.Dataset{Prefix: "grown", Keys: 300, ValueSize: 10_000}.Write(t, redis)
			assert.Contains(t, follow.exits(1), "has evicted keys")
		})
	}
}

func TestFollowOfARedisCluster(t *testing.T) {
	t.Parallel()
	long(t)
	source, n := harness.StartCluster(t, 2, 1, harness.Redis()), harness.StartNode(t)
	sample.Write(t, source.Masters()...)
	follow := startImport(t, urlOf(source.Replicas()[0]), n, "--follow")
	follow.await(caughtUp)

	source.Do("INCR", "{a}count")
	replica := source.ReplicaOf("{a}")
	replica.Do("CLUSTER", "FAILOVER")
	replica.WaitInfo("role", "master")
	follow.await("goes on where it broke off")
	source.Do("INCR", "{a}count")
	harness.Wait(t, "the write", func() error { return harness.Unless(n.Do("GET", "{a}count").Str == "2", "not yet") })
	require.NotContains(t, follow.Output(), "Starting again")

	from, to, slot := replica, source.MasterOf("{b}"), strconv.Itoa(harness.Slot("a"))
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID())
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID())
	from.Do(append([]string{"MIGRATE", to.IP, strconv.Itoa(to.Port), "", "0", "5000", "KEYS"}, from.Do("CLUSTER", "GETKEYSINSLOT", slot, "100").Strings()...)...)
	follow.await("Starting again")
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", to.ID())
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", to.ID())
	follow.await(caughtUp)
	source.Do("INCR", "{a}count")
	follow.interrupt()
	assert.Equal(t, "3", n.Do("GET", "{a}count").Str)
	assert.EqualValues(t, sample.Keys+1, n.Do("DBSIZE").Int)
	startImport(t, urlOf(from), n, "--verify").exits(0)
}

// The generators of the differential test make every write that a source can pass on, over several slots and in transactions.
func TestFollowOfGeneratedCommands(t *testing.T) {
	t.Parallel()
	long(t)
	sources := map[string]func(harness.T) harness.Option{"redis": func(harness.T) harness.Option { return harness.Redis() }}
	if *full {
		sources["valkey"] = harness.Valkey
	}
	for name, kind := range sources {
		t.Run(name, func(t *testing.T) {
			source, n := harness.StartNode(t, kind(t), harness.With("hz", "500")), harness.StartNode(t)
			follow := startImport(t, urlOf(source), n, "--follow")
			follow.await(caughtUp)
			// Redis's own replica is the yardstick, since a few trims of streams leave it unlike its master too.
			replica := harness.StartNode(t, kind(t), harness.With("replicaof", fmt.Sprint(source.IP, " ", source.Port)))
			for _, suite := range differential.Suites() {
				if suite == "pubsub" { // it would subscribe
					continue
				}
				for round := range uint64(scaled(4, 1)) {
					source.Do("FLUSHALL")
					differential.Exercise(t, source, suite, *seed+round, 400, "swapdb")
					awaitFollowed(t, source, follow)
					written := source.InfoInt("master_repl_offset")
					harness.Wait(t, "the replica", func() error {
						return harness.Unless(replica.Info("master_link_status") == "up" && replica.InfoInt("master_repl_offset") >= written, "it is behind")
					})
					verify := startImport(t, urlOf(replica), n, "--verify")
					assert.Zero(t, verify.Wait(), "suite %s, -seed %d:\n%s", suite, *seed+round, verify.Output())
				}
			}
			assert.NotContains(t, follow.interrupt(), "Starting again")
		})
	}
}
