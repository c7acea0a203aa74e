package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() { register("cluster", "3+3, against Redis both asynchronous and with WAIT 1", cluster) }

// sharedCores shares the cores among six nodes as shoal dev does, and says so.
func sharedCores() harness.Option {
	if os.Getenv("GOMAXPROCS") != "" {
		return harness.Env()
	}
	setting := "GOMAXPROCS=" + strconv.Itoa(max(1, runtime.NumCPU()/6))
	fmt.Printf("Six nodes share the machine, so Shoal's get %s, as under shoal dev.\n", setting)
	return harness.Env(setting)
}

func cluster(b *bench) {
	data := harness.Dataset{Prefix: "key:", Keys: 100_000, ValueSize: valueSize}
	duration := pick(b, 3*time.Second, time.Second)
	fmt.Printf("%d keys of %d bytes, all present; %d connections from one load generator; nothing pinned; %v a case.\n",
		data.Keys, valueSize, connections, duration)
	fmt.Println("WAIT 1 ends each pipeline that wrote, and is not counted. Latency is that of a whole pipeline.")

	round := func(wait bool, options ...harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, options...)
			data.Write(t, c.Masters()...)
			l := newLoad(data, c.Masters())
			for _, pipeline := range pipelines {
				for _, m := range mixes {
					m.pipeline, m.wait = pipeline, wait
					b.measure(record, m.String(), c.Nodes, func() speed {
						return l.run(t, m, duration)
					})
				}
			}
		}
	}
	b.compare(
		side{"Shoal", round(false, b.shoal(), sharedCores())},
		side{"Redis WAIT 1", round(true, harness.Redis())},
		side{"Redis async", round(false, harness.Redis())},
	)
}
