package dispatch

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/reply"
)

// noticeable is the least time that a series of brief commands does not take.
const noticeable = time.Millisecond

// series is a stretch of calls to one command within a batch. It is timed and counted
// as a whole, which spares a pipeline a clock reading for each call.
type series struct {
	cmd   *command.Command
	last  *request
	calls int64
	// held counts the calls whose replies wait for a commit, and timing is what their holds carry.
	held   int64
	timing reply.Timing
	epoch  time.Time     // when the Run began
	since  time.Duration // when the series began, after epoch

	timesEach bool // SLOWLOG wants so much that every call is a series
}

func (r *series) now() time.Time {
	if r.since == 0 {
		return r.epoch
	}
	return r.epoch.Add(r.since)
}

func (s *Session) beginSeries(now time.Time) {
	s.series.epoch, s.series.since = now, 0
	s.followSlowLog()
}

func (s *Session) followSlowLog() {
	slowest := s.d.opts.Config.Current().SlowLogSlowerThan
	s.series.timesEach = 0 <= slowest && slowest < noticeable
}

// join makes a request part of a series.
func (s *Session) join(r *request) {
	if r.cmd != s.series.cmd {
		s.endSeries()
		if s.series.cmd = r.cmd; r.cmd != nil {
			s.caller.LastCommand.Store(r.cmd.Spec)
		}
	}
	s.series.last = r
}

// timeLater leaves the duration of the last call to be counted when its reply is released.
func (s *Session) timeLater() reply.Timing {
	r := &s.series
	if r.held++; r.held == 1 {
		r.timing = reply.Timing{Durations: s.counters(r.cmd).Durations(), Began: r.epoch.Sub(s.d.began) + r.since}
	}
	return r.timing
}

func (s *Session) endSeries() {
	r := &s.series
	last := r.last
	if r.last = nil; r.calls == 0 {
		return
	}
	ended := time.Since(r.epoch)
	took := ended - r.since
	counters := s.counters(r.cmd)
	counters.Timed(r.calls, took)
	if answered := r.calls - r.held; answered > 0 {
		counters.Durations().Add(took/time.Duration(r.calls), answered)
	}
	if took >= noticeable || r.timesEach {
		s.leave() // the next command must see a fresh clock
		s.d.opts.Slow(s.caller, last.cmd, last.args, took)
	}
	r.calls, r.held, r.since = 0, 0, ended
}
