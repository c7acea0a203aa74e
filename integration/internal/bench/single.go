package main

import (
	"encoding/csv"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	connections = 50
	valueSize   = 100
)

var pipelines = []int{1, 16}

func init() { register("single", "one node on one core, under redis-benchmark", single) }

func single(b *bench) {
	harness.Tool(b, "taskset")
	data := harness.Dataset{Prefix: "key:", Keys: 1_000_000, ValueSize: valueSize}
	fmt.Printf("%d keys of %d bytes, all present; %d connections; the server on core 0, redis-benchmark on core %d.\n",
		data.Keys, valueSize, connections, runtime.NumCPU()-1)

	round := func(server harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			n := harness.StartNode(t, server, harness.Pinned(0))
			data.Write(t, n)
			for _, pipeline := range pipelines {
				requests := pick(b, 300_000, 100_000) * min(pipeline, 8)
				for _, command := range []string{"GET", "SET"} {
					b.measure(record, fmt.Sprintf("%s, pipeline %d", command, pipeline), []*harness.Node{n}, func() speed {
						return redisBenchmark(t, n, requests, "-t", command, "-P", strconv.Itoa(pipeline), "-r", strconv.Itoa(data.Keys))
					})
				}
			}
		}
	}
	b.compare(side{"Shoal", round(b.shoal())}, side{"Redis", round(harness.Redis())})
}

// redisBenchmark runs one of redis-benchmark's tests on the last core.
func redisBenchmark(t harness.T, n *harness.Node, requests int, args ...string) speed {
	p := harness.Spawn(t, append([]string{
		"taskset", "-c", strconv.Itoa(runtime.NumCPU() - 1), harness.Tool(t, "redis-benchmark"),
		"-h", n.IP, "-p", strconv.Itoa(n.Port), "--csv",
		"-n", strconv.Itoa(requests), "-c", strconv.Itoa(connections), "-d", strconv.Itoa(valueSize),
	}, args...)...)
	code := p.WaitUpTo(5 * time.Minute)
	table, err := csv.NewReader(strings.NewReader(p.Output())).ReadAll()
	if code != 0 || err != nil || len(table) < 2 { // LRANGE has a row for the LPUSH before it
		t.Fatalf("redis-benchmark exited with %d and no table of one test", code)
	}
	column := func(name string) float64 {
		value, err := strconv.ParseFloat(table[len(table)-1][slices.Index(table[0], name)], 64)
		harness.Must(t, err)
		return value
	}
	return speed{commands: requests, perSecond: column("rps"), p99: column("p99_latency_ms")}
}
