package command

import (
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/latency"
)

// Stripes is how many copies there are of each busy counter, so that
// callers on different cores seldom touch the same one.
const Stripes = 8

// Counters count the calls of one command.
type Counters struct {
	Calls, Nanos, Rejected, Failed atomic.Int64
	times                          atomic.Pointer[latency.Histogram] // nil until the first call
	durations                      atomic.Pointer[latency.Buckets]   // the same
	_                              [16]byte                          // fills a cache line
}

// CountersFor returns the stripe that a caller uses.
func (cmd *Command) CountersFor(callerID int64) *Counters { return &cmd.counters[callerID%Stripes] }

// Timed counts calls that took so long together.
func (c *Counters) Timed(calls int64, took time.Duration) {
	c.Calls.Add(calls)
	c.Nanos.Add(int64(took))
	h := c.times.Load()
	if h == nil {
		h = new(latency.Histogram)
		c.times.Store(h)
	}
	h.Add(took/time.Duration(calls), calls)
}

// Durations is where calls are counted by the time until their replies may be sent.
func (c *Counters) Durations() *latency.Buckets {
	if c.durations.Load() == nil {
		c.durations.CompareAndSwap(nil, new(latency.Buckets))
	}
	return c.durations.Load()
}

// Durations says how long its calls have taken with the wait for commit. CONFIG RESETSTAT does not reset it.
func (cmd *Command) Durations() (sum latency.Counts) {
	for i := range cmd.counters {
		if b := cmd.counters[i].durations.Load(); b != nil {
			sum = sum.Plus(b.Counts())
		}
	}
	return sum
}

// Totals is the sum of a command's Counters.
type Totals struct{ Calls, Nanos, Rejected, Failed int64 }

// Totals adds up the stripes.
func (cmd *Command) Totals() (sum Totals) {
	for i := range cmd.counters {
		c := &cmd.counters[i]
		sum.Calls += c.Calls.Load()
		sum.Nanos += c.Nanos.Load()
		sum.Rejected += c.Rejected.Load()
		sum.Failed += c.Failed.Load()
	}
	return sum
}

// Distribution says how long its calls have taken.
func (cmd *Command) Distribution() (d latency.Distribution) {
	for i := range cmd.counters {
		d.Include(cmd.counters[i].times.Load())
	}
	return d
}

func (cmd *Command) resetCounters() {
	for i := range cmd.counters {
		c := &cmd.counters[i]
		c.Calls.Store(0)
		c.Nanos.Store(0)
		c.Rejected.Store(0)
		c.Failed.Store(0)
		c.times.Store(nil)
	}
}
