package store_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// prefixes returns a line for each: its database and name, then its keys and those without a TTL.
func (c *client) prefixes(depth int) (lines []string) {
	census, whole := c.store.Census(c.env, depth)
	require.True(c.t, whole)
	for _, p := range census.Prefixes {
		lines = append(lines, fmt.Sprintf("%d/%s %d %d", p.Database, p.Name, p.Amount.Keys, p.Amount.NoTTLKeys))
	}
	return lines
}

func TestCensusOfFewKeysIsExact(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("app:user:", 300)
	c.fill("app:page:", 200, "EX", "100")
	c.fill("bare", 10)
	c.in(3).fill("app:", 50)
	assert.Equal(t, []string{"0/app: 500 300", "3/app: 50 50", "0/ 10 10"}, c.prefixes(1))
	assert.Equal(t, []string{"0/app:user: 300 300", "0/app:page: 200 0", "3/app: 50 50", "0/ 10 10"}, c.prefixes(2))

	c.env.Slots = new(slots.Set)
	c.env.Slots.Add(slots.Range{First: store.DatabaseSlot(3), Last: store.DatabaseSlot(3)})
	assert.Equal(t, []string{"3/app: 50 50"}, c.prefixes(1), "keys of slots that are not served may be on another master too")
}

func TestCensusOfManyKeysFindsTheBigOnes(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	for i := range 240_000 {
		c.in(i%2).call("SET", []string{"a:", "a:", "b:", "own" + strconv.Itoa(i) + ":"}[i%4]+strconv.Itoa(i), "v")
	}
	for database := range 2 {
		for i := range 5 {
			c.in(database).do("SETRANGE big:%d %d v", i, (2+i)<<20)
		}
	}
	census, _ := c.store.Census(c.env, 1)
	assert.Less(t, census.Sampled, int64(200_000))
	for i, key := range census.Biggest[:10] {
		assert.Equal(t, fmt.Sprint("big:", 4-i/2), key.Name)
		assert.Equal(t, fmt.Sprint(":", key.Bytes), c.in(key.Database).do("MEMORY USAGE %s", key.Name))
	}
	keys := census.Other.Keys
	for _, p := range census.Prefixes {
		switch keys += p.Amount.Keys; p.Name {
		case "big:":
			assert.EqualValues(t, 5, p.Amount.Keys)
		case "a:", "b:":
			assert.InEpsilon(t, 60_000, p.Amount.Keys, 0.03, p.Name)
		}
	}
	assert.InDelta(t, c.store.Len(), keys, 200)
}

func TestRoomForSlotsFollowsThePolicy(t *testing.T) {
	t.Parallel()
	const some, much = smallLimit / 4, 4 * smallLimit
	load := func(database int, bytes, noTTL, largest int64) store.Load {
		return store.Load{Databases: []store.DatabaseLoad{{Database: database, Bytes: bytes, NoTTLBytes: noTTL}}, LargestSlot: largest}
	}
	for i, test := range []struct {
		policy   string
		arriving store.Load
		refusal  string
	}{
		{"allkeys-lfu", load(0, much, much, some), ""},
		{"allkeys-lfu", load(0, much, much, much), "one slot holds"},
		{"allkeys-lfu", load(1, some, 0, 0), ""},
		{"allkeys-lfu", load(1, much, 0, 0), "may not evict"},
		{"volatile-lru", load(0, much, some, 0), ""},
		{"volatile-lru", load(0, much, 2*some, 0), "may not evict"},
		{"noeviction", load(0, some, 0, 0), "noeviction"},
		{"noeviction", store.Load{}, ""},
	} {
		c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit, Policy: test.policy}), nil)
		c.store.Exempt([]int{1})
		c.fill("forever", 1600)
		c.fill("timed", 1400, "EX", "100") // which nearly fills it
		if err := c.store.CheckRoom(test.arriving, c.env); test.refusal == "" {
			assert.NoError(t, err, i)
		} else {
			assert.ErrorContains(t, err, test.refusal, i)
		}
		assert.Equal(t, 3000, c.store.Len(), "asking evicts nothing")
	}
}
