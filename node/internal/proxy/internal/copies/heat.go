package copies

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// A key becomes hot when it has hotSamples in one window, which ends after windowLength or
// windowSamples. That takes about 250 reads a second, and 1% of the node's reads.
const (
	oneIn         = 8 // reads is sampled
	hotSamples    = 8
	windowLength  = 250 * time.Millisecond
	windowSamples = 1024
)

var seed = maphash.MakeSeed()

// heat finds hot keys in a sample of the node's reads.
type heat struct {
	reads atomic.Int64 // an estimate of all so far

	mu      sync.Mutex
	began   time.Time
	samples int
	counts  map[uint64]int // by hash
}

// sample counts a read for oneIn, and reports whether that has made its key hot.
func (h *heat) sample(database int, name []byte, now time.Time) (hot bool) {
	h.reads.Add(oneIn)
	if !h.mu.TryLock() {
		return false // a hot key will be sampled again
	}
	defer h.mu.Unlock()
	if h.counts == nil {
		h.counts = map[uint64]int{}
	}
	if h.samples == windowSamples || now.Sub(h.began) > windowLength {
		h.began, h.samples = now, 0
		clear(h.counts)
	}
	hash := maphash.Bytes(seed, name) + uint64(database)
	h.samples++
	h.counts[hash]++
	return h.counts[hash] == hotSamples
}

// staysHot reports whether a key is still worth its grants, given its reads and all the node's over some time.
// It asks for less than it takes to become hot, and for a share that at most maxKeys can have.
func staysHot(reads, all int64, over time.Duration) bool {
	const leastPerSecond = 100
	return float64(reads) >= leastPerSecond*over.Seconds() && reads*maxKeys >= all
}
