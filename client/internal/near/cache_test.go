package near

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAKeyWithALargeShareIsHot(t *testing.T) {
	c, random := New(1<<20, time.Second), rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		c.Touch(strconv.Itoa(random.IntN(2000)))
	}
	require.Zero(t, c.Len())
	for i := range 10_000 {
		if c.Touch(strconv.Itoa(random.IntN(2000))); i%20 == 0 {
			c.Touch("hot")
		}
	}
	assert.NotNil(t, c.Touch("hot"))
	assert.Equal(t, 1, c.Len())
}

func TestAKeyIsHotForAsLongAsItIsRead(t *testing.T) {
	c := New(1<<20, time.Second)
	c.Listed("listed")
	for range 3 * coolAfter {
		for range hotReads {
			c.Touch("found here")
		}
		for range stillInDemand {
			read(t, c.Touch("listed"), Item{})
		}
		assert.True(t, c.Sweep())
		require.Equal(t, 2, c.Len())
	}
	for range coolAfter + 1 {
		assert.False(t, c.Sweep())
	}
	assert.Zero(t, c.Len())
}

// read reads k from a server that holds item, and reports whether a copy answered.
func read(t *testing.T, k *Key, item Item) (local bool) {
	t.Helper()
	_, local, err := k.Read(t.Context(), func(context.Context, string) (Item, bool, error) { return item, true, nil })
	require.NoError(t, err)
	return local
}

func TestWhatEndsACopy(t *testing.T) {
	for name, c := range map[string]struct {
		ttl time.Duration
		end func(*Cache)
	}{
		"an invalidation":  {time.Hour, func(c *Cache) { c.Drop("k") }},
		"a gap":            {time.Hour, (*Cache).DropAll},
		"its age":          {time.Hour, func(*Cache) { time.Sleep(2 * time.Second) }},
		"the key's expiry": {time.Second, func(*Cache) { time.Sleep(time.Second) }},
	} {
		cache := New(1<<20, 2*time.Second)
		cache.Listed("k")
		k := cache.Touch("k")
		k.size.Store(1) // so that the cache starts no goroutine in the bubble
		synctest.Test(t, func(t *testing.T) {
			item := Item{Value: []byte("v"), Found: true, Expires: time.Now().Add(c.ttl)}
			assert.False(t, read(t, k, item), name)
			assert.True(t, read(t, k, item), name)
			c.end(cache)
			assert.False(t, read(t, k, item), name)
		})
	}
}

func TestAReplyIsNotKeptIfItWasOvertakenOrIsNotTracked(t *testing.T) {
	c := New(1<<20, time.Hour)
	c.Listed("k")
	for _, fetch := range []Fetch{
		func(context.Context, string) (Item, bool, error) { c.Drop("k"); return Item{}, true, nil },
		func(context.Context, string) (Item, bool, error) { c.DropAll(); return Item{}, true, nil },
		func(context.Context, string) (Item, bool, error) { return Item{}, false, nil },
	} {
		c.Drop("k")
		_, _, err := c.Touch("k").Read(t.Context(), fetch)
		require.NoError(t, err)
		assert.False(t, read(t, c.Touch("k"), Item{}))
	}
}

func TestCopiesStayWithinTheirBytes(t *testing.T) {
	const limit, size = 1 << 20, 100 << 10
	c := New(limit, time.Hour)
	for i := range 100 {
		read(t, c.heat(strconv.Itoa(i)), Item{Value: make([]byte, size), Found: true})
	}
	c.keys.CleanUp()
	assert.Equal(t, limit/size, c.Len())
}
