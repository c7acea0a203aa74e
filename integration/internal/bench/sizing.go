package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	sizingMasters   = 2
	sizingMegabytes = 64 // for each
	sizingKeys      = 800_000
	sizingReads     = phases * sizingKeys
)

func init() {
	register("sizing", "the forecast of shoal sizing, beside real runs at each size", sizing)
}

type sizingPoint struct {
	Factor   float64
	HitRatio float64 `json:"hit_ratio"`
}

func sizing(b *bench) {
	fmt.Printf("%d masters of %d MB; %d reads of %d keys of 200-1400 bytes, Zipf %v; the later half is counted.\n",
		sizingMasters, sizingMegabytes, sizingReads, sizingKeys, zipfExponent)
	for _, load := range patterns {
		if !b.wants(load.name) {
			continue
		}
		atOne, forecast := runAtSize(b, 1, load)
		for _, p := range forecast {
			measured := atOne
			if p.Factor != 1 {
				measured, _ = runAtSize(b, p.Factor, load)
			}
			fmt.Printf("%-10s  at %3v  forecast %.3f  real %.3f  error %+.3f\n", load.name, p.Factor, p.HitRatio, measured, p.HitRatio-measured)
		}
	}
}

// runAtSize runs a look-aside client on a fresh cluster. It returns the hit ratio of the later half, and the forecast at the end.
func runAtSize(b *bench, factor float64, load pattern) (hitRatio float64, forecast []sizingPoint) {
	harness.Must(b, harness.Run(func(t harness.T) {
		c := harness.StartCluster(t, sizingMasters, 0, harness.With("maxmemory", strconv.Itoa(int(factor*sizingMegabytes))+"mb"))
		conns := []*harness.Conn{c.Nodes[0].Dial(), c.Nodes[1].Dial()}
		ranks, random, hits := newZipf(sizingKeys, zipfExponent), rand.New(rand.NewPCG(1, 1)), 0
		const batch = sizingMasters * lookupBatch
		for first := 0; first < sizingReads; first += batch {
			var keys [sizingMasters][]int
			for i := first; i < first+batch; i++ {
				key := load.keyOf(i, ranks.draw(random), sizingKeys)
				master := harness.Slot(numberedKey(key)) * sizingMasters / harness.SlotCount
				keys[master] = append(keys[master], key)
			}
			for master, conn := range conns {
				if found := readOrStore(t, conn, keys[master]); first >= sizingReads/2 {
					hits += found
				}
			}
		}
		out, err := exec.Command(harness.Binary(t), "sizing", "--json", "--addr", c.Nodes[0].Addr()).Output()
		harness.Must(t, err)
		harness.Must(t, json.Unmarshal(out, &forecast))
		hitRatio = float64(hits) / (sizingReads / 2)
	}))
	return hitRatio, forecast
}

// readOrStore reads keys, stores those that are missing, and returns how many were not.
func readOrStore(t harness.T, conn *harness.Conn, keys []int) (hits int) {
	var missed []int
	pipe(t, conn, len(keys), func(i int) []string { return []string{"GET", numberedKey(keys[i])} }, func(i int, r harness.Reply) {
		if r.Null {
			missed = append(missed, keys[i])
		}
	})
	pipe(t, conn, len(missed), func(i int) []string {
		return []string{"SET", numberedKey(missed[i]), filler[:valueSizeOf(int32(missed[i]))]}
	}, nil)
	return len(keys) - len(missed)
}
