package integration

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// fromCopy repeats a read until the entry node has answered a whole pipeline of it, and returns the last reply.
func (p plain) fromCopy(entry *harness.Node, command string) (reply string) {
	const reads = 200
	harness.Wait(p.t, "a copy for "+command, func() error {
		before := entry.InfoInt("proxy_local_reads")
		for range reads {
			p.Send(strings.Fields(command)...)
		}
		for range reads {
			reply = nextReply(p.Conn)
		}
		local := entry.InfoInt("proxy_local_reads") - before
		return harness.Unless(local == reads, "%d reads were local", local)
	})
	return reply
}

// hotKeysAreCopied has p read through entry, and other write through another node.
func hotKeysAreCopied(t *testing.T, c *harness.Cluster, entry *harness.Node, p, other plain) {
	long := strings.Repeat("x", 100) // keeps a collection from being packed
	other.converse(`
		SET é v => OK
		HSET h z 1 y 2 x ` + long + ` w 4 => 4
		HDEL h z => 1
		RPUSH l 1 2 3 => 3
		SADD s c b ` + long + ` => 3
		ZADD z 1.5 a 2 b => 2`)
	for _, read := range []string{"GET é", "GET missing", "HGETALL h", "HKEYS h", "GET h", "LRANGE l 1 -1", "SMEMBERS s", "ZRANGE z 0 -1 WITHSCORES"} {
		assert.Equal(t, other.say(read), p.fromCopy(entry, read), read)
	}

	other.must("SET", "hot", "0")
	for i := range 5 {
		require.Equal(t, strconv.Itoa(i), p.fromCopy(entry, "GET hot"))
		other.must("INCR", "hot")
		require.Equal(t, strconv.Itoa(i+1), p.say("GET hot"))
	}
	p.fromCopy(entry, "GET hot")
	p.converse(`
		GET hot => 5
		MGET hot é => 5 v
		INCR hot => 6
		GET hot => 6`)

	// The owner has seen next to none of the reads, and yet knows of them.
	owner := c.MasterOf("hot")
	before := owner.Do("OBJECT", "FREQ", "hot").Int
	harness.Wait(t, "the owner to count the reads", func() error {
		p.fromCopy(entry, "GET hot")
		return harness.Unless(owner.Do("OBJECT", "FREQ", "hot").Int > before+8, "the LFU count has not doubled")
	})
	isListed := func(row harness.Reply) bool { return row.Field("key").Str == "hot" }
	harness.Wait(t, "the key to be listed", func() error { // one survey answers for 300 ms, and may be older than the reads
		p.fromCopy(entry, "GET hot")
		return harness.Unless(slices.ContainsFunc(owner.Do("CLUSTER", "HOTKEYS").Elems, isListed), "it is not")
	})

	isForwarded := func(setUp, tearDown string) bool {
		p.fromCopy(entry, "GET hot")
		require.Equal(t, "OK", p.say(setUp))
		defer p.say(tearDown)
		before := entry.InfoInt("proxy_local_reads")
		return p.say("GET hot") == "6" && entry.InfoInt("proxy_local_reads") == before
	}
	assert.True(t, isForwarded("WATCH hot", "UNWATCH"))
	assert.True(t, isForwarded("CLIENT NO-TOUCH ON", "CLIENT NO-TOUCH OFF"))
	p.must("HELLO", "3")
	assert.True(t, isForwarded("CLIENT TRACKING ON", "CLIENT TRACKING OFF"))

	other.must("SET", "large", strings.Repeat("x", 300<<10))
	before = entry.InfoInt("proxy_local_reads")
	for range 20 {
		p.converse(strings.Repeat("STRLEN large => 307200\n", 50))
	}
	assert.Equal(t, before, entry.InfoInt("proxy_local_reads"))

	p.fromCopy(entry, "EXISTS hot")
	other.must("FLUSHDB")
	assert.Equal(t, "0", p.say("EXISTS hot"))
}
