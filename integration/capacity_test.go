package integration

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestAFullCacheIsExplainedAndShrinks(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 0, harness.With("maxmemory", "1mb"))
	a, b := c.Nodes[0], c.Nodes[1]
	tool := func(args ...string) string {
		out, err := shoalTool(t, a, args...)
		require.NoError(t, err, out)
		return out
	}
	assert.Equal(t, "[]\n", tool("sizing", "--json"))
	assert.Contains(t, tool("keys"), "no keys")

	// Each master gets half as many keys again as fit, in turn. So twice the memory would hold them all.
	loop := func() {
		for n, first := range map[*harness.Node]int{a: 0, b: 8192} {
			for i := range 140 {
				if key := "page:" + harness.TagIn(first+i); n.Do("GET", key).Null {
					n.Do("SET", key, strings.Repeat("v", 9000), "EX", "1000")
				}
			}
		}
	}
	var points []struct {
		Factor   float64
		HitRatio float64 `json:"hit_ratio"`
	}
	harness.Wait(t, "the forecast", func() error {
		loop()
		require.NoError(t, json.Unmarshal([]byte(tool("sizing", "--json")), &points))
		return harness.Unless(len(points) == 4 && points[2].HitRatio > 0.95, "%v", points)
	})
	assert.Equal(t, []float64{0.5, 1, 2, 4}, []float64{points[0].Factor, points[1].Factor, points[2].Factor, points[3].Factor})
	assert.Less(t, points[1].HitRatio, 0.75)
	assert.Regexp(t, `4 +8.0 MiB +\d`, tool("sizing"))

	b.Do("SETRANGE", "\x1b[2J:"+harness.TagIn(9000), "100000", "v")
	out := tool("keys")
	assert.Regexp(t, `\d+ +0 B +0 +page:\n`, out)
	assert.Regexp(t, `BIGGEST KEY\n.* KiB +string +none +`+b.Addr()+` +0 +\\x1b\[2J:`, out)
	assert.Regexp(t, `KiB of 1.0 MiB .* `+a.ID()[:8], tool("status"))
	_, err := shoalTool(t, a, "status", "--strict")
	require.Error(t, err, "no shard has a replica")

	a.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	isRefused := func(args ...string) {
		for _, dryRun := range []bool{true, false} {
			out, err := shoalCluster(t, a, append(args, "--dry-run="+strconv.FormatBool(dryRun))...)
			require.Error(t, err, out)
			assert.Contains(t, out, "its policy is noeviction")
		}
	}
	isRefused("remove", b.Addr())
	isRefused("move", "8192-9000", "--to", a.Addr())
	assert.Equal(t, 8192, slotCount(t, a))

	mustShoalCluster(t, a, "move", "0-4000", "--to", b.Addr()) // with all its keys
	a.Do("SETRANGE", harness.TagIn(5000), "800000", "v")
	b.Do("SETRANGE", harness.TagIn(3000), "300000", "v")
	b.Do("SETRANGE", harness.TagIn(16000), "300000", "v")
	isRefused("rebalance")
	small := harness.StartNode(t, harness.Clustered(), harness.With("maxmemory", "100kb"), harness.With("maxmemory-policy", "noeviction"))
	isRefused("add", small.Addr())
	assert.Equal(t, "1", clusterInfo(small)["cluster_known_nodes"])
	assert.Equal(t, 8192-4001, slotCount(t, a))

	a.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	out = mustShoalCluster(t, a, "move", "0-4000", "8192-16383", "--to", a.Addr())
	assert.NotContains(t, out, "\r", "a pipe gets no progress bar")
	assert.Equal(t, harness.SlotCount, slotCount(t, a))
	harness.Wait(t, "status to show a blank node", func() error {
		out = tool("status")
		return harness.Unless(strings.Contains(out, " blank "), "%s", out)
	})

	a.Kill()
	for _, command := range []string{"status", "keys", "sizing"} {
		out, err = shoalTool(t, b, command, "--json")
		require.Error(t, err, "%s leaves a shard out", command)
		assert.True(t, json.Valid([]byte(out)), "%s answers with all masters dead: %s", command, out)
	}
}

func TestASpareIsNoMaster(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 2, 0, harness.With("zone", "east"))
	configureAll(c, harness.With("join", c.Nodes[0].Addr()), harness.With("cluster-masters", "1"), harness.With("cluster-replicas", "0"))
	c.Start()
	harness.Wait(t, "status to show a spare", func() error {
		out, err := shoalTool(t, c.Nodes[0], "status")
		return harness.Unless(err == nil && strings.Contains(out, " spare ") && strings.Contains(out, " east\n"), "%v: %s", err, out)
	})
	assert.Contains(t, mustShoalCluster(t, c.Nodes[0], "rebalance"), "No slot needs to move")
}
