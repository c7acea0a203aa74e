package main

import (
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() { register("distance", "3+3 with a round trip of about 1 ms between nodes", distance) }

func distance(b *bench) {
	data := harness.Dataset{Prefix: "key:", Keys: 100_000, ValueSize: valueSize}
	fmt.Println("Peers talk through a relay in this program, which also takes CPU. Clients do not.")
	cores := sharedCores()
	round := func(oneWay time.Duration) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, b.shoal(), cores, harness.Cuttable())
			data.Write(t, c.Masters()...)
			c.Net.Delay(oneWay)

			const writes = 500
			conn, key, began := c.Nodes[0].Dial(), c.Tags()[0], time.Now()
			for range writes {
				_, err := conn.Do("SET", key, "v")
				harness.Must(t, err)
			}
			record("one client", "ms a SET", milliseconds(time.Since(began))/writes)

			l := newLoad(data, c.Masters())
			for _, pipeline := range pipelines {
				for _, m := range mixes {
					m.pipeline = pipeline
					b.measure(record, m.String(), c.Nodes, func() speed { return l.run(t, m, pick(b, 2*time.Second, time.Second)) })
				}
			}
		}
	}
	b.compare(side{"1 ms", round(450 * time.Microsecond)}, side{"no delay", round(0)}) // sleeping and relaying add the rest
}
