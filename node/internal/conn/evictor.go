package conn

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/config"
)

// maxmemory-clients is kept by a census, which adds up what every connection holds and
// disconnects the largest until the rest fit. There is no running total, since every
// command would have to write to it. A census is taken each tick, and as soon as
// connections have grown by the room that the last one left.

const (
	// leastClientLimit is Redis's floor, which keeps a tiny limit from locking everybody out.
	leastClientLimit = 128 << 10
	// With auto, clients may hold as much as maxmemory, so that any value can arrive, and
	// leastAutoLimit in a small cache. One part in stuckShare of that may be stuck.
	leastAutoLimit = 128 << 20
	stuckShare     = 4
	// overshootShare spaces out the censuses of a node that stays near its limit.
	overshootShare = 32

	evictionLogPeriod = 10 * time.Second
)

// clientLimits bounds the sums of the clients' holdings.
type clientLimits struct {
	total, stuck int64
	// sparesReply leaves the largest reply that is being read out of the total. One
	// reply can exceed maxmemory, and its memory has been taken already.
	sparesReply bool
}

func limitsOf(cfg *config.Config) (limits clientLimits, limited bool) {
	setting := cfg.MaxMemoryClients
	if setting.Auto {
		total := max(cfg.MaxMemory, leastAutoLimit)
		return clientLimits{total: total, stuck: total / stuckShare, sparesReply: true}, cfg.MaxMemory > 0
	}
	given := cmp.Or(setting.Bytes, int64(float64(cfg.MaxMemory)*float64(setting.Percent)/100))
	total := max(given, leastClientLimit)
	return clientLimits{total: total, stuck: total}, given > 0
}

// choose returns the clients that must go, and how much the others may grow before any
// more must. It changes clients.
func (l clientLimits) choose(clients []holding) (victims []holding, room int64) {
	// trim takes the largest by one measure, until the sum of the others is within limit.
	trim := func(limit int64, size func(holding) int64) (room int64) {
		room = limit
		for _, h := range clients {
			room -= size(h)
		}
		if room < 0 {
			slices.SortFunc(clients, func(a, b holding) int { return cmp.Compare(size(b), size(a)) })
		}
		for ; room < 0; clients = clients[1:] {
			victims, room = append(victims, clients[0]), room+size(clients[0])
		}
		return room
	}
	stuckRoom := trim(l.stuck, func(h holding) int64 { return h.stuck })

	var spared holding
	if l.sparesReply && len(clients) > 0 {
		spared = slices.MaxFunc(clients, func(a, b holding) int { return cmp.Compare(a.leaving, b.leaving) })
	}
	totalRoom := trim(l.total, func(h holding) int64 {
		if h.conn == spared.conn {
			return h.total - h.leaving
		}
		return h.total
	})
	return victims, min(stuckRoom, totalRoom)
}

// evictor is the state that lasts from one census to the next.
type evictor struct {
	room atomic.Int64 // a census is due once this is negative
	wake chan struct{}

	mu       sync.Mutex // held during a census
	loggedAt time.Time
	unlogged int // clients evicted since then
}

// charge notes that a connection has grown. It never blocks.
func (e *evictor) charge(growth int64) {
	if e.room.Add(-growth) < 0 {
		select {
		case e.wake <- struct{}{}:
		default:
		}
	}
}

// WatchMemory takes the censuses that no connection does. Messages are pushed
// under locks that a census needs, so their sender cannot.
func (s *Set) WatchMemory(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-s.evictor.wake:
			s.evictIfDue()
		}
	}
}

// evictIfDue makes its caller wait for a census that is due, so that growth cannot outrun it.
func (s *Set) evictIfDue() {
	e := &s.evictor
	if e.room.Load() >= 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.room.Load() < 0 {
		s.takeCensus(time.Now())
	}
}

// Census is taken whether or not one is due.
func (s *Set) Census(now time.Time) {
	s.evictor.mu.Lock()
	defer s.evictor.mu.Unlock()
	s.takeCensus(now)
}

func (s *Set) takeCensus(now time.Time) {
	e := &s.evictor
	limits, limited := limitsOf(s.opts.Config.Current())
	if !limited {
		e.room.Store(math.MaxInt64)
		return
	}
	e.room.Store(0) // what is charged during the census counts against the room that it finds
	var clients []holding
	for _, c := range s.all() {
		if h := c.holding(now); h.total > 0 && !c.caller.Profile().NoEvict {
			clients = append(clients, h)
		}
	}
	victims, room := limits.choose(clients)
	e.room.Add(max(room, limits.stuck/overshootShare))

	for _, h := range victims {
		s.opts.Stats.EvictedClients.Add(1)
		h.conn.outbox.mu.Lock()
		h.conn.outbox.abandon()
		h.conn.outbox.mu.Unlock()
	}
	if e.unlogged += len(victims); len(victims) > 0 && now.Sub(e.loggedAt) >= evictionLogPeriod {
		largest := victims[0]
		s.opts.Logger.Warn("clients hold more memory than maxmemory-clients allows; disconnecting the largest",
			"client", largest.conn.socket.RemoteAddr().String(), "name", largest.conn.caller.Profile().Name,
			"bytes", largest.total, "disconnected", e.unlogged)
		e.loggedAt, e.unlogged = now, 0
	}
}
