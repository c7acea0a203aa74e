package server

import (
	"bytes"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/latency"
)

const (
	// stripes is how many copies there are of each busy counter, so that
	// connections on different cores seldom touch the same one.
	stripes = 8
	// maxErrorCodes bounds INFO's errorstats, since a script can invent codes.
	maxErrorCodes = 128
	// rateWindow is how many ticks INFO's instantaneous rates look back.
	rateWindow = 16
	// noticeable is the least time that a run of brief commands does not take.
	noticeable = time.Millisecond
)

type commandCounters struct {
	calls, nanos, rejected, failed atomic.Int64
	times                          atomic.Pointer[latency.Histogram] // nil until the first call
	_                              [24]byte                          // fills a cache line
}

func (c *commandCounters) histogram() *latency.Histogram {
	h := c.times.Load()
	if h == nil {
		h = new(latency.Histogram)
		c.times.Store(h)
	}
	return h
}

type trafficCounters struct {
	bytesIn, bytesOut atomic.Int64
	_                 [48]byte // fills a cache line
}

// commandTotals is the sum of a command's counters.
type commandTotals struct{ calls, nanos, rejected, failed int64 }

func (cmd *command) totals() (sum commandTotals) {
	for i := range cmd.counters {
		c := &cmd.counters[i]
		sum.calls += c.calls.Load()
		sum.nanos += c.nanos.Load()
		sum.rejected += c.rejected.Load()
		sum.failed += c.failed.Load()
	}
	return sum
}

// run is a stretch of calls to one command within a batch. It is timed and counted
// as a whole, which spares a pipeline a clock reading for each call.
type run struct {
	cmd   *command
	last  *request
	calls int64
	epoch time.Time     // when the batch began
	since time.Duration // when the run began, after epoch

	timesEach bool // SLOWLOG wants so much that every call is a run
}

func (r *run) now() time.Time {
	if r.since == 0 {
		return r.epoch
	}
	return r.epoch.Add(r.since)
}

func (c *Conn) beginRuns(now time.Time) {
	c.run.epoch, c.run.since = now, 0
	c.lastActive.Store(c.server.clock(now))
	slowest := c.server.opts.Config.Current().SlowLogSlowerThan
	c.run.timesEach = 0 <= slowest && slowest < noticeable
}

// join makes a request part of a run.
func (c *Conn) join(r *request) {
	if r.cmd != c.run.cmd {
		c.endRun()
		c.run.cmd = r.cmd
	}
	c.run.last = r
}

func (c *Conn) endRun() {
	r := &c.run
	if r.calls == 0 {
		r.last = nil // it would keep its input from being collected
		return
	}
	ended := time.Since(r.epoch)
	counters := &r.cmd.counters[c.id%stripes]
	counters.calls.Add(r.calls)
	took := ended - r.since
	counters.nanos.Add(int64(took))
	counters.histogram().Add(took/time.Duration(r.calls), r.calls)
	if took >= noticeable || r.timesEach {
		c.leave() // the next command must see a fresh clock
		c.noteSlow(r.last, took)
	}
	r.calls, r.since, r.last = 0, ended, nil
	if c.last.Load() != r.cmd {
		c.last.Store(r.cmd)
	}
}

func (c *Conn) stripe() *trafficCounters { return &c.server.stats.traffic[c.id%stripes] }

// stats holds the counters that belong to no command.
type stats struct {
	traffic [stripes]trafficCounters

	acceptedConns, rejectedConns        atomic.Int64
	queryLimitCloses, outputLimitCloses atomic.Int64
	evictedClients                      atomic.Int64

	mu          sync.Mutex
	errorCodes  map[string]int64
	errorsTotal int64
	samples     []totals // the latest rateWindow, oldest first
}

// totals is the work done up to some time.
type totals struct {
	at                          time.Time
	commands, bytesIn, bytesOut int64
}

func (s *stats) totals(now time.Time, rows []*command) totals {
	sum := totals{at: now}
	for _, cmd := range rows {
		for i := range cmd.counters {
			sum.commands += cmd.counters[i].calls.Load()
		}
	}
	for i := range s.traffic {
		sum.bytesIn += s.traffic[i].bytesIn.Load()
		sum.bytesOut += s.traffic[i].bytesOut.Load()
	}
	return sum
}

func (s *stats) sample(now time.Time, rows []*command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) == rateWindow {
		s.samples = append(s.samples[:0], s.samples[1:]...)
	}
	s.samples = append(s.samples, s.totals(now, rows))
}

// rates returns commands, bytes in and bytes out for each second of the recent past.
func (s *stats) rates() (commands, in, out float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) < 2 {
		return 0, 0, 0
	}
	first, last := s.samples[0], s.samples[len(s.samples)-1]
	seconds := last.at.Sub(first.at).Seconds()
	return float64(last.commands-first.commands) / seconds,
		float64(last.bytesIn-first.bytesIn) / seconds, float64(last.bytesOut-first.bytesOut) / seconds
}

// countError counts an error reply under its code, which is its first word.
func (s *stats) countError(text []byte) {
	code := text
	if end := bytes.IndexAny(text, " \r"); end >= 0 {
		code = text[:end]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errorsTotal++
	if s.errorCodes == nil {
		s.errorCodes = map[string]int64{}
	}
	if _, known := s.errorCodes[string(code)]; known || (len(s.errorCodes) < maxErrorCodes && len(code) <= maxName) {
		s.errorCodes[string(code)]++
	}
}

func (s *stats) errors() (byCode map[string]int64, total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.errorCodes), s.errorsTotal
}

func (s *stats) reset(rows []*command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errorCodes, s.errorsTotal, s.samples = nil, 0, nil
	zero := func(counters ...*atomic.Int64) {
		for _, counter := range counters {
			counter.Store(0)
		}
	}
	zero(&s.acceptedConns, &s.rejectedConns, &s.queryLimitCloses, &s.outputLimitCloses, &s.evictedClients)
	for i := range stripes {
		zero(&s.traffic[i].bytesIn, &s.traffic[i].bytesOut)
		for _, cmd := range rows {
			c := &cmd.counters[i]
			zero(&c.calls, &c.nanos, &c.rejected, &c.failed)
			c.times.Store(nil)
		}
	}
}
