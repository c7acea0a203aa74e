package integration

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// fillBigSlot writes a value of each type under one tag. Each is of about size bytes.
func fillBigSlot(n *harness.Node, tag string, size int) {
	const script = `
local text = string.rep('x', 1000)
for i = ARGV[1] + 1, ARGV[1] + 100 do
	redis.call('HSET', KEYS[1] .. 'hash', i, text)
	redis.call('SADD', KEYS[1] .. 'set', i .. text)
	redis.call('ZADD', KEYS[1] .. 'zset', i, i .. text)
	redis.call('RPUSH', KEYS[1] .. 'list', i .. text)
	redis.call('XADD', KEYS[1] .. 'stream', '1-' .. i, 'field', text)
	redis.call('APPEND', KEYS[1] .. 'string', text)
	redis.call('SET', KEYS[1] .. i, text)
end`
	for from := 0; from < size/1000; from += 100 {
		n.Do("EVAL", script, "1", tag, strconv.Itoa(from))
	}
}

func TestBigSlotsPassBetweenThisBuildAndEachRelease(t *testing.T) {
	long(t)
	t.Parallel()
	for _, commit := range harness.Releases {
		// Each shard has a node of either build, and their masters differ.
		c := harness.NewCluster(t, 2, 1)
		released := harness.UseBinary(harness.ReleaseBinary(t, commit))
		c.Nodes[0].Configure(released)
		c.Nodes[3].Configure(released)
		c.Start()
		c.Form()
		tag, masters := c.Tags()[0], c.Masters()
		fillBigSlot(masters[0], tag, 1<<20)
		digest := masters[0].Do("DEBUG", "DIGEST").Str

		for _, target := range []*harness.Node{masters[1], masters[0]} {
			mustShoalCluster(t, target, "move", strconv.Itoa(harness.Slot(tag)), "--to", target.Addr())
			c.WaitHealthy()
			require.Equal(t, digest, target.Do("DEBUG", "DIGEST").Str)
			replica := c.ReplicaOf(tag)
			replica.Kill()
			replica.Start()
			c.WaitHealthy()
			c.WaitEqualData()
			assert.EqualValues(t, 1, replica.InfoInt("copies_received"))
		}
	}
}

// The target waits for its replica to list the feature, but not for so long that the source gives up.
func TestABigSlotMovesToAShardWithAReleasedReplica(t *testing.T) {
	long(t)
	t.Parallel()
	c := harness.NewCluster(t, 2, 1, harness.With("cluster-node-timeout", "6000"))
	c.Nodes[3].Configure(harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0])))
	c.Start()
	c.Form()
	tags := c.Tags()
	if c.ReplicaOf(tags[0]) == c.Nodes[3] {
		tags[0], tags[1] = tags[1], tags[0]
	}
	require.Same(t, c.Nodes[3], c.ReplicaOf(tags[1]))
	source, target, slot := c.MasterOf(tags[0]), c.MasterOf(tags[1]), strconv.Itoa(harness.Slot(tags[0]))
	fillBigSlot(source, tags[0], 1<<20)
	digest := source.Do("DEBUG", "DIGEST").Str

	target.Do("CLUSTER", "MIGRATION", "IMPORT", slot, slot)
	harness.Wait(t, "the slot to leave", func() error { return harness.Unless(source.Do("DBSIZE").Int == 0, "%s", source.Log()) })
	assert.Equal(t, digest, target.Do("DEBUG", "DIGEST").Str)
	c.WaitEqualData()
}

// waitTransfer waits until a node shows a transfer of a slot that is partly done.
func waitTransfer(t *testing.T, n *harness.Node, kind, direction string, peer *harness.Node, slot int) {
	t.Helper()
	want := regexp.MustCompile(fmt.Sprintf(`kind=%s,direction=%s,node=%s,slot=%d,bytes=[1-9]\d{5,},percent=[1-9]\d?,seconds=\d+`, kind, direction, peer.ID(), slot))
	harness.Wait(t, "a "+kind+" to show", func() error {
		info := n.Do("INFO", "replication").Str
		return harness.Unless(want.MatchString(info), "%s", info)
	})
}

func waitLogged(t *testing.T, n *harness.Node, pattern string) {
	t.Helper()
	want := regexp.MustCompile(pattern)
	harness.Wait(t, "a line in the log", func() error { return harness.Unless(want.MatchString(n.Log()), "no %s", pattern) })
}

// slowCluster has a big slot, and links that are slow enough to watch it pass.
func slowCluster(t *testing.T, masters, replicas int) (c *harness.Cluster, tag string) {
	c = harness.StartCluster(t, masters, replicas, harness.Cuttable(), harness.With("cluster-node-timeout", "2000"))
	tag = c.Tags()[0]
	fillBigSlot(c.MasterOf(tag), tag, 8<<20)
	c.Net.Delay(50 * time.Millisecond)
	return c, tag
}

func TestACopyShowsItsProgressAndItsFailure(t *testing.T) {
	long(t)
	t.Parallel()
	c, tag := slowCluster(t, 1, 2)
	master, replicas := c.MasterOf(tag), c.Replicas()
	beginCopy := func() {
		replicas[0].Kill()
		replicas[0].Start()
		waitTransfer(t, master, "copy", "out", replicas[0], harness.Slot(tag))
		waitTransfer(t, replicas[0], "copy", "in", master, harness.Slot(tag))
	}
	beginCopy()
	beginCopy()
	waitLogged(t, master, `a node could not join the shard.*(reset|broken pipe)`)
	master.Kill()
	waitLogged(t, replicas[0], `could not join the shard.*(EOF|reset)`)
}

func TestAMoveShowsItsProgressAndItsFailure(t *testing.T) {
	long(t)
	t.Parallel()
	for _, victim := range []string{"source", "target"} {
		c, tag := slowCluster(t, 2, 0)
		source, target, slot := c.Masters()[0], c.Masters()[1], harness.Slot(tag)
		target.Do("CLUSTER", "MIGRATION", "IMPORT", strconv.Itoa(slot), strconv.Itoa(slot))
		waitTransfer(t, source, "move", "out", target, slot)
		waitTransfer(t, target, "move", "in", source, slot)
		if victim == "source" {
			source.Kill()
			waitLogged(t, target, `could not take slots in.*(EOF|reset)`)
			harness.Wait(t, "the part to be dropped", func() error { return harness.Unless(target.Do("DBSIZE").Int == 0, "it has keys") })
		} else {
			target.Kill()
			waitLogged(t, source, `could not give slots away.*(EOF|reset|broken pipe)`)
			assert.EqualValues(t, 8400, source.Do("HLEN", tag+"hash").Int)
		}
	}
}
