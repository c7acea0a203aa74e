package sim

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/client"
)

// slowLoader counts its calls, each of which takes so long and ends with err.
func slowLoader(loads *atomic.Int32, takes time.Duration, err error) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		loads.Add(1)
		select {
		case <-time.After(takes):
			return []byte("v"), err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func timed(call func()) time.Duration {
	began := time.Now()
	call()
	return time.Since(began)
}

func TestTheSourceIsSparedOnItsWorstDay(t *testing.T) {
	scenario(t, Layout{Masters: 1, Hosts: 1, Disk: "memory", Latency: 50}, func(w *world) {
		var clients [3]*client.Client
		for i := range clients {
			var err error
			if clients[i], err = w.goClient(); !assert.NoError(t, err) {
				return
			}
			defer clients[i].Close()
		}
		crowd := func(size int, call func(*client.Client)) {
			var callers sync.WaitGroup
			for i := range size {
				callers.Go(func() { call(clients[i%len(clients)]) })
			}
			callers.Wait()
		}
		ctx := context.Background()

		var failed atomic.Int32
		crowd(50, func(c *client.Client) {
			_, err := c.GetOrLoad(ctx, "fails", 0, slowLoader(&failed, 200*time.Millisecond, errSource), client.ShareErrors())
			assert.ErrorContains(t, err, errSource.Error())
		})
		assert.EqualValues(t, 1, failed.Load(), "waiters share the failure")

		var refused atomic.Int32
		crowd(9, func(c *client.Client) {
			for range 100 {
				_, _ = c.GetOrLoad(ctx, "down", 0, slowLoader(&refused, 0, errSource), client.ShareErrors())
				time.Sleep(20 * time.Millisecond)
			}
		})
		assert.InDelta(t, 8, refused.Load(), 1, "four loads a second")

		var slow atomic.Int32
		crowd(25, func(c *client.Client) {
			for _, want := range []error{context.DeadlineExceeded, nil} {
				hurried, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
				_, err := c.GetOrLoad(hurried, "slow", 0, slowLoader(&slow, 600*time.Millisecond, nil), client.Detach(time.Second))
				cancel()
				assert.ErrorIs(t, err, want)
			}
		})
		assert.EqualValues(t, 1, slow.Load(), "the load outlives its caller")

		var long atomic.Int32
		crowd(3, func(c *client.Client) {
			_, err := c.GetOrLoad(ctx, "long", 0, slowLoader(&long, 15*time.Second, nil), client.Tags("t"))
			assert.NoError(t, err)
		})
		assert.EqualValues(t, 1, long.Load(), "a long load keeps its lease and its tag")
	})
}

func TestASpreadKeyIsStillReadWhileItsShardIsDown(t *testing.T) {
	scenario(t, Layout{Masters: 2, Hosts: 2, Disk: "everysec", Latency: 50}, func(w *world) {
		ctx, key := context.Background(), keyNames()[keySlot(0)]
		c, err := w.goClient(func(o *client.Options) { o.Copies = map[string]int{key: 1} })
		if !assert.NoError(t, err) {
			return
		}
		defer c.Close()
		assert.NoError(t, c.Set(ctx, key, []byte("cached"), 0))
		w.resolve("master:0", nil)[0].kill()
		_, err = c.TTL(ctx, key)
		assert.ErrorIs(t, err, client.ErrUnavailable)

		got := map[string]bool{}
		for range 40 { // the original takes its turn too
			value, _ := c.GetOrLoad(ctx, key, 0, slowLoader(new(atomic.Int32), 0, nil), client.LoadWhenDown(time.Second))
			got[string(value)] = true
		}
		assert.True(t, got["cached"])
	})
}

func TestCallsDoNotWaitForAShardThatIsKnownToBeDown(t *testing.T) {
	for _, kind := range []string{"kill", "freeze"} {
		scenario(t, Layout{Masters: 2, Hosts: 2, Disk: "everysec", Latency: 50}, func(w *world) {
			c, err := w.goClient()
			if !assert.NoError(t, err) {
				return
			}
			defer c.Close()
			const patience, atOnce = time.Second, 10 * time.Millisecond
			ctx, down, up := context.Background(), keyNames()[keySlot(0)], keyNames()[keySlot(keyCount-1)]
			load := func() {
				values, err := c.GetOrLoadMany(ctx, []string{down, up}, 0, func(context.Context, []string) (map[string][]byte, error) {
					return map[string][]byte{down: nil, up: nil}, nil
				}, client.LoadWhenDown(patience))
				assert.NoError(t, err, kind)
				assert.Len(t, values, 2, kind)
			}
			set := func() { assert.ErrorIs(t, c.Set(ctx, down, nil, 0), client.ErrUnavailable, kind) }
			get := func() {
				_, err := c.Get(ctx, down)
				assert.ErrorIs(t, err, client.ErrUnavailable, kind)
			}

			end := kinds[kind].begin(w, w.aim([]Fault{{Kind: kind, Args: []string{"master:0"}}})[0])
			assert.GreaterOrEqual(t, timed(load), patience, kind)
			assert.Less(t, timed(load), atOnce, kind)
			assert.GreaterOrEqual(t, timed(get), 4*timeout, kind)
			assert.Less(t, timed(get)+timed(set), atOnce, kind)
			_, err = c.Get(ctx, up)
			assert.NoError(t, err, "the other shard stored its key")

			end()
			w.awaitAll(w.checkHealed)
			time.Sleep(time.Second) // for a probe that was lost
			assert.NoError(t, c.Set(ctx, down, nil, 0), kind)
		})
	}
}
