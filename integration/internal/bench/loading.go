package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	pageKeys    = 100
	pageCallers = 20
	coldPages   = 10 // in each round
	warmReads   = 500
	queryTakes  = 20 * time.Millisecond
	outageLasts = 3 * time.Second
	retryPause  = 10 * time.Millisecond
)

func init() { register("loading", "GetOrLoadMany, and a database that is down", loading) }

func loading(b *bench) {
	fmt.Printf("3+3 and the Go client, without local copies. A page is %d keys, and a query takes %v; %d cold pages a round.\n", pageKeys, queryTakes, coldPages)
	fmt.Printf("With the database down, %d callers in %d clients ask for one key with ShareErrors, each again %v after its error, for %v.\n",
		herdCallers, herdClients, retryPause, outageLasts)
	round := func(options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			cluster := harness.StartCluster(t, 3, 1, options...)
			var clients []*client.Client
			for range pageCallers {
				c, err := client.New(client.Options{Addrs: []string{cluster.Nodes[0].Addr()}, DisableLocalCopies: true})
				harness.Must(t, err)
				defer c.Close()
				clients = append(clients, c)
			}
			for _, n := range []int{1, pageCallers} {
				var most int32
				for i := range coldPages {
					most = max(most, loadColdPage(t, clients[:n], pageOf(fmt.Sprint("cold", n, ":", i))))
				}
				record(fmt.Sprintf("%d callers of a cold page, in %d clients", pageCallers, n), "most queries", float64(most))
			}
			record("a warm page", "times MGet", overMGet(t, clients[0], pageOf("plain")))
			record("a warm page, with Tags", "times MGet", overMGet(t, clients[0], pageOf("tagged"), client.Tags("products")))
			record("a warm page, with StaleIfError", "times MGet", overMGet(t, clients[0], pageOf("stale"), client.StaleIfError(time.Minute)))
			record("the database is down", "loads a second", loadsInAnOutage(t, clients[:herdClients]))
		}
	}
	b.compare(side{"Shoal", round(b.shoal(), sharedCores())}, side{"Redis", round(harness.Redis())})
}

func pageOf(name string) (keys []string) {
	for i := range pageKeys {
		keys = append(keys, name+":"+strconv.Itoa(i))
	}
	return keys
}

func query(_ context.Context, keys []string) (map[string][]byte, error) {
	time.Sleep(queryTakes)
	values := map[string][]byte{}
	for _, key := range keys {
		values[key] = make([]byte, valueSize)
	}
	return values, nil
}

func loadColdPage(t harness.T, clients []*client.Client, keys []string) (queries int32) {
	var count atomic.Int32
	counted := func(ctx context.Context, keys []string) (map[string][]byte, error) {
		count.Add(1)
		return query(ctx, keys)
	}
	var callers errgroup.Group
	for i := range pageCallers {
		callers.Go(func() error {
			values, err := clients[i%len(clients)].GetOrLoadMany(context.Background(), keys, time.Hour, counted)
			return errors.Join(err, harness.Unless(len(values) == len(keys), "a caller got %d values", len(values)))
		})
	}
	harness.Must(t, callers.Wait())
	return count.Load()
}

// overMGet takes turns between the two calls, and returns the ratio of their medians.
func overMGet(t harness.T, c *client.Client, keys []string, options ...client.LoadOption) float64 {
	ctx := context.Background()
	_, err := c.GetOrLoadMany(ctx, keys, time.Hour, query, options...)
	harness.Must(t, err)
	loads := c.Stats().Loads
	var mget, many []float64
	for range warmReads {
		began := time.Now()
		_, err := c.MGet(ctx, keys...)
		between := time.Now()
		_, manyErr := c.GetOrLoadMany(ctx, keys, time.Hour, query, options...)
		mget, many = append(mget, milliseconds(between.Sub(began))), append(many, milliseconds(time.Since(between)))
		harness.Must(t, errors.Join(err, manyErr))
	}
	harness.Must(t, harness.Unless(c.Stats().Loads == loads, "a warm page was loaded"))
	return quantile(many, 0.5) / quantile(mget, 0.5)
}

// loadsInAnOutage has a loader that fails at once, which leaves the most time for loads.
func loadsInAnOutage(t harness.T, clients []*client.Client) (perSecond float64) {
	errDown := errors.New("the database is down")
	var loads, surprises atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for i := range herdCallers {
		callers.Go(func() {
			for ; time.Since(began) < outageLasts; time.Sleep(retryPause) {
				_, err := clients[i%len(clients)].GetOrLoad(context.Background(), "down", time.Hour, func(context.Context) ([]byte, error) {
					loads.Add(1)
					return nil, errDown
				}, client.ShareErrors())
				if !errors.Is(err, errDown) && !errors.Is(err, client.ErrLoadFailed) {
					surprises.Add(1)
				}
			}
		})
	}
	callers.Wait()
	harness.Must(t, harness.Unless(surprises.Load() == 0, "%d calls did not get the loader's error", surprises.Load()))
	return float64(loads.Load()) / time.Since(began).Seconds()
}
