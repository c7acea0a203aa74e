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
