package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("reshard", "a fourth shard takes its share of the slots, under writes", reshard)
}

func reshard(b *bench) {
	const writers = 4
	data := harness.Dataset{Prefix: "key:", Keys: pick(b, 1_000_000, 200_000), ValueSize: valueSize}
	fmt.Printf("3+3 grows to 4+4 with %d keys of %d bytes, while %d clients each send a SET every millisecond.\n", data.Keys, valueSize, writers)
	round := func(rebalance func(t harness.T, seed string), options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, options...)
			data.Write(t, c.Masters()...)
			master, replica := c.Add(), c.Add()
			c.Start()
			master.Meet(c.Nodes[0])
			replica.Meet(master)
			harness.Wait(t, "the new replica", func() error { _, err := replica.Try("CLUSTER", "REPLICATE", master.ID()); return err })
			c.WaitHealthy()

			var stop atomic.Bool
			var running sync.WaitGroup
			longest := make([]time.Duration, writers)
			for i := range longest {
				running.Go(func() {
					router := harness.NewRouter(c.Addrs())
					defer router.Close()
					for ; !stop.Load(); time.Sleep(time.Millisecond) {
						key, began := rand.N(data.Keys), time.Now()
						_, err := router.Do("SET", data.Key(key), data.Value(key))
						if longest[i] = max(longest[i], time.Since(began)); err != nil && harness.Code(err) != "ASK" {
							t.Errorf("a write during the move: %v", err)
						}
					}
				})
			}
			began := time.Now()
			rebalance(t, c.Nodes[0].Addr())
			record("rebalance", "seconds", time.Since(began).Seconds())
			stop.Store(true)
			running.Wait()
			record("rebalance", "longest command ms", milliseconds(slices.Max(longest)))
			c.WaitHealthy()
			data.Check(t, c.Masters()...)
		}
	}
	withShoal := func(t harness.T, seed string) { run(t, harness.Binary(t), "cluster", "rebalance", "--addr", seed) }
	withRedisCLI := func(t harness.T, seed string) {
		run(t, harness.Tool(t, "redis-cli"), "--cluster", "rebalance", seed, "--cluster-use-empty-masters")
	}
	cores := sharedCores()
	b.compare(
		side{"Shoal", round(withShoal, b.shoal(), cores)},
		side{"Redis", round(withRedisCLI, harness.Redis())},
		side{"Shoal with redis-cli", round(withRedisCLI, b.shoal(), cores)},
	)
}

func run(t harness.T, program string, args ...string) {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}
