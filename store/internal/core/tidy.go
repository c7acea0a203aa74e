package core

import (
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// Holes in the arena are closed by Maintain, and also by writes once they take the
// process over its limit. A block cannot move while its slot is locked, so holes
// may pile up behind a script. At one part in maxHoleShare of maxmemory, writes
// wait for it after all.
const maxHoleShare = 8

// owners lets the arena move the blocks of one Memory.
type owners struct {
	db     *DB
	memory *table.Memory
	locker *timedLocker
}

func (o owners) Lock(owner uint16) bool {
	if !o.locker.lock(o.db, table.SlotOf(owner)%stripeCount) {
		return false
	}
	if o.db.memory.Load() != o.memory {
		o.Unlock(owner)
		return false
	}
	return true
}

func (o owners) Unlock(owner uint16) { o.db.unlock(lockOf(table.SlotOf(owner))) }

func (o owners) Moved(owner uint16, from, to arena.Ref) {
	o.db.slot(table.SlotOf(owner)).Moved(o.memory, owner, from, to)
}

// tidy gives back one step's worth of unused memory, if there is enough to matter.
func (db *DB) tidy() (more bool) {
	const tolerated = 256 << 10
	mem := db.memory.Load()
	movers := owners{db, mem, &db.sweeper.locker}
	more = mem.Unspill(movers)
	if mem.Waste() == 0 {
		db.purging.Store(false)
	}
	wanted := db.purging.Load() || mem.Waste() > tolerated+mem.Used()/128
	if wanted && mem.Compact(movers) {
		return true
	}
	return mem.Promote() || more
}

// closeHoles compacts for a write of size bytes, with no lock held. If it must wait for one, it does so with waiting.
// It returns false if too many holes are left even so.
func (db *DB) closeHoles(l *limit, size int, waiting *timedLocker) bool {
	mem := db.memory.Load()
	// A step moves far more than most writes add, and large writes take several.
	for range 1 + size>>15 {
		over := mem.Waste() - l.slack
		if over > 0 {
			over -= max(l.data-db.used(), 0)
		}
		if over <= 0 {
			return true
		}
		locker := &db.eviction.skipping.locker
		if over > l.maxMemory/maxHoleShare {
			locker = waiting
		}
		if !mem.Compact(owners{db, mem, locker}) {
			return locker != waiting
		}
	}
	return true
}
