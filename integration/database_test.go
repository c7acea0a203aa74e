package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// The slots of databases 1 and 2, as the manual gives them.
const slotOfDatabase1, slotOfDatabase2 = 10113, 3842

func TestADatabaseGoesWhereItsSlotGoes(t *testing.T) {
	t.Parallel()
	long(t)
	c := harness.StartCluster(t, 2, 1, harness.Proxied(), harness.With("appendonly", "yes"))
	tag1, tag2 := harness.TagIn(slotOfDatabase1), harness.TagIn(slotOfDatabase2)
	first, second := c.MasterOf(tag2), c.MasterOf(tag1)
	p := plainClient(t, first)
	p.converse("SET " + tag1 + " zero => OK\nSELECT 2 => OK\nMSET a 2 b 2 => OK\nSELECT 1 => OK\nSET " + tag1 + " one => OK")
	p.fill("job:%d:"+strings.Repeat("x", 200), 10_000) // too much to move whole
	intact := func(when string) {
		t.Helper()
		c.WaitHealthy()
		c.WaitEqualData()
		t.Log(when)
		plainClient(t, first).converse(fmt.Sprintf(`
			GET %[1]s => zero
			DBSIZE => 1
			SELECT 1 => OK
			GET %[1]s => one
			DBSIZE => 10001
			SELECT 2 => OK
			MGET a b => 2 2`, tag1))
	}
	intact("at first")
	slot1, slot2 := strconv.Itoa(slotOfDatabase1), strconv.Itoa(slotOfDatabase2)
	assert.Equal(t, []string{tag1}, second.Do("CLUSTER", "GETKEYSINSLOT", slot1, "10").Strings())
	assert.EqualValues(t, 1, second.Do("CLUSTER", "COUNTKEYSINSLOT", slot1).Int)
	assert.Regexp(t, `\b10002\b`, mustShoalCluster(t, first, "move", slot1, "--to", first.Addr(), "--dry-run"), "a plan counts its keys")

	mustShoalCluster(t, first, "move", slot1, "--to", first.Addr())
	intact("after a move in pieces")

	// These are the steps of redis-cli, which finds no key to send with MIGRATE.
	second.Do("CLUSTER", "SETSLOT", slot2, "IMPORTING", first.ID())
	first.Do("CLUSTER", "SETSLOT", slot2, "MIGRATING", second.ID())
	require.Empty(t, first.Do("CLUSTER", "GETKEYSINSLOT", slot2, "10").Elems)
	second.Do("CLUSTER", "SETSLOT", slot2, "NODE", second.ID())
	first.Do("CLUSTER", "SETSLOT", slot2, "NODE", second.ID())
	intact("after a move by SETSLOT")
	status, err := shoalTool(t, first, "status")
	require.NoError(t, err)
	assert.Regexp(t, `DATABASE +SLOT +MASTER +KEYS\n1 +10113 +`+first.Addr()+` +10001\n2 +3842 +`+second.Addr()+` +2\n`, status)

	second.Kill()
	p.converse("SELECT 2 => OK\nMGET a b => 2 2")
	second.Start()
	intact("after a failover")

	harness.KillAll(c.Nodes...)
	c.Start()
	intact("after a restart of all")

	for _, n := range c.Masters() {
		n.Do("CONFIG", "SET", "maxmemory-exempt-databases", "1", "maxmemory", "1mb")
	}
	c.MasterOf(tag1).WaitInfo("evicted_keys", "1")
	p = plainClient(t, first)
	p.converse("SELECT 1 => OK\nSET more v => OOM...\nDBSIZE => 10001\nCONFIG SET maxmemory 0 => OK\nSELECT 0 => OK\nSET " + tag1 + " again => OK")

	c.MasterOf(tag1).Do("FLUSHDB")
	plainClient(t, first).converse("DBSIZE => 0\nSELECT 1 => OK\nDBSIZE => 10001\nFLUSHALL => OK\nSELECT 2 => OK\nDBSIZE => 0")
	c.WaitEqualData()
}
