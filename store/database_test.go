package store_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Files and peers depend on these numbers.
func TestEachDatabaseHasASlotOfItsOwn(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []int{10113, 3842, 13955}, []int{store.DatabaseSlot(1), store.DatabaseSlot(2), store.DatabaseSlot(3)})
	holders := 0
	for slot := range slots.Count {
		if database := store.DatabaseIn(slot); database != 0 {
			holders++
			require.Equal(t, slot, store.DatabaseSlot(database))
		}
	}
	assert.Equal(t, store.MaxDatabases-1, holders)
}

func TestDatabasesInOneSlotDoNotSeeEachOther(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	databases := []int{0, sharedDatabase, sharedDatabase + 64, store.MaxDatabases - 1}
	keys := map[int][]string{}
	for i, database := range databases {
		for n := range 3000 >> i {
			keys[database] = append(keys[database], sharedTag+strconv.Itoa(n))
			c.in(database).call("SET", keys[database][n], strconv.Itoa(database), "EX", "100")
		}
	}
	stats := c.store.SlotStats(sharedSlot)
	assert.Equal(t, [2]int{4500, 1500}, [2]int{stats.Keys, stats.DatabaseKeys})
	for i, database := range databases {
		own := slices.Sorted(slices.Values(keys[database]))
		c.in(database)
		assert.Equal(t, bulk(strconv.Itoa(database)), c.call("GET", own[0]))
		assert.Equal(t, ":"+strconv.Itoa(len(own)), c.do("DBSIZE"))
		assert.Equal(t, own, slices.Sorted(slices.Values(quoted(c.do("KEYS *")))))
		assert.Equal(t, own, slices.Sorted(slices.Values(c.scanAll("SCAN %s COUNT 50", func() {}))))
		for range 100 {
			require.Contains(t, own, quoted(c.do("RANDOMKEY"))[0])
		}
		listed := c.store.Databases()
		require.Len(t, listed, len(databases)-i)
		assert.Equal(t, [3]int{database, len(own), len(own)}, [3]int{listed[0].Number, int(listed[0].Keys), int(listed[0].Expires)})

		c.do("FLUSHDB")
		assert.Equal(t, "$-1", c.do("RANDOMKEY"))
	}
	assert.Zero(t, c.store.Stats().UsedMemory)
}

// Database 0 is so much larger that the other is copied to a new arena, in the middle of a scan and a Copy.
func TestADatabaseOutlivesTheFlushOfALargeOne(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	large := strings.Repeat("v", 40_000) // too long to be packed
	for n := range 9000 {
		c.in(sharedDatabase).do("SET %d v PX %d", n, 1+n%2*1000)
		c.in(0).do("HSET %d f %s", n, large[:300])
		if n%1000 == 0 {
			c.do("HSET %d f %s", n, large)
		}
	}
	c.in(sharedDatabase).do("HSET hash f %s", large)
	for n := range 8000 {
		c.do("DEL %d", 1000+n) // which leaves the index with more leaves than a new one would have
	}
	s, steps := sendSlot(t, c.store, sharedSlot, 1000), 0
	found := c.scanAll("SCAN %s COUNT 20", func() {
		if steps++; steps == 10 {
			s.piece(t)
			c.in(0).do("FLUSHDB")
			c.in(sharedDatabase)
		}
	})
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(found))), 1001)
	assert.Equal(t, bulk(large), c.call("HGET", "hash", "f"))
	for !s.done {
		s.piece(t)
	}
	log.feed(t, replica, 0)
	assert.Equal(t, c.store.Digest(0), s.to.Digest(0))
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))

	c.env.Now += 2
	c.maintain()
	assert.Equal(t, 501, c.store.Len())
	c.do("FLUSHDB")
	assert.Zero(t, c.store.Stats().UsedMemory)
}

func TestKeysOfADatabaseExpireUnread(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.in(1).do("SET k v PX 10")
	c.in(store.MaxDatabases - 1).do("SET k v PX 10")
	c.env.Now += 11
	c.maintain()
	assert.Zero(t, c.store.Len())
}

func TestExemptDatabasesAreNotEvicted(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"allkeys-lfu", "volatile-lru"} {
		c := connect(t, newStore(t, store.Options{MaxMemory: 1 << 20, Policy: policy}), nil)
		c.store.Exempt([]int{1})
		value := strings.Repeat("v", 1000)
		set := func(database, n int) string { return c.in(database).do("SET %d %s EX 100", n, value) }
		for n := range 300 {
			set(1, n)
		}
		for n := range 5000 {
			require.Equal(t, "+OK", set(n%2*65, n), policy) // 65 has the lock of 1
		}
		require.Equal(t, ":300", c.in(1).do("DBSIZE"), policy)

		stored := 300
		for n := range 1000 {
			if set(1, 300+n) == "+OK" {
				stored++
			}
		}
		assert.Equal(t, stored, c.store.Len(), "%s: all else has gone", policy)
		assert.Equal(t, "-"+string(store.ErrOOM), set(0, 0), policy)
		c.store.Exempt(nil)
		assert.Equal(t, "+OK", set(0, 0), policy)
	}
}

func TestOnlyWhatConcernsADatabaseHasTheNewVersion(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c := connect(t, newStore(t, store.Options{}), log)
	versions := func(line string) [2]byte {
		c.do("%s", line)
		image, _ := c.store.DumpSlot(sharedSlot, nil)
		return [2]byte{log.records[len(log.records)-1][0], append(image, 0)[0]}
	}
	assert.Equal(t, [2]byte{1, 1}, versions("SET "+sharedTag+" v"))
	assert.Equal(t, [2]byte{2, 2}, versions("COPY "+sharedTag+" k DB 3"))
	assert.Equal(t, [2]byte{2, 2}, versions("FLUSHDB"))
	assert.Equal(t, [2]byte{1, 0}, versions("FLUSHALL"))
	assert.Equal(t, [2]byte{1, 0}, versions("FLUSHDB"))
}

func TestDatabasesAreKeptFromAnOlderNode(t *testing.T) {
	t.Parallel()
	const refusal = "needs the feature databases"
	log, upgraded := new(journal), false
	c := connect(t, newStore(t, store.Options{}), log)
	c.store.SetReaders(func(string, bool) bool { return upgraded })
	assert.Equal(t, "+OK", c.do("SET %s v", sharedTag))
	c.in(sharedDatabase)
	for _, write := range []string{"SET k v", "FLUSHDB", `EVAL "redis.call('set', 'k', 'v')" 0`} {
		assert.Contains(t, c.do("%s", write), refusal)
	}
	assert.Equal(t, []string{"$-1", "+OK"}, []string{c.do("GET k"), c.do("FLUSHALL")})

	upgraded = true
	release, err := c.store.Confine(nil)
	require.NoError(t, err)
	assert.Contains(t, c.do("SET k v"), refusal, "while an older node is sent data")
	release()
	require.Equal(t, "+OK", c.do("MSET k v"))

	// However the keys come to a node, it passes them on to no older one.
	image, _ := c.store.DumpSlot(sharedSlot, nil)
	replica, loaded, copied := newStore(t, store.Options{}), newStore(t, store.Options{}), sendSlot(t, c.store, sharedSlot, 0)
	log.feed(t, replica, 0)
	require.NoError(t, loaded.LoadSlot(sharedSlot, image, 0))
	copied.piece(t)
	for _, s := range []*store.Store{c.store, replica, loaded, copied.to} {
		_, err = s.Confine(nil)
		assert.ErrorContains(t, err, "uses the feature databases")
	}

	besideOlder := newStore(t, store.Options{})
	besideOlder.SetReaders(func(string, bool) bool { return false })
	_, err = besideOlder.ReplaceSlot(sharedSlot, image, store.Env{})
	assert.ErrorContains(t, err, refusal)
}
