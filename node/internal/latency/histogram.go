// Package latency keeps, in bounded memory, how long commands took: a histogram for
// each, the slowest by name, and the spikes over time. It does no I/O and reads no clock.
package latency

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// A bucket spans an eighth of a doubling, from unit up to about two minutes.
	unit     = 16 * time.Nanosecond
	stepBits = 3
	buckets  = 31 << stepBits
)

// Histogram counts durations. It is safe for concurrent use.
type Histogram [buckets]atomic.Int64

// Add counts d n times.
func (h *Histogram) Add(d time.Duration, n int64) {
	units := uint64(max(d, 0) / unit)
	shift := max(bits.Len64(units)-stepBits-1, 0)
	h[min(shift<<stepBits+int(units>>shift), buckets-1)].Add(n)
}

// bound returns the duration below which a bucket's lie.
func bound(bucket int) time.Duration {
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits+1) << shift * unit
}

// Distribution is the sum of some Histograms.
type Distribution struct {
	Count  int64
	counts [buckets]int64
}

// Include adds a Histogram, which may be nil.
func (d *Distribution) Include(h *Histogram) {
	for i := 0; h != nil && i < buckets; i++ {
		n := h[i].Load()
		d.counts[i] += n
		d.Count += n
	}
}

// Percentile returns, at most an eighth too high, the duration that p percent did not exceed.
func (d *Distribution) Percentile(p float64) time.Duration {
	left := int64(math.Ceil(float64(d.Count) * p / 100))
	for i, n := range d.counts {
		if left -= n; left <= 0 {
			return bound(i)
		}
	}
	return bound(buckets - 1)
}

// Step says how many durations were within a power of two of microseconds.
type Step struct{ Micros, Count int64 }

// Steps returns the cumulative counts at which the count rises.
func (d *Distribution) Steps() (steps []Step) {
	var total int64
	for i, n := range d.counts {
		if total += n; n == 0 {
			continue
		}
		micros := int64(1) << bits.Len64(uint64((bound(i)-1)/1024))
		if len(steps) > 0 && steps[len(steps)-1].Micros == micros {
			steps = steps[:len(steps)-1]
		}
		steps = append(steps, Step{micros, total})
	}
	return steps
}
