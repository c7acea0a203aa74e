package store_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const endless = `EVAL_RO "redis.call('get','a') while true do end" 1 a`

// hog has a client of a replica retry an endless script until the test ends. It returns once
// the script holds its locks.
func hog(t *testing.T, replica *store.Store) {
	c := connect(t, replica, nil)
	c.env.Replica = true
	running := make(chan struct{})
	announce := sync.OnceFunc(func() { close(running) })
	c.session.OnRead = func(int, []byte) { announce() }
	var over, ended atomic.Bool
	go func() {
		defer ended.Store(true)
		for !over.Load() {
			if reply := c.do(endless); !over.Load() {
				assert.True(t, strings.HasPrefix(reply, "-TRYAGAIN"), reply)
			}
		}
	}()
	t.Cleanup(func() {
		over.Store(true)
		for killer := connect(t, replica, nil); !ended.Load(); {
			killer.do("SCRIPT KILL")
		}
	})
	<-running
}

func TestAReplicaCatchesUpPastAnEndlessScript(t *testing.T) {
	t.Parallel()
	log, replica := new(journal), newStore(t, store.Options{})
	master := connect(t, newStore(t, store.Options{}), log)
	for range 5000 { // too many to wait out a script for each
		master.do("INCR a")
	}
	hog(t, replica)
	log.feed(t, replica, 0)

	reader := connect(t, replica, nil)
	reader.env.Replica = true
	require.Equal(t, ":5000", reader.do(`EVAL_RO "return tonumber(redis.call('get','a'))" 1 a`))
	require.Contains(t, reader.do(endless), "-TRYAGAIN", "it is refused at once, since nothing waits for it")
}

func TestAReplicaThatMustCloseHolesGetsPastAnEndlessScript(t *testing.T) {
	t.Parallel()
	log, replica := new(journal), newStore(t, store.Options{})
	master := connect(t, newStore(t, store.Options{}), log)
	master.fill("{gone}", 30_000)
	master.fill("kept", 5000)
	_, err := master.store.ReplaceSlot(slots.Of([]byte("gone")), nil, master.env)
	require.NoError(t, err)
	applied := log.feed(t, replica, 0)
	require.NoError(t, replica.Configure(store.Options{MaxMemory: smallLimit}))
	holes := replica.Memory().Holes

	master.do("INCR a")
	hog(t, replica)
	finishes(t, func() { log.feed(t, replica, applied) })
	assert.Less(t, replica.Memory().Holes, holes)
}

func TestCopiesGetPastAnEndlessScript(t *testing.T) {
	t.Parallel()
	slot := slots.Of([]byte("a"))
	source := newStore(t, store.Options{})
	connect(t, source, nil).do("SET a 1")
	image, _ := source.DumpSlot(slot, nil)
	for name, step := range map[string]func(*testing.T, *store.Store){
		"begin": func(t *testing.T, s *store.Store) {
			s.BeginLoad()
			require.Zero(t, s.Len())
		},
		"load": func(t *testing.T, s *store.Store) {
			require.NoError(t, s.LoadSlot(slot, nil, 2))
			require.Zero(t, s.Len())
		},
		"dump": func(t *testing.T, s *store.Store) {
			_, appliedSeq := s.DumpSlot(slot, nil)
			require.EqualValues(t, 1, appliedSeq)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replica := newStore(t, store.Options{})
			require.NoError(t, replica.LoadSlot(slot, image, 1))
			hog(t, replica)
			step(t, replica)
		})
	}
}
