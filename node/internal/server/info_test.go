package server

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/replication"
)

// checkInfo takes fields as INFO writes them.
func (p *peer) checkInfo(fields ...string) {
	p.t.Helper()
	for _, field := range fields {
		name, want, _ := strings.Cut(field, ":")
		assert.Equal(p.t, want, p.info(name), name)
	}
}

func TestInfoCountsBlockedClientsAndTheirKeys(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.check("XGROUP CREATE s g $ MKSTREAM", "OK")
	for _, line := range []string{"BLPOP a b 0", "BLPOP a 1000", "XREAD BLOCK 0 STREAMS s t $ $", "XREADGROUP GROUP g ann BLOCK 900000 STREAMS s >"} {
		r.dial().send(line)
	}
	r.untilBlocked(4)
	c.checkInfo("total_blocking_keys:4", "total_blocking_keys_on_nokey:1", "clients_in_timeout_table:2")
	c.check("DEL s", "1")
	r.until("the group's reader leaves", func() bool { return c.info("total_blocking_keys_on_nokey") == "0" })
	c.checkInfo("total_blocking_keys:4", "clients_in_timeout_table:1")
}

func TestInfoCountsWatchersTrackersAndSubscribers(t *testing.T) {
	r := start(t)
	one, other := r.dial3("WATCH a b", "WATCH a", "CLIENT TRACKING ON"), r.dial3("WATCH a", "CLIENT TRACKING ON")
	r.dial3("CLIENT TRACKING ON BCAST PREFIX x PREFIX y").check("SUBSCRIBE news", ">[subscribe news 1]")
	one.do("MGET a b")
	other.do("GET a")
	one.checkInfo("watching_clients:2", "total_watched_keys:2", "pubsub_clients:1",
		"tracking_clients:3", "tracking_total_keys:2", "tracking_total_items:3", "tracking_total_prefixes:2")
	one.check("UNWATCH", "OK")
	one.checkInfo("watching_clients:1", "total_watched_keys:1")
}

func TestInfoCountsChanges(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.send("MSET a 1 b 2", "GET a", "DEL missing", "SET a 2 NX", "INCR a", "SET c 1 PX 1")
	c.expect("OK", "1", "0", "nil", "2", "OK")
	r.until("the key expires", func() bool { return c.info("expired_keys") == "1" })
	c.checkInfo("rdb_changes_since_last_save:4")
	c.send("FLUSHALL", "CONFIG RESETSTAT")
	c.expect("OK", "OK")
	c.checkInfo("rdb_changes_since_last_save:6")
}

func TestInfoShowsTheLargestBuffers(t *testing.T) {
	r := start(t)
	c := r.dial()
	exceeds := func(field string, least int) func() bool {
		return func() bool {
			size, _ := strconv.Atoi(c.info(field))
			return size > least
		}
	}
	value := strings.Repeat("v", 50_000)
	r.dial().queue("SET a "+value, "SET b "+value, "SET c "+value)
	r.until("the input shows", exceeds("client_recent_max_input_buffer", 150_000))
	r.stream.stall()
	r.dial().send("SET a "+value, "GET a")
	r.until("the output shows", exceeds("client_recent_max_output_buffer", 50_000))
	r.stream.settle(replication.Committed)
}
