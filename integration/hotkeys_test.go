package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestAnyNodeListsTheClustersHotKeys(t *testing.T) {
	const key = "star\nof the show"
	c := harness.StartCluster(t, 2, 1, unhurried)
	master := c.MasterOf(key)
	master.Do("SET", key, strings.Repeat("v", 1000))
	conns := map[string]*harness.Conn{}
	for _, tag := range c.Tags() {
		conns[tag] = c.MasterOf(tag).Dial()
	}
	onMaster, onReplica := master.Dial(), c.ReplicaOf(key).Dial()
	ask(t, onReplica, "READONLY")
	c.WaitEqualData()

	next := 0
	read := func(conn *harness.Conn, name func() string) {
		const burst = 200
		for range burst {
			conn.Send("GET", name())
		}
		for range burst {
			_, err := conn.Receive()
			require.NoError(t, err)
		}
	}
	// A round reads evenly from both shards and, if hot, as much again from the key.
	round := func(hot bool) []harness.Reply {
		for tag, conn := range conns {
			read(conn, func() string { next++; return tag + strconv.Itoa(next%5000) })
		}
		if hot {
			read(onMaster, func() string { return key })
			read(onReplica, func() string { return key })
		}
		return c.Others(master, c.ReplicaOf(key))[0].Do("CLUSTER", "HOTKEYS", "COUNT", "5").Elems
	}

	for range 5 {
		require.Empty(t, round(false))
	}
	var rows []harness.Reply
	harness.Wait(t, "the key is listed with half of all reads", func() error {
		if rows = round(true); len(rows) != 1 {
			return harness.Unless(false, "%d keys are listed", len(rows))
		}
		share, _ := strconv.ParseFloat(rows[0].Field("share").Str, 64)
		return harness.Unless(share > 0.45 && share < 0.55 && master.Info("hot_keys") == "1", "its share is %v", share)
	})
	assert.Equal(t, key, rows[0].Field("key").Str)
	assert.Contains(t, rows[0].Field("hot-by").Str, "accesses")
	assert.Len(t, rows[0].Field("shard").Str, 40)
	assert.InEpsilon(t, 1045*rows[0].Field("reads-per-sec").Int, rows[0].Field("bytes-per-sec").Int, 0.05)

	harness.Wait(t, "the key cools", func() error {
		return harness.Unless(len(round(false)) == 0 && master.Info("hot_keys") == "0", "it is still hot")
	})
	assert.Equal(t, "1", master.Info("hot_keys_detected"))
	assert.Equal(t, 1, strings.Count(master.Log(), `msg="hot key" key="star\nof the show"`))
}

func TestRedisWaysOfFindingHotKeys(t *testing.T) {
	n := harness.StartNode(t, harness.With("maxmemory-policy", "noeviction"))
	conn := n.Dial()
	ask(t, conn, "MSET busy v calm v")
	ask(t, conn, "HOTKEYS START METRICS 2 CPU NET COUNT 1 DURATION 1000")
	for range 100 {
		ask(t, conn, "GET busy")
	}
	ask(t, conn, "GET calm")
	ask(t, conn, "HOTKEYS STOP")
	ask(t, conn, "GET busy")
	const exchange = len("*2\r\n$3\r\nGET\r\n$4\r\nbusy\r\n" + "$1\r\nv\r\n")
	report := ask(t, conn, "HOTKEYS GET").Elems[0]
	assert.Equal(t, []string{"busy", strconv.Itoa(100 * exchange)}, report.Field("by-net-bytes").Strings())
	assert.EqualValues(t, 101*exchange, report.Field("total-net-bytes").Int)

	ask(t, conn, "HOTKEYS START METRICS 1 CPU DURATION 1")
	n.WaitInfo("hotkeys-tracking-active", "0")
	assert.Regexp(t, `(?s)keyname: "?busy.*keyname: "?calm`, cli(t, n, "--hotkeys"))
}
