package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const defaultValueSize = "3"

// defaultTests are those of redis-benchmark, in its order: each pop takes what was added before it.
var defaultTests = []string{
	"PING_INLINE", "PING_MBULK", "SET", "GET", "INCR", "LPUSH", "RPUSH", "LPOP", "RPOP", "SADD", "HSET", "SPOP",
	"ZADD", "ZPOPMIN", "LRANGE_100", "LRANGE_300", "LRANGE_500", "LRANGE_600", "MSET", "XADD",
}

func init() {
	register("commands", "every default test of redis-benchmark, on one node on one core", commands)
}

// A variant changes the default tests, in which collections stay tiny and the client is the limit.
type variant struct {
	name   string
	factor int // of the number of requests
	args   []string
}

var variants = []variant{
	{"defaults", 1, nil},
	{"pipeline 16, random members", 5, []string{"-P", "16", "-r", "1000000"}},
}

func commands(b *bench) {
	harness.Tool(b, "taskset")
	fmt.Printf("The server on core 0, redis-benchmark on core %d.\n", runtime.NumCPU()-1)
	round := func(server harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			n := harness.StartNode(t, server, harness.Pinned(0))
			for _, v := range variants {
				n.Do("FLUSHALL")
				for _, test := range defaultTests {
					requests := pick(b, 100_000, 40_000)
					if !strings.HasPrefix(test, "LRANGE") {
						requests *= v.factor
					} else if b.short {
						requests /= 4
					}
					b.measure(record, v.name+": "+test, []*harness.Node{n}, func() speed {
						return redisBenchmark(t, n, requests, append([]string{"-t", test, "-d", defaultValueSize}, v.args...)...)
					})
				}
			}
		}
	}
	b.compare(side{"Shoal", round(b.shoal())}, side{"Redis", round(harness.Redis())})
}
