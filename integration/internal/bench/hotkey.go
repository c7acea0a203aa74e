package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	hotClients = 8
	hotPercent = 80
	hotWrites  = 20 // timed in each round
)

func init() {
	register("hotkey", "8 clients send 80% of their reads to one key", hotKey)
	register("hotlist", "how soon CLUSTER HOTKEYS lists a key, and lets it go", hotList)
}

func hotKey(b *bench) {
	duration := pick(b, 4*time.Second, 2*time.Second)
	fmt.Printf("3+3; %d new clients with default options and %d callers in all, for %v; the other reads go to 100,000 keys.\n",
		hotClients, clientCallers, duration)
	fmt.Printf("Then, under the same load, %d writes, each timed from its sending until every client has read it.\n", hotWrites)
	round := func(connect connector, options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			cluster, keys := filledCluster(t, options...)
			cluster.Do("SET", "hot", strings.Repeat("v", valueSize))
			h := hotLoad{t: t, masters: cluster.Masters(), keys: keys}
			for range hotClients {
				h.clients = append(h.clients, connect(t, cluster.Nodes[0]))
			}
			h.measureRelief(record, duration)
			h.measureStaleness(record, cluster.MasterOf("hot"), duration/2)
		}
	}
	b.compare(
		side{"Shoal", round(connectOwn, b.shoal(), sharedCores())},
		side{"Redis, go-redis", round(connectGoRedis, harness.Redis())},
	)
}

type hotLoad struct {
	t       harness.T
	masters []*harness.Node
	clients []cacheClient
	keys    []string
}

// run also returns how many reads were of other keys.
func (h hotLoad) run(duration time.Duration) (s speed, cold int) {
	var counts [clientCallers]struct {
		cold int
		_    [56]byte // a cache line each
	}
	s = repeat(h.t, clientCallers, duration, func(caller int) error {
		key := "hot"
		if rand.IntN(100) >= hotPercent {
			key = h.keys[rand.IntN(len(h.keys))]
			counts[caller].cold++
		}
		_, err := h.clients[caller%hotClients].get(context.Background(), key)
		return err
	})
	for _, count := range counts {
		cold += count.cold
	}
	return s, cold
}

func (h hotLoad) measureRelief(record recorder, duration time.Duration) {
	cpu := make([]float64, len(h.masters))
	for i, n := range h.masters {
		cpu[i] = -n.CPU().Seconds()
	}
	s, cold := h.run(duration)
	served, total := 0, 0.0
	for i, n := range h.masters {
		cpu[i] += n.CPU().Seconds()
		total += cpu[i]
		served += servedGets(h.t, n)
	}
	busiest := slices.Max(cpu)
	record("reads", "a second", s.perSecond)
	record("hot key", "% of the servers' reads", 100*float64(served-cold)/float64(served))
	record("busiest master", "CPU / mean of the others", busiest*float64(len(cpu)-1)/(total-busiest))
}

func (h hotLoad) measureStaleness(record recorder, master *harness.Node, duration time.Duration) {
	var delays []float64
	var writer errgroup.Group
	conn := master.Dial()
	writer.Go(func() error {
		for i := range hotWrites {
			time.Sleep(duration / hotWrites / 2)
			value, start := strconv.Itoa(i), time.Now()
			if _, err := conn.Do("SET", "hot", value); err != nil {
				return err
			}
			var readers errgroup.Group
			for _, c := range h.clients {
				readers.Go(func() error { return awaitValue(c, "hot", value) })
			}
			if err := readers.Wait(); err != nil {
				return err
			}
			delays = append(delays, milliseconds(time.Since(start)))
		}
		return nil
	})
	h.run(duration)
	harness.Must(h.t, writer.Wait())
	record("write seen by all", "median ms", quantile(delays, 0.5))
	record("write seen by all", "worst ms", slices.Max(delays))
}

func awaitValue(c cacheClient, key, want string) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.WaitLimit)
	defer cancel()
	for ; ; time.Sleep(100 * time.Microsecond) {
		if got, err := c.get(ctx, key); err != nil || string(got) == want {
			return err
		}
	}
}

func hotList(b *bench) {
	const settle, share = 2 * time.Second, 20
	fmt.Printf("3+3; go-redis reads 100,000 uniform keys, then sends %d%% of its reads to one, then stops. A replica is asked.\n", share)
	cluster, keys := filledCluster(b, b.shoal(), sharedCores())
	b.compare(side{"Shoal", func(t harness.T, record recorder) {
		c, replica := connectGoRedis(t, cluster.Nodes[0]), cluster.Replicas()[0]
		var percent atomic.Int32
		ctx, stop := context.WithCancel(context.Background())
		var callers errgroup.Group
		for range clientCallers {
			callers.Go(func() (err error) {
				for err == nil && ctx.Err() == nil {
					i := rand.IntN(len(keys))
					if rand.Int32N(100) < percent.Load() {
						i = 0
					}
					_, err = c.get(context.Background(), keys[i])
				}
				return err
			})
		}
		t.Cleanup(func() { stop(); harness.Must(t, callers.Wait()) })
		untilListed := func(want int) float64 {
			start := time.Now()
			harness.Wait(t, fmt.Sprint(want, " hot keys"), func() error {
				rows := replica.Do("CLUSTER", "HOTKEYS").Elems
				return harness.Unless(len(rows) == want, "%d are listed", len(rows))
			})
			return milliseconds(time.Since(start))
		}
		time.Sleep(settle)
		record("uniform load", "keys listed", float64(len(replica.Do("CLUSTER", "HOTKEYS").Elems)))
		percent.Store(share)
		record("until listed", "ms", untilListed(1))
		time.Sleep(settle)
		percent.Store(0)
		record("until gone", "ms", untilListed(0))
	}})
}
