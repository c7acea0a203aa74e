package latency

import (
	"sync/atomic"
	"time"
)

// Bounds are the upper ends of all Buckets but the last, which has none. They are round, for those who write alerts.
// Peers exchange Counts, so other Bounds need another field in their reports.
var Bounds = [...]time.Duration{
	5 * time.Microsecond, 25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second,
}

// Buckets count durations by Bounds. They are safe for concurrent use.
type Buckets struct {
	nanos  atomic.Int64
	counts [len(Bounds) + 1]atomic.Int64
}

// Add counts d n times.
func (b *Buckets) Add(d time.Duration, n int64) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] { // most durations are short
		i++
	}
	b.counts[i].Add(n)
	b.nanos.Add(int64(d) * n)
}

// Counts is what Buckets have counted.
type Counts struct {
	Nanos  int64                  `json:"nanos"`
	Within [len(Bounds) + 1]int64 `json:"within"` // not cumulative
}

// Counts returns the present counts.
func (b *Buckets) Counts() Counts {
	c := Counts{Nanos: b.nanos.Load()}
	for i := range c.Within {
		c.Within[i] = b.counts[i].Load()
	}
	return c
}

// Plus returns the sum of two Counts.
func (c Counts) Plus(other Counts) Counts { return c.plusTimes(other, 1) }

// Minus returns what has been counted since earlier.
func (c Counts) Minus(earlier Counts) Counts { return c.plusTimes(earlier, -1) }

func (c Counts) plusTimes(other Counts, factor int64) Counts {
	c.Nanos += factor * other.Nanos
	for i, n := range other.Within {
		c.Within[i] += factor * n
	}
	return c
}

// Total returns how many durations there are.
func (c Counts) Total() (total int64) {
	for _, n := range c.Within {
		total += n
	}
	return total
}

// Quantile estimates the duration that a share of them did not exceed, as if each bucket were evenly filled.
func (c Counts) Quantile(share float64) time.Duration {
	left, lower := share*float64(c.Total()), time.Duration(0)
	for i, upper := range Bounds {
		n := float64(c.Within[i])
		if n > 0 && left <= n {
			return lower + time.Duration(float64(upper-lower)*left/n)
		}
		left, lower = left-n, upper
	}
	return lower
}
