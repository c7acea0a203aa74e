package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("work", "large values, MGET, a full cache, large collections, TLS, connections, fan-out and the disk, on one core", work)
}

const workMetric = "commands a CPU second"

// workload is one kind of work, on a server of its own.
type workload struct {
	name    string
	options []harness.Option
	items   int                  // how many times fill runs beforehand
	fill    func(i int) []string // nil if the server starts empty
	driver  driver               // with no dial, it speaks plain TCP
	// beside starts other clients, and returns what waits until they have had all that the commands caused.
	beside func(t harness.T, n *harness.Node) (finish func(commands int))
}

func sets(keys, size int) request {
	value := strings.Repeat("v", size)
	return func(dst []byte, random *rand.Rand) []byte {
		return appendArgument(appendKey(appendHead(dst, "SET", 2), random.IntN(keys)), value)
	}
}

func reads(name string, keys, each int) request {
	return func(dst []byte, random *rand.Rand) []byte {
		dst = appendHead(dst, name, each)
		for range each {
			dst = appendKey(dst, random.IntN(keys))
		}
		return dst
	}
}

// overStrings is work on keys that are all present.
func overStrings(name string, keys, size int, d driver, options ...harness.Option) workload {
	value := strings.Repeat("v", size)
	fill := func(i int) []string { return []string{"SET", numberedKey(i), value} }
	return workload{name: name, options: options, items: keys, fill: fill, driver: d}
}

func stringWork() []workload {
	const many, some, huge, large = 1_000_000, 100_000, 512 << 10, 16 << 10
	full := []harness.Option{harness.With("maxmemory", "100mb"), harness.With("maxmemory-policy", "allkeys-lfu")}
	all := []workload{
		overStrings("SET of 512 KB", 200, huge, driver{next: sets(200, huge), pipeline: 1}),
		overStrings("GET of 512 KB", 200, huge, driver{next: reads("GET", 200, 1), pipeline: 1}),
		overStrings("SET of 16 KB, pipeline 4", 10_000, large, driver{next: sets(10_000, large), pipeline: 4}),
		overStrings("MGET of 20 keys, pipeline 4", many, valueSize, driver{next: reads("MGET", many, 20), pipeline: 4}),
		overStrings("SET into a full cache, pipeline 16", many, valueSize, driver{next: sets(100*many, valueSize), pipeline: 16}, full...),
		overStrings("GET, pipeline 16", many, valueSize, driver{next: reads("GET", many, 1), pipeline: 16}),
		overStrings("SET, pipeline 16", many, valueSize, driver{next: sets(many, valueSize), pipeline: 16}),
		overStrings("GET on a new connection", some, valueSize, driver{next: reads("GET", some, 1), pipeline: 1, reconnect: true}),
	}
	for _, mode := range []string{"no", "everysec", "always"} {
		all = append(all, overStrings("SET, appendfsync "+mode+", pipeline 16", some, valueSize, driver{next: sets(some, valueSize), pipeline: 16},
			harness.With("appendonly", "yes"), harness.With("appendfsync", mode)))
	}
	return all
}

func collectionWork() []workload {
	const fields, members = 1_000_000, 300_000
	setField := func(dst []byte, random *rand.Rand) []byte {
		return appendArgument(appendKey(appendArgument(appendHead(dst, "HSET", 3), "hash"), random.IntN(fields)), filler[:20])
	}
	topTwenty := func(dst []byte, _ *rand.Rand) []byte {
		return harness.AppendCommand(dst, "ZREVRANGE", "board", "0", "19", "WITHSCORES")
	}
	addPoints := func(dst []byte, random *rand.Rand) []byte {
		dst = appendArgument(appendHead(dst, "ZINCRBY", 3), "board")
		return appendKey(appendArgument(dst, strconv.Itoa(1+random.IntN(99))), random.IntN(members))
	}
	field := func(i int) []string { return []string{"HSET", "hash", numberedKey(i), filler[:20]} }
	member := func(i int) []string {
		return []string{"ZADD", "board", strconv.Itoa(i * 7919 % members), numberedKey(i)}
	}
	return []workload{
		{name: "HSET into 1M fields, pipeline 16", items: fields, fill: field, driver: driver{next: setField, pipeline: 16}},
		{name: "ZREVRANGE of 20, pipeline 16", items: members, fill: member, driver: driver{next: topTwenty, pipeline: 16}},
		{name: "ZINCRBY, pipeline 16", items: members, fill: member, driver: driver{next: addPoints, pipeline: 16}},
	}
}

func work(b *bench) {
	harness.Tool(b, "taskset")
	duration := pick(b, 2*time.Second, time.Second)
	fmt.Printf("%d connections for %v a case, after a quarter of that to warm up; the server on core 0. Values have %d bytes unless it says otherwise.\n",
		connections, duration, valueSize)
	all := append(stringWork(), collectionWork()...)
	all = append(all, tlsWork(b)...)
	all = append(all, fanOut(), twitterMix())

	round := func(server harness.Option, w workload) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			n := harness.StartNode(t, append([]harness.Option{server, harness.Pinned(0)}, w.options...)...)
			pipe(t, n.Dial(), w.items, w.fill, func(int, harness.Reply) {}) // a full Redis now and then answers OOM
			d := w.driver
			if d.dial == nil {
				d.dial = func() (net.Conn, error) { return net.Dial("tcp", n.Addr()) }
			}
			finish := func(int) {}
			if w.beside != nil {
				finish = w.beside(t, n)
			}
			finish(d.run(t, duration/4).commands)

			defer b.profile(w.name, []*harness.Node{n})()
			before := n.CPU()
			s := d.run(t, duration)
			finish(s.commands)
			record(w.name, workMetric, float64(s.commands)/(n.CPU()-before).Seconds())
			record(w.name, "commands/s", s.perSecond)
		}
	}
	// Each workload has its own turns, so that the two sides of a ratio run seconds apart.
	var pairs [][]side
	for _, w := range all {
		if b.wants(w.name) {
			pairs = append(pairs, []side{{"Shoal", round(b.shoal(), w)}, {"Redis", round(harness.Redis(), w)}})
		}
	}
	b.compareEach(pairs...)
}
