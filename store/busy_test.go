package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const busyReply = "-BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."

func allSlots() *slots.Set {
	all := new(slots.Set)
	all.Add(slots.Range{Last: slots.Count - 1})
	return all
}

// runEndless starts a script on the slot of a key, in a cluster, and returns once it holds the lock.
func runEndless(t *testing.T, s *store.Store, key string) (kill func()) {
	c, running, ended := connect(t, s, nil), make(chan struct{}), make(chan struct{})
	c.env.Slots, c.session.OnRead = allSlots(), func(int, []byte) { close(running) }
	go func() {
		defer close(ended)
		c.do(`EVAL "redis.call('get',KEYS[1]) while true do end" 1 %s`, key)
	}()
	<-running
	kill = sync.OnceFunc(func() {
		for killer := connect(t, s, nil); killer.do("SCRIPT KILL") != "+OK"; {
			time.Sleep(time.Millisecond)
		}
		<-ended
	})
	t.Cleanup(kill)
	return kill
}

func TestWaitersGetBusyAndChangeNothing(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("MSET a 1 b 1")
	before := c.store.Digest(epoch)
	kill := runEndless(t, c.store, "a")

	var waiters sync.WaitGroup
	for _, line := range []string{"INCR a", "GET a", "MSET b 2 a 2", "KEYS *", "FLUSHALL", "BLPOP {a}list 0", `EVAL "redis.call('del','b')" 0`} {
		waiters.Go(func() { assert.Equal(t, busyReply, connect(t, c.store, nil).do(line), line) })
	}
	counted := make(chan int)
	go func() { counted <- c.store.CountSlot(slots.Of("a")) }()
	time.Sleep(20 * time.Millisecond) // most will be in the lock's queue by then, and the test holds for the rest too
	c.store.SetBusyAfter(time.Millisecond)
	finishes(t, waiters.Wait)

	assert.Equal(t, `"1"`, c.do("GET b"), "they have let go of the other locks")
	assert.Empty(t, c.store.Busy(slots.Of("b")))
	select {
	case <-counted:
		t.Fatal("the keyspace's own work has taken a lock that the script holds")
	default:
	}
	kill()
	assert.Equal(t, 1, <-counted)
	assert.Equal(t, before, c.store.Digest(epoch))
	assert.Equal(t, ":2", c.do("INCR a"))
}

func TestWriteThatCanEvictOnlyABusyScriptsKeysGetsBusy(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("{held}", 10_000)
	c.store.SetBusyAfter(50 * time.Millisecond)
	runEndless(t, c.store, "held")
	require.NoError(t, c.store.Configure(store.Options{MaxMemory: smallLimit}))
	finishes(t, func() { assert.Equal(t, busyReply, c.do("SET {free} v")) })
}
