package store_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// holdSlot keeps a key's slot locked, as a long script does, until release is called or the test ends.
func holdSlot(t *testing.T, s *store.Store, key string) (release func()) {
	session := s.NewSession()
	session.IncludeSlot(slots.Of([]byte(key)))
	session.Begin(store.Env{Now: epoch, Replica: true})
	release = sync.OnceFunc(func() { session.End() })
	t.Cleanup(release)
	return release
}

// finishes fails the test if work is stuck.
func finishes(t *testing.T, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-time.After(20 * time.Second):
		t.Fatal("it waits for a slot that it does not need")
	}
}

func TestEvictionGoesOnPastALockedSlot(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit, Policy: "allkeys-lru"}), nil)
	c.fill("{held}", 500)
	c.fill("k", 3000)
	holdSlot(t, c.store, "held")
	finishes(t, func() { c.fill("{free}", 10_000) })
	assert.LessOrEqual(t, c.store.Stats().UsedMemory, int64(smallLimit))
}

func TestUpkeepGoesOnPastALockedSlot(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("{free}soon", 5000, "PX", "5000")
	c.fill("{free}", 10_000)
	c.fill("{held}", 100, "PX", "5000") // the last blocks, which compaction wants to move
	release := holdSlot(t, c.store, "held")
	c.env.Now += 10_000
	require.NoError(t, c.store.Configure(store.Options{MaxMemory: smallLimit}))
	finishes(t, func() {
		for c.store.Stats().Expires > 100 || c.store.Stats().UsedMemory > smallLimit {
			c.maintain()
		}
		c.fill("{free}more", 1000)
	})
	release()
	finishes(t, func() {
		for c.store.Stats().Expires > 0 || c.store.Memory().Holes > smallLimit/2 {
			c.maintain()
		}
	})
}

func TestAWriteWaitsIfAllKeysAreLocked(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit}), nil)
	c.fill("{held}", 5000)
	c.call("SET", "{held}last", strings.Repeat("v", 10_000)) // leaves memory over the limit
	release := holdSlot(t, c.store, "held")
	var writers sync.WaitGroup
	writers.Go(func() { assert.Equal(t, "+OK", connect(t, c.store, nil).do("SET {free} v")) })
	finishes(t, func() {
		for range 10_000 { // gives the write time to find that there is nothing else to evict
			c.maintain()
		}
	})
	release()
	writers.Wait()
}

func TestKeysExpireInASlotThatIsNeverFree(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("{busy}", 100, "PX", "5000")
	c.env.Now += 10_000
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() {
			for session := c.store.NewSession(); c.store.Len() > 0 && t.Context().Err() == nil; session.End() {
				session.IncludeSlot(slots.Of([]byte("busy")))
				session.Begin(store.Env{Now: epoch})
				time.Sleep(2 * time.Millisecond) // a slow command
			}
		})
	}
	finishes(t, func() {
		for c.store.Len() > 0 {
			c.maintain()
		}
	})
	clients.Wait()
}
