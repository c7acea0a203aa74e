package server

import (
	"runtime"
	"time"
)

// trimEffort is how many keys a tick invalidates after tracking-table-max-keys was lowered.
const trimEffort = 10_000

// everyTick runs job on a goroutine of its own until the Server is closed.
func (s *Server) everyTick(job func(now time.Time)) {
	s.maintainers.Go(func() {
		timer := time.NewTimer(tick)
		defer timer.Stop()
		for {
			// All of a node's chores run when the wall clock shows a multiple of the tick, and so share one waking.
			timer.Reset(tick - time.Duration(time.Now().UnixNano())%tick)
			select {
			case <-s.stop:
				return
			case <-timer.C:
				job(time.Now())
			}
		}
	})
}

// maintainStore gives the store up to half a tick for expiry and eviction.
func (s *Server) maintainStore(began time.Time) {
	for s.maintainOnce() && time.Since(began) < tick/2 {
		runtime.Gosched()
	}
}

func (s *Server) maintainOnce() (more bool) {
	began := time.Now()
	more = s.dispatcher.Maintain()
	s.slow.NoteSpike("expire-cycle", time.Since(began))
	return more
}

// sweep looks after idle connections, and samples the rates that INFO shows.
func (s *Server) sweep(now time.Time) {
	s.Conns.Sweep(now, tick)
	s.stats.Sample(now)
	s.Meters.Advance()
	s.tracking.Trim(trimEffort)
	if s.proxy != nil {
		s.broker.Maintain()
		s.sentinel.Watch()
	}
}

// fitClients keeps maxclients within the limit on descriptors, which may change at any time.
func (s *Server) fitClients(time.Time) {
	room := s.opts.Descriptors.Fit()
	before := s.opts.Config.Current().MaxClients
	if wanted, now := s.opts.Config.FitClients(room.Clients); now != before {
		s.opts.Logger.Warn("maxclients follows the limit on open files, less a reserve for peers and files; raise 'ulimit -n' for more",
			"maxclients", now, "wanted", wanted, "limit", room.Limit)
	}
	if room.Overdrawn {
		s.Conns.Shed(room.Keep)
	}
}
