package store_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// samples returns a client whose Store holds each type in each of its forms, all
// in one slot, and the records that made them.
func samples(t testing.TB) (*client, *journal) {
	log := new(journal)
	c := connect(t, newStore(t, store.Options{}), log)
	large := strings.Repeat("v", 70_000) // moves a collection to the heap, where it stays
	for _, line := range []string{
		"SET {k}string 12 EX 100", "APPEND {k}string 3", "PFADD {k}hll a b c",
		"HSET {k}hashes large " + large, "RPUSH {k}lists " + large, "SADD {k}sets " + large, "ZADD {k}zsets 0 " + large,
		"HSETEX {k}hash EX 100 FIELDS 2 a 1 b 2", "HSETEX {k}hashes EX 100 FIELDS 2 a 1 b 2",
		"RPUSH {k}list a b c", "RPUSH {k}lists a b c", "SADD {k}set a b 1", "SADD {k}sets a b 1", "SADD {k}numbers 1 2 300",
		"ZADD {k}zset 1 a 2.5 b", "ZADD {k}zsets 1 a 2.5 b",
		"HDEL {k}hashes large", "LPOP {k}lists", "SREM {k}sets " + large, "ZPOPMIN {k}zsets",
		"XADD {k}stream 1-1 f v", "XADD {k}stream 2-1 f v g w", "XGROUP CREATE {k}stream g 0", "XREADGROUP GROUP g c COUNT 1 STREAMS {k}stream >",
		"XADD {k}streams IDMP p i * f v", "XGROUP CREATE {k}streams g 0", "XNACK {k}streams g FAIL IDS 1 2000000000000-0 FORCE",
		"SET {k}gone 1", "DEL {k}gone",
	} {
		require.NotRegexp(t, "^-", c.do("%s", line))
	}
	return c, log
}

// exercise reads and changes every key as each type, and requires that what was
// accepted can be copied, and accounts for all its memory.
func (c *client) exercise() {
	for _, key := range c.store.KeysInSlot(slots.Of("k"), 100) {
		for _, line := range []string{
			"OBJECT ENCODING", "STRLEN", "PFCOUNT", "HGETALL", "HINCRBY a 1", "HPERSIST FIELDS 1 b", "LRANGE 0 -1", "LINSERT BEFORE b x", "RPOP",
			"SMEMBERS", "SADD 7", "SPOP", "ZRANGE 0 -1", "ZINCRBY 5 a", "ZRANK b", "ZPOPMAX",
			"XRANGE - +", "XADD * f v", "XADD IDMP p j * f v", "XPENDING g", "XAUTOCLAIM g d 0 0", "XDEL 1-1", "XTRIM MAXLEN 1",
		} {
			words := strings.Fields(line)
			if words[0] == "OBJECT" {
				c.call(words[0], words[1], key)
			} else {
				c.call(append([]string{words[0], key}, words[1:]...)...)
			}
		}
	}
	image, _ := c.store.DumpSlot(slots.Of("k"), nil)
	before := c.store.Digest(0)
	require.NoError(c.t, c.store.LoadSlot(slots.Of("k"), image, 0))
	require.Equal(c.t, before, c.store.Digest(0))
	c.store.Reset()
	require.Zero(c.t, c.store.Stats().UsedMemory)
}

func FuzzRestore(f *testing.F) {
	c, _ := samples(f)
	for _, key := range quoted(c.do("KEYS *")) {
		for _, payload := range c.bothDumps(key) {
			f.Add(payload[:len(payload)-8])
		}
	}
	c.env.Journal = nil
	c.store.Reset()
	f.Fuzz(func(t *testing.T, body []byte) {
		c.t = t
		if c.call("RESTORE", "{k}", "0", sealed(body)) == "+OK\r\n" {
			for _, payload := range c.bothDumps("{k}") {
				require.Equal(t, "+OK\r\n", c.call("RESTORE", "{k}again", "0", string(payload), "REPLACE"))
			}
			c.exercise()
		}
		require.Zero(t, c.store.Len())
	})
}

func FuzzLoadSlot(f *testing.F) {
	c, _ := samples(f)
	image, _ := c.store.DumpSlot(slots.Of("k"), nil)
	f.Add(image)
	c.env.Journal = nil
	f.Fuzz(func(t *testing.T, image []byte) {
		if c.t = t; c.store.LoadSlot(slots.Of("k"), image, 0) == nil {
			c.exercise()
		}
		require.Zero(t, c.store.Len())
	})
}

func FuzzApply(f *testing.F) {
	c, log := samples(f)
	image, _ := c.store.DumpSlot(slots.Of("k"), nil)
	c.env.Now += 200_000
	c.do("HLEN {k}hash")
	c.do("FLUSHALL")
	for _, record := range log.records {
		if len(record) < 1000 {
			f.Add(record)
		}
	}
	c.env = store.Env{Now: epoch}
	f.Fuzz(func(t *testing.T, record []byte) {
		c.t = t
		require.NoError(t, c.store.LoadSlot(slots.Of("k"), image, 0))
		if err := c.store.Apply(1, record); err != nil {
			require.ErrorContains(t, err, "record 1")
		}
		c.exercise()
	})
}
