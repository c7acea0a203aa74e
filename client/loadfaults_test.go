package client_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

// slowWaits delays the value "old" on connections that have waited for a lease, until proceed is closed.
type slowWaits struct {
	net.Conn
	waited           atomic.Bool
	arrived, proceed chan struct{}
}

func (c *slowWaits) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte("\r\nWAIT\r\n")) {
		c.waited.Store(true)
	}
	return c.Conn.Write(data)
}

func (c *slowWaits) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.waited.Load() && bytes.Contains(data[:n], []byte("\r\nold\r\n")) {
		close(c.arrived)
		<-c.proceed
	}
	return n, err
}

func TestACallerDoesNotTakeAValueThatWasOnItsWayBeforeADelete(t *testing.T) {
	var wire tap
	arrived, proceed := make(chan struct{}), make(chan struct{})
	c := connect(t, client.Options{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := wire.dial(ctx, network, addr)
		return &slowWaits{Conn: conn, arrived: arrived, proceed: proceed}, err
	}})
	other, ctx := connect(t, client.Options{}), t.Context()
	holder := startLoad(ctx, other, "k")
	<-holder.started
	early := startLoad(ctx, c, "k")
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	holder.finish("old", nil)
	<-arrived

	must(other.Del(ctx, "k"))
	holder = startLoad(ctx, other, "k")
	<-holder.started
	late := startLoad(ctx, c, "k")
	eventually(t, "it has asked", func() bool { return wire.times("LEASE.GET") == 3 })
	get(ctx, c, "{k}") // behind that answer, on its connection
	close(proceed)
	holder.finish("new", nil)
	assert.Equal(t, "new", late.finish("new", nil))
	assert.Contains(t, []string{"old", "new"}, early.finish("new", nil))
}

func TestCloseEndsThoseWhoWaitBehindALoader(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	holder := startLoad(ctx, connect(t, client.Options{}), "k")
	<-holder.started
	successor := startLoad(ctx, c, "k")
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	member := startLoad(ctx, c, "k")
	eventually(t, "it has asked", func() bool { return wire.times("LEASE.GET") == 3 })
	get(ctx, c, "{k}") // behind that answer, on its connection
	holder.finish("", errDatabase)
	<-successor.started
	detached := startLoad(ctx, c, "other", client.Detach(time.Hour))
	<-detached.started

	c.Close()
	assert.Equal(t, client.ErrClosed.Error(), <-member.result)
	assert.Equal(t, client.ErrClosed.Error(), <-detached.result)
	assert.Equal(t, "v", successor.finish("v", nil))
	detached.script <- func() ([]byte, error) { return nil, nil }
}

func TestASharedErrorReachesTheWaitersOfEveryClient(t *testing.T) {
	const waiters = 20
	var wire tap
	near, far, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{Dial: wire.dial}), t.Context()
	holder := startLoad(ctx, near, "k", client.ShareErrors())
	<-holder.started
	var group sync.WaitGroup
	for range waiters {
		for c, want := range map[*client.Client]error{near: errDatabase, far: client.ErrLoadFailed} {
			group.Go(func() {
				_, err := c.GetOrLoad(ctx, "k", 0, constant("loaded"), client.ShareErrors())
				assert.ErrorIs(t, err, want)
				assert.ErrorContains(t, err, errDatabase.Error())
			})
		}
	}
	eventually(t, "all wait", func() bool { return wire.times("LEASE.GET") >= 1+2*(waiters+1) })
	holder.finish("", errDatabase)
	group.Wait()

	eventually(t, "the back-off ends", func() bool {
		return second(far.GetOrLoad(ctx, "k", 0, constant("v"), client.ShareErrors())) == nil
	})
}

func TestACallersOwnCancellationIsNotShared(t *testing.T) {
	c := connect(t, client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	holder := startLoad(ctx, c, "k", client.ShareErrors())
	<-holder.started
	cancel()
	holder.finish("", context.Canceled)
	assert.Equal(t, "v", startLoad(t.Context(), c, "k", client.ShareErrors()).finish("v", nil))
}

// overdue is a context in the moment between its deadline and its end.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now(), true }

func TestALoadThatNoticesItsCallersDeadlineFirstIsNotShared(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	holder := startLoad(ctx, connect(t, client.Options{}), "k")
	<-holder.started
	hurried := startLoad(overdue{ctx}, c, "k", client.ShareErrors())
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	patient := startLoad(ctx, c, "k", client.ShareErrors())
	eventually(t, "it has asked", func() bool { return wire.times("LEASE.GET") == 3 })
	get(ctx, c, "{k}") // behind that answer, on its connection
	holder.finish("", errDatabase)
	hurried.finish("", os.ErrDeadlineExceeded)
	assert.Equal(t, "v", patient.finish("v", nil))
}

func TestADetachedLoadOutlivesItsCallerButNotItsLimit(t *testing.T) {
	c, detach := connect(t, client.Options{}), client.Detach(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	first := startLoad(ctx, c, "k", detach)
	<-first.started
	cancel()
	assert.Equal(t, context.Canceled.Error(), <-first.result)
	next := startLoad(t.Context(), c, "k", detach)
	first.script <- func() ([]byte, error) { return []byte("v"), nil }
	assert.Equal(t, "v", next.finish("loaded twice", nil))

	stuck := startLoad(t.Context(), c, "stuck", client.Detach(time.Millisecond))
	assert.Contains(t, <-stuck.result, context.DeadlineExceeded.Error())
	stuck.script <- func() ([]byte, error) { return nil, nil }
	panics := startLoad(t.Context(), c, "stuck", detach)
	panics.script <- func() ([]byte, error) { panic("boom") }
	assert.Equal(t, "shoal: the loader panicked: boom", <-panics.result)
}

func TestAStaleValueStandsInForAFailedLoadOnly(t *testing.T) {
	c, other, ctx := connect(t, client.Options{}), connect(t, client.Options{}), t.Context()
	grace := client.StaleIfError(time.Minute)
	reload := func(key string) call {
		require.NoError(t, c.Set(ctx, key, []byte("old"), time.Minute/2)) // half of its grace is over
		l := startLoad(ctx, c, key, grace)
		<-l.started
		return l
	}
	assert.Equal(t, "old", reload("failed").finish("", errDatabase))

	holder := reload("reloaded")
	waiter := startLoad(ctx, other, "reloaded", grace)
	eventually(t, "it has read the old value", func() bool { return other.Stats().Hits == 1 })
	assert.Equal(t, "new", holder.finish("new", nil))
	assert.Equal(t, "new", waiter.finish("loaded twice", nil))
	assert.Greater(t, must(c.TTL(ctx, "reloaded")), 54*time.Minute)

	holder = reload("deleted")
	must(other.Del(ctx, "deleted"))
	assert.Equal(t, errDatabase.Error(), holder.finish("", errDatabase))

	assert.Equal(t, client.ErrNotFound.Error(), reload("gone").finish("", client.ErrNotFound))
	assert.Equal(t, client.ErrMiss.Error(), get(ctx, c, "gone"))

	holder = reload("hanging")
	hurried, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	eventually(t, "a caller who is out of time gets it", func() bool {
		return startLoad(hurried, other, "hanging", grace).finish("loaded twice", nil) == "old"
	})
	holder.finish("", errDatabase)

	must(c.GetOrLoad(ctx, "ttl", time.Minute, constant("v"), client.StaleIfError(time.Hour), client.Jitter(0)))
	assert.InDelta(t, 61, must(c.TTL(ctx, "ttl")).Minutes(), 0.5)
}

func TestBadLoadOptionsAreRefused(t *testing.T) {
	c := connect(t, client.Options{})
	for want, option := range map[string]client.LoadOption{
		"Detach": client.Detach(0), "StaleIfError": client.StaleIfError(-1), "too long": client.StaleIfError(1<<63 - 1), "tag": client.Tags("a", ""),
	} {
		assert.ErrorContains(t, second(c.GetOrLoadMany(t.Context(), []string{"k"}, time.Hour, new(source).load, option)), want)
	}
	assert.ErrorContains(t, c.Invalidate(t.Context(), ""), "tag")
}
