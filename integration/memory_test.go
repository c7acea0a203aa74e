package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestReplicaEvictsWhatItsMasterDoes(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.With("maxmemory", "4mb"))
	master := c.Nodes[0]
	harness.Dataset{Prefix: "key:", Keys: 20_000, ValueSize: 500}.Write(t, master)
	require.Positive(t, master.InfoInt("evicted_keys"))
	c.WaitEqualData()

	master.Do("CONFIG", "SET", "maxmemory", "1mb")
	harness.Wait(t, "the lower limit to be reached", func() error {
		used := master.InfoInt("used_memory")
		return harness.Unless(used <= 1<<20, "used_memory is %d", used)
	})
	c.WaitEqualData()
	assert.Greater(t, master.Do("DBSIZE").Int, int64(1000))
}

func TestSlowReadersEvictNothing(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.With("maxmemory", "8mb"))
	for i := range 6 {
		n.Do("SET", strconv.Itoa(i), strings.Repeat("v", 1<<20))
	}
	const readers = 10
	for range readers {
		conn := n.Dial()
		for range 100 {
			conn.Send("MGET", "0", "1", "2")
		}
		require.NoError(t, conn.Flush())
	}
	harness.Wait(t, "every reader to be sent a reply", func() error {
		hits := n.InfoInt("keyspace_hits")
		return harness.Unless(hits >= 3*readers, "%d hits", hits)
	})
	n.Do("SET", "one more", "v")
	assert.EqualValues(t, 7, n.Do("DBSIZE").Int)
	assert.Greater(t, n.InfoInt("used_memory_rss"), n.InfoInt("used_memory"))
	assert.Equal(t, n.InfoInt("used_memory"), n.Do("MEMORY", "STATS").Field("total.allocated").Int)
}

func TestPolicyChangesWhileRunning(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.With("maxmemory-policy", "noeviction"))
	harness.Dataset{Prefix: "key:", Keys: 5000, ValueSize: 500}.Write(t, n)
	n.Do("CONFIG", "SET", "maxmemory", "1mb")
	_, err := n.Try("SET", "new", "v")
	assert.Equal(t, "OOM", harness.Code(err))
	assert.EqualValues(t, 5000, n.Do("DBSIZE").Int)

	n.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	n.Do("SET", "new", "v")
	assert.Equal(t, "v", n.Do("GET", "new").Str)
}
