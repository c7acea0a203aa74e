package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const mebibyte = 1 << 20

func init() { register("memory", "resident size for each key, and under maxmemory", memory) }

// alone runs a case on a server of its own, unless -only rules it out.
type alone func(work string, run func(n *harness.Node, record func(metric string, value float64)), options ...harness.Option)

// compareAlone compares Shoal and Redis on the cases that each calls for.
func (b *bench) compareAlone(each func(run alone)) {
	b.compare(b.sideAlone("Shoal", each, harness.StartNode, b.shoal()), b.sideAlone("Redis", each, harness.StartNode, harness.Redis()))
}

// compareAloneAndClustered adds both as a cluster of one node, where Redis keeps tables for each slot.
func (b *bench) compareAloneAndClustered(each func(run alone)) {
	b.compareAlone(each)
	fmt.Println("\nThe same in cluster mode, one node with all slots.")
	clustered := func(t harness.T, options ...harness.Option) *harness.Node {
		return harness.StartCluster(t, 1, 0, options...).Nodes[0]
	}
	b.compare(b.sideAlone("Shoal", each, clustered, b.shoal()), b.sideAlone("Redis", each, clustered, harness.Redis()))
}

func (b *bench) sideAlone(name string, each func(run alone), start func(harness.T, ...harness.Option) *harness.Node, server harness.Option) side {
	return side{name, func(t harness.T, record recorder) {
		each(func(work string, run func(*harness.Node, func(string, float64)), options ...harness.Option) {
			if b.wants(work) {
				n := start(t, append([]harness.Option{server}, options...)...)
				stop := b.profile(work, []*harness.Node{n})
				run(n, func(metric string, value float64) { record(work, metric, value) })
				stop()
				n.Kill()
			}
		})
	}}
}

// pipe sends the commands that command makes for 0 to count-1, and fails on any
// error but an OOM for which there is a reply function.
func pipe(t harness.T, conn *harness.Conn, count int, command func(i int) []string, reply func(i int, r harness.Reply)) {
	const depth = 100
	for first := 0; first < count; first += depth {
		end := min(first+depth, count)
		for i := first; i < end; i++ {
			conn.Send(command(i)...)
		}
		for i := first; i < end; i++ {
			r, err := conn.Receive()
			if reply == nil || harness.Code(err) != "OOM" {
				harness.Must(t, err)
			}
			if reply != nil {
				reply(i, r)
			}
		}
	}
}

var filler = strings.Repeat("0123456789abcdef", 4<<10)

func numberedKey(i int) string { return fmt.Sprintf("key:%012d", i) }

func setPlain(i int) []string { return []string{"SET", numberedKey(i), filler[:100]} }

func setTimed(i int) []string { return append(setPlain(i), "EX", "3600") }

func setHash(i int) []string {
	args := []string{"HSET", numberedKey(i)}
	for field := range 10 {
		args = append(args, "field"+strconv.Itoa(field), "v"+filler[:19])
	}
	return args
}

func memory(b *bench) {
	fmt.Println("Keys have 16 bytes. Bytes for each key are the growth of the process's resident size.")
	perKey := func(count int, command func(int) []string) func(*harness.Node, func(string, float64)) {
		return func(n *harness.Node, record func(string, float64)) {
			before := n.RSS()
			pipe(b, n.Dial(), count, command, nil)
			time.Sleep(2500 * time.Millisecond) // for tables to finish growing, and buffers to be freed
			record("bytes a key", float64(n.RSS()-before)/float64(count))
			record("resident MiB", float64(n.RSS())/mebibyte)
		}
	}
	b.compareAloneAndClustered(func(run alone) {
		run("1M values of 100 bytes", perKey(1_000_000, setPlain))
		run("1M with a TTL", perKey(1_000_000, setTimed))
		run("100,000 hashes of ten fields", perKey(100_000, setHash))
	})
	fmt.Println("\nUnder pressure.")
	b.compareAlone(func(run alone) {
		run("shifting sizes, maxmemory 256mb", b.shiftSizes, harness.With("maxmemory", "256mb"), harness.With("maxmemory-policy", "allkeys-lfu"))
		run("large hashes, then strings, maxmemory 256mb", b.shiftTypes, harness.With("maxmemory", "256mb"), harness.With("maxmemory-policy", "allkeys-lfu"))
		run("1M expire at once", b.expireAtOnce)
		run("growth to 10M keys", b.growLarge)
	})
}

// shiftSizes writes five times maxmemory, and reads a tenth of the keys again.
func (b *bench) shiftSizes(n *harness.Node, record func(string, float64)) {
	const maxMemory = 256 * mebibyte
	random, conn, written, refused, leastFill := rand.New(rand.NewPCG(1, 1)), n.Dial(), 0, 0, 1.0
	for _, mean := range []int{300, 3000, 30_000, 3000, 300} {
		count := maxMemory / mean
		pipe(b, conn, count+count/10, func(i int) []string {
			if i%11 == 10 {
				return []string{"GET", numberedKey(random.IntN(written/10+1) * 10)}
			}
			written++
			return []string{"SET", numberedKey(written), filler[:mean/2+random.IntN(mean)]}
		}, func(_ int, r harness.Reply) {
			if r.Kind == '-' {
				refused++
			}
		})
		var held int64
		pipe(b, conn, written+1, func(i int) []string { return []string{"STRLEN", numberedKey(i)} }, func(_ int, r harness.Reply) {
			held += r.Int + min(r.Int, 1)*int64(len(numberedKey(0)))
		})
		leastFill = min(leastFill, float64(held)/maxMemory)
	}
	record("peak resident / maxmemory", float64(n.PeakRSS())/maxMemory)
	record("least keys and values / maxmemory", leastFill)
	record("writes refused", float64(refused))
}

// shiftTypes fills the memory with hashes of 1000 fields, and replaces them with strings.
func (b *bench) shiftTypes(n *harness.Node, record func(string, float64)) {
	conn, args := n.Dial(), []string{"HSET", ""}
	for field := range 1000 {
		args = append(args, "field"+strconv.Itoa(field), "v"+filler[:79])
	}
	tolerate := func(int, harness.Reply) {}
	pipe(b, conn, 5000, func(i int) []string { args[1] = "hash" + strconv.Itoa(i); return args }, tolerate)
	pipe(b, conn, 60_000, func(i int) []string { return []string{"SET", numberedKey(i), filler[:10_000]} }, tolerate)
	record("peak resident / maxmemory", float64(n.PeakRSS())/(256*mebibyte))
}

// probe sends one GET after another until stop is called, which returns their latencies.
func probe(t harness.T, n *harness.Node) (stop func() []float64) {
	conn, stopping, done := n.Dial(), make(chan struct{}), make(chan error)
	var latencies []float64
	go func() {
		for i := 0; ; i++ {
			select {
			case <-stopping:
				done <- nil
				return
			case <-time.After(500 * time.Microsecond):
			}
			sent := time.Now()
			if _, err := conn.Do("GET", "probe"+strconv.Itoa(i)); err != nil {
				done <- err
				return
			}
			latencies = append(latencies, milliseconds(time.Since(sent)))
		}
	}()
	return func() []float64 {
		close(stopping)
		harness.Must(t, <-done)
		return latencies
	}
}

func (b *bench) expireAtOnce(n *harness.Node, record func(string, float64)) {
	before, deadline := n.RSS(), time.Now().Add(6*time.Second)
	at := strconv.FormatInt(deadline.UnixMilli(), 10)
	conn := n.Dial()
	pipe(b, conn, 1_000_000, func(i int) []string { return append(setPlain(i), "PXAT", at) }, nil)
	time.Sleep(time.Until(deadline))
	stop := probe(b, n)
	harness.WaitUpTo(b, time.Minute, "the keys to go", func() error {
		left, err := conn.Do("DBSIZE")
		return harness.Unless(err == nil && left.Int == 0, "%d are left (%v)", left.Int, err)
	})
	record("seconds to reclaim", time.Since(deadline).Seconds())
	time.Sleep(2 * time.Second)
	record("slowest GET ms", quantile(stop(), 1))
	record("MiB still held 2 s later", float64(n.RSS()-before)/mebibyte)
}

// growLarge compares the first million keys with the last.
func (b *bench) growLarge(n *harness.Node, record func(string, float64)) {
	const million = 1_000_000
	// A virtual machine may stand still for 30 ms at a time while it hands the last server's gigabytes back to its host.
	time.Sleep(pick(b, 15*time.Second, 5*time.Second))
	before, conn, stop := n.RSS(), n.Dial(), probe(b, n)
	for i, millions := 0, pick(b, 10, 3); i < millions; i++ {
		cpu := n.CPU()
		pipe(b, conn, million, func(k int) []string { return setPlain(i*million + k) }, nil)
		if i == 0 || i == millions-1 {
			record(fmt.Sprintf("server CPU µs/SET up to %dM", i+1), (n.CPU() - cpu).Seconds())
			record(fmt.Sprintf("bytes a key at %dM", i+1), float64(n.RSS()-before)/float64((i+1)*million))
		}
	}
	latencies := stop()
	record("GET p99.9 ms", quantile(latencies, 0.999))
	record("slowest GET ms", quantile(latencies, 1))
}
