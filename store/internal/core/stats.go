package core

import "math"

// Stats are a keyspace's counters.
type Stats struct {
	Keys, Expires int64 // in all databases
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
	var all tally
	for i := range db.stripes {
		for _, c := range db.countsIn(i) {
			all.add(c, now)
		}
		s.Hits += db.stripes[i].hits.Load()
		s.Misses += db.stripes[i].misses.Load()
	}
	s.Keys, s.Expires, s.AvgTTL = all.keys, all.expires, all.avgTTL()
	return s
}

// Changes returns how often commands have changed a key, ever. For slots that stay locked, it gives an earlier count.
func (db *DB) Changes() (sum int64) {
	for i := range db.stripes {
		st := &db.stripes[i]
		if db.counting.lock(db, i) {
			st.seenChanges.Store(st.changes)
			db.unlock(lockOf(i))
		}
		sum += st.seenChanges.Load()
	}
	return sum
}

// DatabaseStats describe a database, as the fields of Stats with the same names do all.
type DatabaseStats struct {
	Number                int
	Keys, Expires, AvgTTL int64
}

// Databases describes those that have keys, in order. It takes no lock.
func (db *DB) Databases(now int64) (stats []DatabaseStats) {
	var tallies [MaxDatabases]tally
	for i := range db.stripes {
		for database, c := range db.countsIn(i) {
			tallies[database].add(c, now)
		}
	}
	for database, t := range &tallies {
		if t.keys > 0 {
			stats = append(stats, DatabaseStats{database, t.keys, t.expires, t.avgTTL()})
		}
	}
	return stats
}

// tally is a sum of counts.
type tally struct {
	keys, expires int64
	timeToLive    float64
}

func (t *tally) add(c *counts, now int64) {
	expires := c.expires.Load()
	t.keys, t.expires = t.keys+c.keys.Load(), t.expires+expires
	t.timeToLive += float64(c.deadlineSum.Load() - expires*now)
}

func (t *tally) avgTTL() int64 { return max(int64(t.timeToLive)/max(t.expires, 1), 0) }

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
	db.forecaster.Recount()
}
