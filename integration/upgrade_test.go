package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestRollingUpgradeFromEachRelease(t *testing.T) {
	t.Parallel()
	for _, commit := range harness.Releases {
		for _, appendOnly := range []string{"no", "yes"} {
			t.Run(fmt.Sprintf("%.7s appendonly %s", commit, appendOnly), func(t *testing.T) {
				long(t)
				t.Parallel()
				upgrade(t, harness.UseBinary(harness.ReleaseBinary(t, commit)), harness.With("appendonly", appendOnly))
			})
		}
	}
}

// upgrade takes a loaded 3+3 to this build, one node at a time.
func upgrade(t *testing.T, options ...harness.Option) {
	c, counters, nothingLost := busyCluster(t, options...)
	load := startStockLoad(t, c)
	// settle waits for the cluster to be safe again. A process needs one copy at most, when it joins.
	settle := func() {
		t.Helper()
		c.WaitHealthy()
		load.waitProgress()
		for _, n := range c.Nodes {
			require.LessOrEqual(t, n.InfoInt("copies_received"), int64(1), "copies received by %v", n)
		}
	}
	replace := func(n *harness.Node) {
		t.Helper()
		n.Term()
		n.Configure(harness.UseBinary(harness.Binary(t)), harness.Proxied())
		n.Start()
		settle()
	}

	mixedKey, oldKey := c.Tags()[0], c.Tags()[1]
	old, upgraded := c.MasterOf(mixedKey), c.ReplicaOf(mixedKey)
	replace(upgraded)
	harness.Wait(t, "the time from which it takes what it hears for news", func() error {
		return harness.Unless(upgraded.InfoInt("uptime_in_seconds") > 3, "it has just started")
	})
	// Until its next start it has a secret that released nodes lack.
	upgraded.Do("CONFIG", "SET", "masterauth", "not yet shared")
	// They take a record with a name in place of an address, and give out the address.
	upgraded.Do("CONFIG", "SET", "cluster-announce-ip", "localhost", "cluster-announce-hostname", "heard")
	harness.Wait(t, "the record", func() error {
		nodes := old.Do("CLUSTER", "NODES").Str
		return harness.Unless(strings.Contains(nodes, ",heard") && strings.Contains(nodes, upgraded.Addr()), "%s", nodes)
	})
	upgraded.Do("CONFIG", "SET", "cluster-announce-ip", "", "cluster-announce-hostname", "")
	for _, heir := range []*harness.Node{upgraded, old, upgraded} {
		copies := old.InfoInt("copies_received")
		require.Equal(t, "OK", heir.Do("CLUSTER", "FAILOVER").Str)
		if heir == upgraded {
			// Two timeouts after it resigned, the first release gives up on the writes of any later handover. Nothing shows that timer.
			time.Sleep(3 * nodeTimeout)
		}
		settle()
		require.Same(t, heir, c.MasterOf(mixedKey))
		assert.Equal(t, copies, old.InfoInt("copies_received"))
	}
	// While there are released nodes, DUMP is for them. Redis's payloads reach a released replica all the same.
	const redisPayload = "\x01\x02\x01a\x01b\x09\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
	restored := mixedKey + "restored"
	upgraded.Do("RESTORE", restored, "0", redisPayload)
	c.Do("RESTORE", oldKey+"restored", "0", upgraded.Do("DUMP", restored).Str)
	upgraded.Do("RESTORE", restored, "0", c.Do("DUMP", oldKey+"restored").Str, "REPLACE")
	c.Do("DEL", oldKey+"restored")

	addOnce := []string{"XADD", mixedKey + "stream", "IDMP", "producer", "message", "*", "f", "v"}
	_, err := upgraded.Try(addOnce...)
	require.ErrorContains(t, err, "needs the feature streams-2")
	require.Same(t, upgraded, c.MasterOf(harness.TagIn(slotOfDatabase2)))
	plainClient(t, upgraded).converse("SELECT 2 => OK\nSET k v => ERR this needs the feature databases...")

	// These slots hold counters, and some of the sample.
	moving := strconv.Itoa(harness.Slot(oldKey)-100) + "-" + strconv.Itoa(harness.Slot(oldKey))
	for _, target := range []*harness.Node{upgraded, c.MasterOf(oldKey)} {
		mustShoalCluster(t, target, "move", moving, "--to", target.Addr())
		settle()
		require.Same(t, target, c.MasterOf(oldKey))
	}

	// An upgraded node records what released nodes do. It has no peer to share that with, so a crash may lose the latest.
	waitEvent(t, upgraded, "move", c.MasterOf(oldKey))
	assert.Contains(t, waitEvent(t, upgraded, "failover", old).Detail, "its build does not say")

	// A crash breaks connections, which go-redis would report. The counters allow for that.
	load.stop()
	for _, master := range []*harness.Node{upgraded, old} {
		require.Same(t, master, c.MasterOf(mixedKey))
		master.Kill()
		counters.waitProgress()
		master.Start()
		c.WaitHealthy()
	}
	load = restartStockLoad(t, c)
	waitEvent(t, upgraded, "node-up", old)

	// One shard is new now. What it then uses must not go to one that is not.
	replace(old)
	stays := func(slot int, feature string) {
		t.Helper()
		source, target := c.MasterOf(mixedKey), c.MasterOf(oldKey)
		target.Do("CLUSTER", "MIGRATION", "IMPORT", strconv.Itoa(slot), strconv.Itoa(slot))
		harness.Wait(t, "the move to be refused", func() error {
			return harness.Unless(strings.Contains(source.Log(), "uses the feature "+feature), "the log does not say so")
		})
		target.Do("CLUSTER", "MIGRATION", "CANCEL", "ALL")
	}
	plainClient(t, old).converse("SELECT 2 => OK\nSET k v => OK")
	stays(slotOfDatabase2, "databases")
	id := c.Do(addOnce...).Str
	stays(harness.Slot(mixedKey), "streams-2")
	assert.Equal(t, id, c.Do(addOnce...).Str)
	c.Do("DEL", addOnce[1])
	assert.Regexp(t, "^SHOAL", c.Do("DUMP", restored).Str)

	for _, n := range c.Others(upgraded, old) {
		replace(n)
	}
	plainClient(t, old).converse("SELECT 2 => OK\nGETDEL k => v")
	assert.Equal(t, redisPayload[:8], c.Do("DUMP", restored).Str[:8])
	c.Do("DEL", restored)
	load.stop()
	nothingLost()
}

// restartStockLoad starts a stockLoad in a cluster where an earlier one has counted.
func restartStockLoad(t *testing.T, c *harness.Cluster) *stockLoad {
	t.Helper()
	for _, tag := range c.Tags() {
		require.EqualValues(t, 2, c.Do("DEL", tag+"stock0", tag+"stock1").Int)
	}
	return startStockLoad(t, c)
}
