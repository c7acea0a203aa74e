package store_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

const (
	smallLimit = 1 << 20
	oom        = "-OOM command not allowed when used memory > 'maxmemory'."
)

var value200 = strings.Repeat("v", 200)

// fill sets count keys, ten in each millisecond.
func (c *client) fill(prefix string, count int, options ...string) {
	for i := range count {
		require.Equal(c.t, "+OK\r\n", c.call(append([]string{"SET", prefix + strconv.Itoa(i), value200}, options...)...))
		c.env.Now += int64(i % 10 / 9)
	}
}

// present counts the keys with a prefix, without using them.
func (c *client) present(prefix string) int { return len(quoted(c.do("KEYS %s*", prefix))) }

func TestPoliciesKeepWhatTheyPromise(t *testing.T) {
	if testing.Short() {
		t.Skip("a long simulation")
	}
	t.Parallel()
	const each = 500
	for policy, kept := range map[string][]string{
		"allkeys-lfu": {"read"}, "allkeys-lru": {"read", "written"}, "allkeys-lrm": {"written"}, "allkeys-random": {},
		"volatile-lfu": {"forever", "read"}, "volatile-lru": {"forever", "read", "written"}, "volatile-lrm": {"forever", "written"},
		"volatile-random": {"forever"}, "volatile-ttl": {"forever", "late"},
	} {
		t.Run(policy, func(t *testing.T) {
			log := new(journal)
			c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit, Policy: policy}), log)
			c.fill("forever", each)
			c.fill("late", each, "EX", "9000")
			c.fill("read", each, "EX", "1000")
			for round := range 20 {
				c.fill("written", each, "EX", "1000")
				for i := range each {
					c.call("GET", "read"+strconv.Itoa(i))
				}
				c.fill(fmt.Sprint("once", round, ":"), each, "EX", "2000")
				c.env.Now += 1000
			}
			for _, prefix := range kept {
				assert.GreaterOrEqual(t, c.present(prefix), each*98/100, prefix)
			}
			if !strings.HasSuffix(policy, "lfu") && !strings.HasSuffix(policy, "lru") {
				assert.Less(t, c.present("read"), each/2)
			}
			assert.InDelta(t, smallLimit*0.9, c.store.Stats().UsedMemory, smallLimit*0.1)
			assert.Regexp(t, `^:\d+$`, c.do("OBJECT FREQ once19:%d", each-1))
			replica := newStore(t, store.Options{MaxMemory: 1, Policy: policy})
			log.feed(t, replica, 0)
			assert.Equal(t, c.store.Digest(0), replica.Digest(0))
		})
	}
}

func TestFullStoreRefusesWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit, Policy: policy}), nil)
		count := 0
		for c.do("SET k%d %s", count, value200) == "+OK" {
			count++
		}
		c.maintain()
		assert.Equal(t, oom, c.do("HSET h f v"))
		assert.Equal(t, fmt.Sprint(":", count), c.do("DBSIZE"))
		assert.Equal(t, ":3", c.do("DEL k0 k1 k2"))
		assert.Equal(t, ":1", c.do("HSET h f v"))
	}
}

func TestValueAboveTheLimitEvictsNothing(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit}), nil)
	c.fill("k", 100)
	assert.Equal(t, oom+"\r\n", c.call("SET", "huge", strings.Repeat("v", smallLimit)))
	assert.Equal(t, oom, c.do("SETRANGE huge %d v", smallLimit))
	c.maintain()
	assert.Equal(t, ":100", c.do("DBSIZE"))
}

func TestKeyJustWrittenIsReadable(t *testing.T) {
	t.Parallel()
	random := seeded(4)
	c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit}), nil)
	c.fill("hot", 5000)
	for i := range 50_000 {
		c.call("GET", "hot"+strconv.Itoa(i%5000))
	}
	for i := range 2000 {
		key, value := "new"+strconv.Itoa(i), strings.Repeat("v", random.IntN(1<<random.IntN(17)))
		c.call("SET", key, value)
		c.call("SET", "other"+key, "v")
		c.store.Maintain(c.env)
		require.Equal(t, fmt.Sprint(":", len(value)), c.do("STRLEN %s", key), key)
		require.LessOrEqual(t, c.store.Stats().UsedMemory, int64(smallLimit))
	}
}

func TestLoweredLimitIsReachedInSteps(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("k", 50_000)
	require.NoError(t, c.store.Configure(store.Options{MaxMemory: smallLimit}))
	c.fill("new", 10)
	assert.Less(t, c.store.Stats().Evicted, int64(30), "a write pays neither for the drop nor for the ghosts")
	c.maintain()
	m := c.store.Memory()
	assert.InDelta(t, smallLimit*0.9, m.Used, smallLimit*0.1)
	assert.Less(t, m.Holes, int64(smallLimit/2))
	c.do("MEMORY PURGE")
	c.maintain()
	assert.Zero(t, c.store.Memory().Holes)
}

func TestExpiredKeysGoUntouched(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("soon", 20_000, "PX", "5000")
	c.fill("{one}soon", 10_000, "PX", "5000")
	c.fill("later", 1000, "EX", "1000")
	for i := range 2000 {
		c.do("HSETEX h PX 5000 FIELDS 1 f%d v", i)
	}
	c.env.Now += 10_000
	c.env.Replica = true
	c.maintain()
	assert.Equal(t, 31_001, c.store.Len(), "a replica waits for its master")
	assert.Equal(t, "$-1", c.do("GET soon1"))
	c.env.Replica = false
	for range 3 {
		c.maintain()
	}
	stats := c.store.Stats()
	assert.Equal(t, [4]int64{1000, 1000, 30_000, 2000}, [4]int64{stats.Keys, stats.Expires, stats.Expired, stats.ExpiredFields})
}

// The default policy must beat LRU on steady popularity, with scans, and when popularity shifts.
func TestDefaultPolicyBeatsLRU(t *testing.T) {
	if testing.Short() {
		t.Skip("a long simulation")
	}
	t.Parallel()
	const requests, keys = 120_000, 40_000
	padding := strings.Repeat("v", 1400)
	hitRatio := func(policy string, keyOf func(i, popular int) int) float64 {
		c := connect(t, newStore(t, store.Options{MaxMemory: 2 << 20, Policy: policy}), nil)
		zipf, hits := rand.NewZipf(seeded(5), 1.01, 10, keys), 0
		for i := range requests {
			n := keyOf(i, int(zipf.Uint64()))
			if c.env.Now++; c.call("STRLEN", strconv.Itoa(n)) != ":0\r\n" {
				hits++
			} else {
				c.call("SET", strconv.Itoa(n), padding[:200+n*7919%1201])
			}
		}
		return float64(hits) / requests
	}
	for name, keyOf := range map[string]func(i, popular int) int{
		"steady":   func(_, popular int) int { return popular },
		"scans":    func(i, popular int) int { return max(popular, i/2000%5/4*(keys+i)) },
		"shifting": func(i, popular int) int { return popular + i/30_000*keys },
	} {
		assert.Greater(t, hitRatio("allkeys-lfu", keyOf), 1.04*hitRatio("allkeys-lru", keyOf), name)
	}
}

func TestMemoryUsageAddsUp(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	random := seeded(6)
	for i := range 20_000 {
		c.call("SET", "{s}"+strconv.Itoa(i%2000), text(random))
		c.call("HSET", "{h}"+strconv.Itoa(random.IntN(1<<random.IntN(8))), strconv.Itoa(i), "value")
	}
	sum := 0
	for _, key := range quoted(c.do("KEYS *")) {
		size, err := strconv.Atoi(c.do("MEMORY USAGE %s SAMPLES 0", key)[1:])
		require.NoError(t, err)
		sum += size
	}
	used := c.store.Memory().Used
	assert.InEpsilon(t, used, sum, 0.01)
	assert.Contains(t, c.do("MEMORY STATS"), fmt.Sprintf(`"total.allocated" :%d `, used))
	assert.Equal(t, "$-1", c.do("MEMORY USAGE none"))
}
