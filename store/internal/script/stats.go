package script

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// Stats describe a store's scripts and functions. Sizes are in bytes.
type Stats struct {
	Cached, CachedBytes int64
	Evicted             int64 // from the cache
	// EvalBytes is what the process's VMs for EVAL take, with what running scripts held when they were last measured.
	EvalBytes int64

	Libraries, Functions int64
	LibraryBytes         int64 // their source and descriptions
	InstanceBytes        int64 // the code and variables of those that were called on this node

	Long []Long // the oldest first
}

// Long is a script that is busy, or has run for seconds.
type Long struct {
	Name       string // its SHA-1, unless it is a function
	IsFunction bool
	Ran        time.Duration
}

// StatsOf describes a store's scripts. It takes no slot's lock.
func StatsOf(db *core.DB) Stats {
	e := engineOf(db)
	set := e.libraries.Load()
	s := Stats{Libraries: int64(len(set.byName)), Functions: int64(len(set.functions)), InstanceBytes: e.instances.bytes.Load()}
	for _, l := range set.byName {
		s.LibraryBytes += l.textBytes()
	}
	s.Cached, s.CachedBytes, s.Evicted = e.cache.stats()

	e.mu.Lock()
	defer e.mu.Unlock()
	s.EvalBytes = pooledBytes.Load() + e.held[evaluated]
	s.InstanceBytes += e.held[function]
	for m := range e.slow {
		if ran := time.Since(m.began); ran >= warnAfter || isBusy(db, ran) {
			s.Long = append(s.Long, Long{Name: m.job.script.name, IsFunction: m.job.script.kind() == function, Ran: ran})
		}
	}
	slices.SortFunc(s.Long, func(a, b Long) int { return cmp.Compare(b.Ran, a.Ran) })
	return s
}

// ResetStats zeroes the counter that only rises.
func ResetStats(db *core.DB) { engineOf(db).cache.evicted.Store(0) }
