package main

import (
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() { register("idle", "what a 3+3 cluster costs with no client", idle) }

func idle(b *bench) {
	round := func(options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, options...)
			time.Sleep(time.Second) // for the news of its forming to die down
			stop := b.profile("idle", c.Nodes)
			before, start := cpuOf(c.Nodes), time.Now()
			time.Sleep(pick(b, 5*time.Second, 3*time.Second))
			record("six nodes", "% of one core", 100*(cpuOf(c.Nodes)-before).Seconds()/time.Since(start).Seconds())
			stop()

			var resident int64
			for _, n := range c.Nodes {
				resident += n.RSS()
			}
			record("six nodes", "resident MiB", float64(resident)/(1<<20))
		}
	}
	b.compare(side{"Shoal", round(b.shoal(), sharedCores())}, side{"Redis", round(harness.Redis())},
		side{"First release", round(firstRelease(b), sharedCores())})
}
