// Package stats counts the work of a node that belongs to no command, and reports all counters in INFO.
package stats

import (
	"bytes"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
)

const (
	// maxErrorCodes bounds INFO's errorstats, since a script can invent codes.
	maxErrorCodes = 128
	// rateWindow is how many samples INFO's instantaneous rates look back.
	rateWindow = 16
)

// Traffic counts the bytes of some connections.
type Traffic struct {
	In, Out atomic.Int64
	_       [48]byte // fills a cache line
}

// Counters are safe for concurrent use. Commands must be set first.
type Counters struct {
	traffic [command.Stripes]Traffic

	Commands *command.Table

	AcceptedConns, RejectedConns        atomic.Int64
	QueryLimitCloses, OutputLimitCloses atomic.Int64
	EvictedClients                      atomic.Int64

	mu          sync.Mutex
	errorCodes  map[string]int64
	errorsTotal int64
	samples     []totals // the latest rateWindow, oldest first
}

// TrafficFor returns the stripe that a caller uses.
func (s *Counters) TrafficFor(callerID int64) *Traffic { return &s.traffic[callerID%command.Stripes] }

// totals is the work done up to some time.
type totals struct {
	at                          time.Time
	commands, bytesIn, bytesOut int64
}

func (s *Counters) totals(now time.Time) totals {
	sum := s.trafficTotals(now)
	for _, cmd := range s.Commands.All() {
		sum.commands += cmd.Totals().Calls
	}
	return sum
}

// trafficTotals leaves the commands out.
func (s *Counters) trafficTotals(now time.Time) totals {
	sum := totals{at: now}
	for i := range s.traffic {
		sum.bytesIn += s.traffic[i].In.Load()
		sum.bytesOut += s.traffic[i].Out.Load()
	}
	return sum
}

// Sample is called at a steady period, for the rates.
func (s *Counters) Sample(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) == rateWindow {
		s.samples = append(s.samples[:0], s.samples[1:]...)
	}
	sample := s.trafficTotals(now)
	if n := len(s.samples); n > 0 && s.samples[n-1].bytesIn == sample.bytesIn && s.samples[n-1].bytesOut == sample.bytesOut {
		sample.commands = s.samples[n-1].commands // an idle node need not add up hundreds of counters
	} else {
		sample = s.totals(now)
	}
	s.samples = append(s.samples, sample)
}

// rates returns commands, bytes in and bytes out for each second of the recent past.
func (s *Counters) rates() (commands, in, out float64) {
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

// CountError counts an error reply under its code, which is its first word.
func (s *Counters) CountError(text []byte) {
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
	if _, known := s.errorCodes[string(code)]; known || (len(s.errorCodes) < maxErrorCodes && len(code) <= command.MaxName) {
		s.errorCodes[string(code)]++
	}
}

func (s *Counters) errors() (byCode map[string]int64, total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.errorCodes), s.errorsTotal
}

func (s *Counters) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errorCodes, s.errorsTotal, s.samples = nil, 0, nil
	for _, counter := range []*atomic.Int64{&s.AcceptedConns, &s.RejectedConns, &s.QueryLimitCloses, &s.OutputLimitCloses, &s.EvictedClients} {
		counter.Store(0)
	}
	for i := range s.traffic {
		s.traffic[i].In.Store(0)
		s.traffic[i].Out.Store(0)
	}
}
