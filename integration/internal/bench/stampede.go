package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	herdClients = 10
	herdCallers = 1000
	herds       = 5 // in each round
	loadTakes   = 200 * time.Millisecond
)

func init() { register("stampede", "1,000 callers in 10 clients miss one key", stampede) }

type loader = func(context.Context) ([]byte, error)

// getOrLoad is one client's way to read through the cache.
type getOrLoad func(ctx context.Context, key string, load loader) ([]byte, error)

func stampede(b *bench) {
	fmt.Printf("3+3; a load takes %v; %d herds a round. With go-redis a caller sends GET, and on a miss loads and sends SET.\n", loadTakes, herds)
	leased := func(t harness.T, seed *harness.Node) getOrLoad {
		c := openOwn(t, seed)
		return func(ctx context.Context, key string, load loader) ([]byte, error) {
			return c.GetOrLoad(ctx, key, time.Hour, load)
		}
	}
	aside := func(t harness.T, seed *harness.Node) getOrLoad {
		c := connectGoRedis(t, seed)
		return func(ctx context.Context, key string, load loader) ([]byte, error) {
			value, err := c.get(ctx, key)
			if errors.Is(err, redis.Nil) {
				if value, err = load(ctx); err == nil {
					err = c.set(ctx, key, value)
				}
			}
			return value, err
		}
	}
	round := func(connect func(harness.T, *harness.Node) getOrLoad, options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			cluster := harness.StartCluster(t, 3, 1, options...)
			var clients []getOrLoad
			for range herdClients {
				clients = append(clients, connect(t, cluster.Nodes[0]))
			}
			var loads, delays []float64
			for i := range herds {
				count, delay := runHerd(t, clients, "herd:"+strconv.Itoa(i))
				loads, delays = append(loads, float64(count)), append(delays, milliseconds(delay))
			}
			record("loads of a herd", "most", slices.Max(loads))
			record("first load's end to last caller", "median ms", quantile(delays, 0.5))
			record("first load's end to last caller", "worst ms", slices.Max(delays))
		}
	}
	b.compare(side{"Shoal", round(leased, b.shoal(), sharedCores())}, side{"Redis, go-redis", round(aside, harness.Redis())})
}

func runHerd(t harness.T, clients []getOrLoad, key string) (loads int32, delay time.Duration) {
	var count atomic.Int32
	var loaded atomic.Pointer[time.Time]
	load := func(context.Context) ([]byte, error) {
		count.Add(1)
		time.Sleep(loadTakes)
		loaded.CompareAndSwap(nil, new(time.Now()))
		return make([]byte, valueSize), nil
	}
	var callers errgroup.Group
	for i := range herdCallers {
		callers.Go(func() error {
			value, err := clients[i%len(clients)](context.Background(), key, load)
			return errors.Join(err, harness.Unless(len(value) == valueSize, "a caller got %q", value))
		})
	}
	harness.Must(t, callers.Wait())
	return count.Load(), time.Since(*loaded.Load())
}
