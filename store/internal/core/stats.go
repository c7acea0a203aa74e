package core

import "math"

// Stats are a keyspace's counters.
type Stats struct {
	Keys, Expires int64
	AvgTTL        int64 // in milliseconds, of the keys that have a deadline
	Hits, Misses  int64

	Expired, ExpiredFields, Evicted int64
	Flushes                         int64 // never reset

	// Fill leases: those that stand now, and what has become of the others.
	LeasesHeld, LeasesGranted, LeasesFilled, LeasesLapsed, LeasesVoided int64

	UsedMemory int64 // what counts toward maxmemory
	Room       int64 // what may be added before keys are evicted; MaxInt64 without a limit
}

// Stats returns the counters at now. It takes no lock.
func (db *DB) Stats(now int64) Stats {
	s := Stats{
		Expired: db.expired.Load(), ExpiredFields: db.expiredParts.Load(), Evicted: db.evicted.Load(),
		Flushes: db.flushes.Load(), UsedMemory: db.used(), Room: math.MaxInt64,
	}
	leases := &db.leases.Counts
	s.LeasesHeld, s.LeasesGranted = leases.Held.Load(), leases.Granted.Load()
	s.LeasesFilled, s.LeasesLapsed, s.LeasesVoided = leases.Filled.Load(), leases.Lapsed.Load(), leases.Voided.Load()
	if l := db.limit.Load(); l.maxMemory != 0 {
		s.Room = max(l.data-s.UsedMemory, 0)
	}
	var timeToLive float64
	for i := range db.stripes {
		st := &db.stripes[i]
		expires := st.expires.Load()
		timeToLive += float64(st.deadlineSum.Load() - expires*now)
		s.Expires += expires
		s.Keys += st.keys.Load()
		s.Hits += st.hits.Load()
		s.Misses += st.misses.Load()
	}
	if s.Expires > 0 {
		s.AvgTTL = max(int64(timeToLive)/s.Expires, 0)
	}
	return s
}

// Changes returns how often commands have changed a key, ever. For slots that stay locked, it gives an earlier count.
func (db *DB) Changes() (sum int64) {
	for i := range db.stripes {
		st := &db.stripes[i]
		if db.counting.lock(db, i) {
			st.seenChanges.Store(st.changes)
			st.mu.Unlock()
		}
		sum += st.seenChanges.Load()
	}
	return sum
}

// ResetStats zeroes the counters that only rise.
func (db *DB) ResetStats() {
	db.expired.Store(0)
	db.expiredParts.Store(0)
	db.evicted.Store(0)
	db.peak.Store(0)
	db.leases.ResetCounts()
	for slot := range db.loads {
		db.loads[slot].reset()
	}
	for i := range db.stripes {
		db.stripes[i].hits.Store(0)
		db.stripes[i].misses.Store(0)
	}
}
