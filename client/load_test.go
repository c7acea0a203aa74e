package client_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

var errDatabase = errors.New("the database is down")

func constant(value string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

// call is a GetOrLoad whose loader the test steers.
type call struct {
	started chan struct{}
	script  chan func() ([]byte, error)
	result  chan string // the value, the error or the panic
}

func startLoad(ctx context.Context, c *client.Client, key string, options ...client.LoadOption) call {
	l := call{make(chan struct{}), make(chan func() ([]byte, error), 1), make(chan string, 1)}
	go func() {
		defer func() {
			if p := recover(); p != nil {
				l.result <- fmt.Sprint(p)
			}
		}()
		value, err := c.GetOrLoad(ctx, key, time.Hour, func(context.Context) ([]byte, error) {
			close(l.started)
			return (<-l.script)()
		}, options...)
		if err != nil {
			value = []byte(err.Error())
		}
		l.result <- string(value)
	}()
	return l
}

// finish makes the loader return, if it is ever called, and returns the call's result.
func (l call) finish(value string, err error) string {
	l.script <- func() ([]byte, error) { return []byte(value), err }
	return <-l.result
}

func TestAWaiterTakesOverFromALoaderThatEndsBadly(t *testing.T) {
	for name, end := range map[string]func(*testing.T, call, context.CancelFunc){
		"error": func(t *testing.T, l call, _ context.CancelFunc) {
			assert.Equal(t, errDatabase.Error(), l.finish("", errDatabase))
		},
		"panic": func(t *testing.T, l call, _ context.CancelFunc) {
			l.script <- func() ([]byte, error) { panic("boom") }
			assert.Equal(t, "boom", <-l.result)
		},
		"cancellation that it ignores": func(t *testing.T, l call, cancel context.CancelFunc) {
			cancel()
			t.Cleanup(func() { l.finish("late", nil) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			c := connect(t, client.Options{Dial: wire.dial})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			first := startLoad(ctx, c, "k")
			<-first.started
			next := startLoad(t.Context(), c, "k")
			eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
			end(t, first, cancel)
			assert.Equal(t, "v", next.finish("v", nil))
			assert.Equal(t, "v", get(t.Context(), c, "k"))
			assert.Equal(t, 1, wire.times("LEASE.RELEASE"), "the lease was passed on, not left to lapse")
		})
	}
}

func TestALoaderThatKeepsFailingCostsEachCallerTheSame(t *testing.T) {
	const callers = 200
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial})
	first := startLoad(t.Context(), c, "k")
	<-first.started
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			_, err := c.GetOrLoad(t.Context(), "k", 0, func(context.Context) ([]byte, error) { return nil, errDatabase })
			assert.ErrorIs(t, err, errDatabase)
		})
	}
	eventually(t, "all wait", func() bool { return wire.times("LEASE.GET") >= callers+2 })
	first.finish("", errDatabase)
	group.Wait()
	assert.LessOrEqual(t, wire.times("LEASE.GET"), 2*callers+1)
	assert.EqualValues(t, callers+1, c.Stats().LoadErrors)
}

func TestWaitersOutliveTheOneThatWaitedForThem(t *testing.T) {
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial})
	holder := startLoad(t.Context(), c, "k")
	<-holder.started
	ctx, cancel := context.WithCancel(t.Context())
	impatient := startLoad(ctx, c, "k")
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	bounded := startLoad(t.Context(), c, "k")
	eventually(t, "the next has asked", func() bool { return wire.times("LEASE.GET") == 4 })
	cancel()
	assert.Equal(t, context.Canceled.Error(), <-impatient.result)
	holder.finish("v", nil)
	assert.Equal(t, "v", bounded.finish("loaded twice", nil))
}

func TestASlowLoadKeepsItsLease(t *testing.T) {
	if testing.Short() {
		t.Skip("outlasts a lease")
	}
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial})
	slow := startLoad(t.Context(), c, "k")
	<-slow.started
	waiter := startLoad(t.Context(), connect(t, client.Options{}), "k")
	eventually(t, "the first hold is over", func() bool { return wire.times("LEASE.EXTEND") == 5 })
	slow.finish("v", nil)
	assert.Equal(t, "v", waiter.finish("loaded twice", nil))
}

func TestAValueLoadedBeforeAWriteIsNeitherStoredNorGivenToLaterCallers(t *testing.T) {
	c, other, ctx := connect(t, client.Options{}), connect(t, client.Options{}), t.Context()
	for key, write := range map[string]func(){
		"deleted": func() { must(other.Del(ctx, "deleted")) },
		"set":     func() { set(t, other, "set", "new") },
	} {
		stale := startLoad(ctx, c, key)
		<-stale.started
		write()
		assert.Equal(t, "new", startLoad(ctx, c, key).finish("new", nil))
		assert.Equal(t, "old", stale.finish("old", nil))
		assert.Equal(t, "new", get(ctx, other, key))
	}
}

func TestRefreshAheadServesTheOldValueDuringOneLoad(t *testing.T) {
	clients, ctx := []*client.Client{connect(t, client.Options{}), connect(t, client.Options{})}, t.Context()
	require.NoError(t, clients[0].Set(ctx, "k", []byte("old"), time.Minute))
	var loads atomic.Int32
	proceed := make(chan struct{})
	read := func(i int) string {
		return string(must(clients[i%2].GetOrLoad(ctx, "k", time.Hour, func(context.Context) ([]byte, error) {
			if loads.Add(1) == 1 {
				panic("a refresh that fails is tried again")
			}
			<-proceed
			return []byte("new"), nil
		}, client.RefreshAhead(2*time.Minute))))
	}
	eventually(t, "the refresh runs", func() bool { return read(0) == "old" && loads.Load() == 2 })
	for i := range 100 {
		require.Equal(t, "old", read(i))
	}
	close(proceed)
	eventually(t, "the new value is served", func() bool { return read(0) == "new" && read(1) == "new" })
	assert.EqualValues(t, 2, loads.Load())
}

func TestALoadTakesAnyTTLThatSetDoes(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	c, ctx := connect(t, client.Options{}), t.Context()
	for key, options := range map[string][]client.LoadOption{"plain": nil, "with a grace": {client.StaleIfError(century)}} {
		require.NoError(t, second(c.GetOrLoad(ctx, key, century, constant("v"), options...)), key)
		assert.Equal(t, "v", get(ctx, c, key), key)
	}
}

func TestNotFoundIsRememberedOnlyIfAskedAndUntilAWrite(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	remember, notFound := client.CacheNotFound(time.Minute), client.ErrNotFound.Error()
	assert.Equal(t, notFound, startLoad(ctx, c, "k").finish("", client.ErrNotFound))
	assert.Equal(t, notFound, startLoad(ctx, c, "k", remember).finish("", client.ErrNotFound))
	assert.Equal(t, notFound, startLoad(ctx, c, "k").finish("loaded again", nil))
	assert.EqualValues(t, 2, c.Stats().Loads)
	assert.LessOrEqual(t, must(c.TTL(ctx, "k")), time.Minute)
	assert.Equal(t, client.ErrMiss.Error(), get(ctx, c, "k"))
	assert.Equal(t, [][]byte{nil}, must(c.MGet(ctx, "k")))
	set(t, c, "k", "v")
	assert.Equal(t, "v", startLoad(ctx, c, "k", remember).finish("loaded again", nil))
}

func TestLoadWhenDownIsTheOnlyWayToLoadWithoutTheCache(t *testing.T) {
	cluster, ctx := shoaltest.Start(t, 1, 0), t.Context()
	var wire tap
	c := connect(t, client.Options{Addrs: cluster.Addrs(), Dial: wire.dial, Timeout: 500 * time.Millisecond})
	anyway := client.LoadWhenDown(400 * time.Millisecond)
	holder := startLoad(ctx, c, "k")
	<-holder.started
	waiter := startLoad(ctx, c, "k", anyway)
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	require.NoError(t, cluster.Close())

	late, strict := startLoad(ctx, c, "other", anyway), startLoad(ctx, c, "other")
	assert.Equal(t, "a", holder.finish("a", nil), "a value that cannot be stored is still returned")
	assert.Equal(t, "b", waiter.finish("b", nil))
	assert.Equal(t, "c", late.finish("c", nil))
	assert.Contains(t, strict.finish("d", nil), client.ErrUnavailable.Error())
}

func TestMoreWaitedKeysThanConnectionsAreAllServed(t *testing.T) {
	const keys = 300
	var wire tap
	c, other := connect(t, client.Options{}), connect(t, client.Options{Dial: wire.dial})
	var holders, waiters []call
	for i := range keys {
		key := "{one node}" + strconv.Itoa(i)
		holders = append(holders, startLoad(t.Context(), c, key))
		<-holders[i].started
		waiters = append(waiters, startLoad(t.Context(), other, key))
	}
	eventually(t, "the connections run out", func() bool { return wire.times("LEASE.GET") > 2*keys })
	for i := range keys {
		holders[i].finish("v", nil)
	}
	for i := range keys {
		require.Equal(t, "v", waiters[i].finish("loaded twice", nil))
	}
}

func TestTypedNamesTheKeyThatItCannotDecode(t *testing.T) {
	c := connect(t, client.Options{})
	numbers := client.NewTyped(c, client.JSON[int]{})
	require.NoError(t, numbers.Set(t.Context(), "k", 7, 0))
	assert.Equal(t, 7, must(numbers.Get(t.Context(), "k")))
	set(t, c, "k", "seven")
	assert.ErrorContains(t, second(numbers.Get(t.Context(), "k")), `decoding "k"`)
}
