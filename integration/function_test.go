package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// library has one function, of its own name, which reads its key.
func library(name string) string {
	return "#!lua name=" + name + "\nredis.register_function('" + name + "', function(keys) return redis.call('GET', keys[1]) end)\n"
}

func TestFunctionDumpsPassBetweenRedisAndShoal(t *testing.T) {
	t.Parallel()
	shoal, redis := harness.StartNode(t), harness.StartNode(t, harness.Redis())
	sources := map[string]string{"short": library("short"), "long": library("long")}
	for i := range 2000 {
		sources["long"] += "-- " + strings.Repeat("repeats near and far ", i%7) + strconv.Itoa(i*i) + "\n"
	}
	for _, source := range sources {
		require.NotEmpty(t, redis.Do("FUNCTION", "LOAD", source).Str)
	}
	for _, step := range []struct{ from, to *harness.Node }{{redis, shoal}, {shoal, redis}} {
		step.to.Do("FUNCTION", "FLUSH")
		require.Equal(t, "OK", step.to.Do("FUNCTION", "RESTORE", step.from.Do("FUNCTION", "DUMP").Str).Str)
		for name, source := range sources {
			listed := step.to.Do("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", name).Elems
			require.Len(t, listed, 1)
			assert.Equal(t, source, listed[0].Field("library_code").Str)
		}
	}
}

func TestLibrariesNeverReachANodeOfTheFirstRelease(t *testing.T) {
	long(t)
	t.Parallel()
	c := harness.StartCluster(t, 1, 0)
	master, released := c.Nodes[0], harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0]))
	replica, other := c.Add(released), c.Add(released)
	c.Start()
	for _, n := range c.Others(master) {
		n.Meet(master)
	}
	for _, n := range c.Nodes {
		waitClusterInfo(t, n, "cluster_known_nodes", "3")
	}
	const refusal = "the feature functions"
	require.Equal(t, "get", master.Do("FUNCTION", "LOAD", library("get")).Str)
	_, err := master.Try("CLUSTER", "SETSLOT", "5", "NODE", other.ID())
	require.ErrorContains(t, err, refusal)
	replica.Do("CLUSTER", "REPLICATE", master.ID())
	harness.Wait(t, "the replica to be refused", func() error { return harness.Unless(strings.Contains(replica.Log(), refusal), "it was not") })
	require.Zero(t, replica.InfoInt("copies_received"))

	master.Do("FUNCTION", "FLUSH")
	master.WaitInfo("failover_ready", "1")
	_, err = master.Try("FUNCTION", "LOAD", library("get"))
	require.ErrorContains(t, err, refusal)

	replica.Term()
	replica.Configure(harness.UseBinary(harness.Binary(t)))
	replica.Start()
	harness.Wait(t, "the library to be taken", func() error {
		_, err := master.Try("FUNCTION", "LOAD", "REPLACE", library("get"))
		return err
	})
	replica.WaitInfo("number_of_libraries", "1")
	master.WaitInfo("failover_ready", "1")
	require.EqualValues(t, 1, other.InfoInt("witnessed_shards"), "a witness applies nothing, so it may be of any version")
	master.Do("SET", "k", "v")
	master.Kill()
	replica.WaitInfo("role", "master")
	require.Equal(t, "v", replica.Do("FCALL", "get", "1", "k").Str)
}

func TestStatusNamesABusyScript(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.With("lua-time-limit", "10"))
	n.Do("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('spin', function() while true do end end)")
	conn := n.Dial()
	conn.Send("FCALL", "spin", "0")
	require.NoError(t, conn.Flush())
	harness.Wait(t, "BUSY", func() error {
		_, err := n.Try("GET", "k")
		return harness.Unless(err != nil && strings.HasPrefix(err.Error(), "BUSY"), "%v", err)
	})
	out, err := shoalTool(t, n, "status")
	require.NoError(t, err)
	assert.Regexp(t, "WARNING: node .* has been running the function spin for .* FUNCTION KILL stops it", out)
	n.Do("FUNCTION", "KILL")
	_, err = conn.Receive()
	assert.ErrorContains(t, err, "killed")
}

// loadEverywhere gives each master a library, and returns a check that a node has it.
func loadEverywhere(t *testing.T, c *harness.Cluster) (check func(*harness.Node)) {
	for _, n := range c.Masters() {
		require.Equal(t, "get", n.Do("FUNCTION", "LOAD", library("get")).Str)
	}
	want := c.Masters()[0].Do("FUNCTION", "DUMP").Str
	return func(n *harness.Node) {
		t.Helper()
		assert.Equal(t, want, n.Do("FUNCTION", "DUMP").Str, "the libraries of %v", n)
	}
}
