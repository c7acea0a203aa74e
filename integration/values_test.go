package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestLargeValuesReachReplicaAndDiskWhole(t *testing.T) {
	c := harness.StartCluster(t, 1, 1, harness.With("appendonly", "yes"), harness.With("slowlog-log-slower-than", "0"))
	master, value := c.Nodes[0], strings.Repeat("0123456", 3<<20/7)
	master.Do("SET", "string", value)
	assert.Equal(t, value[:128], master.Do("SLOWLOG", "GET", "1").Elems[0].Elems[3].Elems[2].Str[:128])
	master.Do("APPEND", "appended", value)
	master.Do("HSET", "hash", "field", value)
	master.Do("RPUSH", "list", value)
	master.Do("RESTORE", "restored", "0", master.Do("DUMP", "string").Str)
	c.WaitEqualData()

	harness.KillAll(c.Nodes...)
	c.Start()
	c.WaitHealthy()
	for _, read := range []string{"GET string", "GET appended", "HGET hash field", "LINDEX list 0", "GET restored"} {
		require.True(t, c.Do(strings.Fields(read)...).Str == value, read)
	}
	c.WaitEqualData()
}
