package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/bench/policies"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	zipfExponent = 0.9
	// A run has phases of one read for each key. The first only warms the cache.
	phases      = 3
	lookupBatch = 100
	// entryOverhead is what the simulated policies pay for a key beyond its value, as Shoal does.
	entryOverhead = 57
)

func init() {
	register("hitratio", "a look-aside cache at equal resident size, beside Redis and simulated policies", hitRatio)
}

// cacheSize is a budget for the whole process, with keys of about seven times that.
type cacheSize struct {
	resident int64
	keys     int
	rate     int // reads a second. It is fixed, since Redis's policies count in seconds and minutes.
}

var cacheSizes = []cacheSize{{48 * mebibyte, 400_000, 50_000}, {512 * mebibyte, 4_300_000, 150_000}}

// pattern returns the key of the i-th read, given the rank that was drawn for it. A key from keys on is never read again.
type pattern struct {
	name  string
	keyOf func(i, rank, keys int) int
}

var patterns = []pattern{
	{"Zipf", func(_, rank, _ int) int { return rank }},
	{"scans", func(i, rank, keys int) int {
		if stretch := keys / 20; i/stretch%5 == 4 {
			return keys + i
		}
		return rank
	}},
	{"shifting", func(i, rank, keys int) int { return (rank + i/keys*(keys*3/10+1)) % keys }},
}

func valueSizeOf(key int32) int { return 200 + int(key)*7919%1201 }

func (s cacheSize) trace(p pattern) policies.Trace {
	ranks, random := newZipf(s.keys, zipfExponent), rand.New(rand.NewPCG(1, 1))
	reads := make([]int32, phases*s.keys)
	for i := range reads {
		reads[i] = int32(p.keyOf(i, ranks.draw(random), s.keys))
	}
	return policies.Trace{Reads: reads, Keys: s.keys + len(reads), Size: func(key int32) int { return valueSizeOf(key) + entryOverhead }}
}

// ratio leaves out the first phase and the scans.
func (s cacheSize) ratio(t policies.Trace, hits []bool) float64 {
	hit, counted := 0, 0
	for i := s.keys; i < len(hits); i++ {
		if int(t.Reads[i]) >= s.keys {
			continue
		}
		if counted++; hits[i] {
			hit++
		}
	}
	return float64(hit) / float64(counted)
}

func hitRatio(b *bench) {
	fmt.Printf("Values of 200-1400 bytes, Zipf %v. Scans take a fifth of the reads and are not counted. Popularity shifts with each of %d phases.\n", zipfExponent, phases)
	fmt.Println("In the first phase, which is not counted, maxmemory is raised until the process has the resident size named.")
	fmt.Println("Shoal runs its default policy. The simulated ones get the bytes that Shoal had for keys.")
	var contests [][]side
	for _, size := range cacheSizes {
		for _, p := range patterns {
			if name := fmt.Sprintf("%d MB, %s", size.resident/mebibyte, p.name); b.wants(name) {
				contests = append(contests, size.contest(b, name, size.trace(p)))
			}
		}
	}
	b.compareEach(contests...)
}

func (s cacheSize) contest(b *bench, name string, trace policies.Trace) []side {
	var shoalBytes int // Shoal has the first turn of the first round
	server := func(title, policy string, binary harness.Option) side {
		return side{title, func(t harness.T, record recorder) {
			n := harness.StartNode(t, binary, harness.With("maxmemory", strconv.FormatInt(s.resident*3/4-24*mebibyte, 10)), harness.With("maxmemory-policy", policy))
			hits, resident := s.play(t, n, trace)
			record(name, "hit ratio", s.ratio(trace, hits))
			record(name, "resident MiB", quantile(resident, 0.5))
			if !n.IsRedis() {
				shoalBytes = int(n.InfoInt("used_memory"))
			}
		}}
	}
	simulated := func(title string, policy policies.Policy) side {
		return side{title, func(_ harness.T, record recorder) {
			record(name, "hit ratio", s.ratio(trace, policy(trace, shoalBytes)))
		}}
	}
	return []side{
		server("Shoal", "allkeys-lfu", b.shoal()), server("Redis LFU", "allkeys-lfu", harness.Redis()), server("Redis LRU", "allkeys-lru", harness.Redis()),
		simulated("S3-FIFO", policies.S3FIFO), simulated("W-TinyLFU", policies.WTinyLFU), simulated("Belady", policies.Belady),
	}
}

// play reads the keys of a trace, and stores those that miss. It returns samples of the resident size, in MiB, from after the first phase.
func (s cacheSize) play(t harness.T, n *harness.Node, trace policies.Trace) (hits []bool, resident []float64) {
	const checksPerPhase = 40
	conn, start := n.Dial(), time.Now()
	hits = make([]bool, len(trace.Reads))
	var missed []int32
	var evicted int64
	for first := 0; first < len(hits); first += lookupBatch {
		time.Sleep(time.Until(start.Add(time.Duration(first) * time.Second / time.Duration(s.rate))))
		keys := trace.Reads[first:][:lookupBatch]
		missed = missed[:0]
		pipe(t, conn, len(keys), func(i int) []string { return []string{"GET", numberedKey(int(keys[i]))} }, func(i int, r harness.Reply) {
			if hits[first+i] = !r.Null; r.Null {
				missed = append(missed, keys[i])
			}
		})
		pipe(t, conn, len(missed), func(i int) []string {
			return []string{"SET", numberedKey(int(missed[i])), filler[:valueSizeOf(missed[i])]}
		}, func(int, harness.Reply) {}) // a full Redis now and then answers OOM
		switch {
		case first%(s.keys/checksPerPhase) != 0:
		case first >= s.keys:
			resident = append(resident, float64(n.RSS())/mebibyte)
		case n.InfoInt("evicted_keys") > evicted: // it has filled what it was given
			// From below, since Redis does not shrink.
			if gap := s.resident - n.RSS(); gap > 0 {
				n.Do("CONFIG", "SET", "maxmemory", strconv.FormatInt(n.InfoInt("maxmemory")+gap*3/4, 10))
			}
			evicted = n.InfoInt("evicted_keys")
		}
	}
	return hits, resident
}
