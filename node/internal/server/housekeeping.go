package server

import (
	"runtime"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/store"
)

// trimEffort is how many keys a tick invalidates after tracking-table-max-keys was lowered.
const trimEffort = 10_000

// everyTick runs job on a goroutine of its own until the Server is closed.
func (s *Server) everyTick(job func(now time.Time)) {
	s.maintainers.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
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
	view := s.opts.Gate.Enter()
	defer s.opts.Gate.Leave()
	now := time.Now()
	mayDelete := view.Role == gate.Master && view.Stream.Leased(now) && view.Stream.Room() == nil &&
		s.pause.at(now) == nil
	defer func() { s.noteSpike("expire-cycle", time.Since(now)) }()
	return s.opts.Store.Maintain(store.Env{Now: now.UnixMilli(), Journal: view.Stream, Slots: s.reach(view), Replica: !mayDelete})
}

// sweep looks after idle connections, and samples the rates that INFO shows.
func (s *Server) sweep(now time.Time) {
	timeout, clock := s.opts.Config.Current().Timeout, s.clock(now)
	s.mu.Lock()
	for _, c := range s.conns {
		c.outbox.police(now)
		active := c.lastActive.Load()
		switch idle := time.Duration(clock - active); {
		case idle < tick:
		case c.probed != active:
			// A FIN that arrives with the last request makes no event of its own.
			c.probed = active
			c.poke()
		case timeout > 0 && idle > timeout && !c.waiting.Load():
			if !c.monitoring.Load() && !c.subs.Active() {
				c.quit()
			}
		}
	}
	s.mu.Unlock()
	s.stats.sample(now, s.commands.rows)
	s.meters.advance(now)
	s.tracking.Trim(trimEffort)
}
