package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Redis's policies count in seconds and minutes, so requests come at a fixed rate.
const (
	universe     = 400_000
	zipfExponent = 0.9
	lookupRate   = 50_000
	lookupPhase  = 8 * lookupRate
	lookupBatch  = 100
)

func init() { register("hitratio", "a look-aside cache in 48 MB", hitRatio) }

// traffic returns the number of the key for the i-th request, given a popular one.
type traffic func(i, popular int) int

func steady(_, popular int) int { return popular }

// withScans spends every fifth stretch of requests on keys that never come again.
func withScans(i, popular int) int {
	if i/20_000%5 == 4 {
		return universe + i
	}
	return popular
}

func shifting(i, popular int) int { return (popular + i/lookupPhase*123_457) % universe }

func hitRatio(b *bench) {
	fmt.Printf("%d keys of 200-1400 bytes, Zipf %v, %d lookups a second, counted after 8 s; scans are not counted.\n", universe, zipfExponent, lookupRate)
	fmt.Println("Shoal always runs its default policy, and Redis the one named.")
	weights := make([]float64, universe)
	for i, sum := 0, 0.0; i < universe; i++ {
		sum += math.Pow(float64(i+1), -zipfExponent)
		weights[i] = sum
	}
	lookAside := func(policy string, keyOf traffic) func(*harness.Node, func(string, float64)) {
		return func(n *harness.Node, record func(string, float64)) {
			if n.IsRedis() {
				n.Do("CONFIG", "SET", "maxmemory-policy", policy)
			}
			random := rand.New(rand.NewPCG(1, 1))
			record("hit ratio", b.lookAside(n, func(i int) int {
				rank, _ := slices.BinarySearch(weights, random.Float64()*weights[universe-1])
				return keyOf(i, rank)
			}))
			record("resident MiB", float64(n.RSS())/mebibyte)
		}
	}
	limit := harness.With("maxmemory", "48mb")
	b.compareAlone(func(run alone) {
		run("steady, LFU", lookAside("allkeys-lfu", steady), limit)
		run("with scans, LFU", lookAside("allkeys-lfu", withScans), limit)
		run("shifting every 8 s, LRU", lookAside("allkeys-lru", shifting), limit)
	})
}

// lookAside reads keys, stores those that miss, and returns the share of hits.
func (b *bench) lookAside(n *harness.Node, next func(i int) int) float64 {
	conn, start, hits, counted := n.Dial(), time.Now(), 0, 0
	var keys, missed []int
	for first := 0; first < pick(b, 4, 2)*lookupPhase; first += lookupBatch {
		time.Sleep(time.Until(start.Add(time.Duration(first) * time.Second / lookupRate)))
		keys, missed = keys[:0], missed[:0]
		pipe(b, conn, lookupBatch, func(i int) []string {
			keys = append(keys, next(first+i))
			return []string{"GET", numberedKey(keys[i])}
		}, func(i int, r harness.Reply) {
			if r.Null {
				missed = append(missed, keys[i])
			} else if first >= lookupPhase {
				hits++
			}
			if first >= lookupPhase && keys[i] < universe {
				counted++
			}
		})
		pipe(b, conn, len(missed), func(i int) []string {
			return []string{"SET", numberedKey(missed[i]), filler[:200+missed[i]*7919%1201]}
		}, nil)
	}
	return float64(hits) / float64(counted)
}
