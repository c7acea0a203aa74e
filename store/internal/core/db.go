package core

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/forecast"
	"github.com/shoal-cache/shoal/store/internal/lease/tokens"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/traffic"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

const (
	// Slots share 64 locks: enough to keep cores apart, and few enough that a set
	// of them is one word and taking all costs a microsecond.
	stripeCount    = 64
	slotsPerStripe = allSlots / stripeCount

	// notLoaded is the appliedSeq of a slot to which no record applies yet.
	notLoaded = math.MaxUint64
)

// lockSet has a bit for each stripe.
type lockSet uint64

const allLocks = ^lockSet(0)

func lockOf(slot int) lockSet { return 1 << (uint(slot) % stripeCount) }

func (s lockSet) first() int { return bits.TrailingZeros64(uint64(s)) }

type slotState struct {
	table.Table
	appliedSeq uint64
	version    uint64     // rises with every change
	bytes      int64      // of its entries and Objects
	copies     *indexCopy // the first of those under way
}

// stripe is a lock and all that it guards besides its slots. The counters are atomic only so that
// they can be read without it.
type stripe struct {
	mutex        sync.Mutex // use it through DB.lockAt
	hits, misses atomic.Int64
	counts
	changes    int64  // not atomic, which every write would pay for
	appliedSeq uint64 // the highest of its slots

	// These fill a second cache line, so that no core shares one with another stripe's.
	soonest     atomic.Int64 // nothing is due before this; 0 if nothing is timed
	seenChanges atomic.Int64 // changes, when DB.Changes last got the lock
	objects     objects
}

// DB is a keyspace. It is safe for concurrent use.
type DB struct {
	slots    [allSlots]slotState // first, so that each is aligned to a cache line
	stripes  [stripeCount]stripe
	catalog  *Catalog
	scanMark uint64 // see roaming.go
	annex    Annex
	owner    func(slot int) (addr string) // nil if nothing is redirected
	memory   atomic.Pointer[table.Memory] // replaced only under all locks

	guards    [stripeCount]map[guardedKey]Guard // each under its stripe's lock
	imports   [stripeCount]map[int][]Progress   // by slot; each under its stripe's lock
	leases    tokens.Table
	sampler   *traffic.Sampler
	profiler  atomic.Pointer[Profiler]
	observers []Observer
	events    atomic.Pointer[subscription]
	limit     atomic.Pointer[limit]
	ghosts    atomic.Pointer[usage.Ghosts]
	tick      atomic.Uint32
	purging   atomic.Bool

	forecaster *forecast.Forecaster

	unitObserver *UnitObserver // nil if there is none
	features     features
	idempotency  atomic.Pointer[Idempotency]
	busyAfter    atomic.Int64 // a time.Duration
	annexBytes   atomic.Int64 // its Size
	busyMarks    [stripeCount]atomic.Pointer[busyMark]

	_           [64]byte // what follows changes often
	untilTick   atomic.Int64
	objectBytes atomic.Int64

	expired, expiredParts, evicted atomic.Int64
	flushes, peak                  atomic.Int64

	replicationWaits atomic.Int32
	brakes           brakes
	loads            [slots.Count]slotLoad
	numbered         numbered

	counting   timedLocker // for Changes
	applier    applier
	sweeper    sweeper
	eviction   eviction
	sampling   sampling
	collector  collector
	discarding sync.WaitGroup
}

// New returns an empty keyspace with no limit on its memory.
func New(catalog *Catalog) *DB {
	db := &DB{catalog: catalog, scanMark: rand.Uint64N(marks), sampler: traffic.NewSampler(time.Now())}
	db.memory.Store(new(table.Memory))
	db.limit.Store(new(limit))
	db.Exempt(nil)
	db.forecaster = forecast.New(dataLimit)
	db.SetIdempotency(DefaultIdempotency)
	db.collector.wake = make(chan struct{}, 1)
	if catalog.newAnnex != nil {
		db.annex = catalog.newAnnex()
	}
	db.applier.tx, db.applier.locker.replicating = db.ownTx(), true
	db.sweeper.tx, db.sweeper.locker.limit = db.ownTx(), upkeepLockTimeout
	db.eviction.skipping.tx, db.eviction.skipping.locker.limit = db.ownTx(), writeLockTimeout
	db.eviction.waiting.tx = db.ownTx()
	db.counting.limit = countLockTimeout
	return db
}

// Close empties the keyspace and gives back its memory.
func (db *DB) Close() {
	db.lock(allLocks)
	db.discard(allSlots)
	db.voidCleared(ManySlots)
	db.unlock(allLocks)
	db.discarding.Wait()
}

func (db *DB) stripe(slot int) *stripe { return &db.stripes[uint(slot)%stripeCount] }

func (db *DB) slot(slot int) *slotState { return &db.slots[slot] }

func (db *DB) lock(set lockSet) {
	for ; set != 0; set &= set - 1 {
		db.lockAt(set.first()).Lock()
	}
}

// lockForReplication is lock for records and copies, which a replica's scripts must not hold up.
func (db *DB) lockForReplication(set lockSet) {
	for ; set != 0; set &= set - 1 {
		if mu := db.lockAt(set.first()); !mu.TryLock() {
			db.replicationWaits.Add(1)
			mu.Lock()
			db.replicationWaits.Add(-1)
		}
	}
}

// ReplicationWaits reports whether a record or a copy is waiting for a lock.
func (db *DB) ReplicationWaits() bool { return db.replicationWaits.Load() > 0 }

func (db *DB) unlock(set lockSet) {
	for ; set != 0; set &= set - 1 {
		db.lockAt(set.first()).Unlock()
	}
}

func (db *DB) setAppliedSeq(slot int, appliedSeq uint64) {
	db.slot(slot).appliedSeq = appliedSeq
	st := db.stripe(slot)
	st.appliedSeq = max(st.appliedSeq, appliedSeq)
}

// Len returns the number of keys in all databases, with those that have expired unnoticed.
func (db *DB) Len() int { return db.lenOf(0) + db.lenOfNumbered() }

// SlotStats describe a slot, with the database that it holds.
type SlotStats struct {
	Keys         int
	DatabaseKeys int    // the part of Keys that is not in database 0
	Bytes        int64  // about what its keys and values take
	Version      uint64 // rises with every change, in this process

	// What its commands have cost since ResetStats, estimated from a sample.
	Time              time.Duration
	BytesIn, BytesOut int64
}

// SlotStats describes a slot.
func (db *DB) SlotStats(slot int) SlotStats {
	db.lock(lockOf(slot))
	defer db.unlock(lockOf(slot))
	stats, load := db.measureSlot(slot), &db.loads[slot]
	stats.Time, stats.BytesIn, stats.BytesOut = time.Duration(load.nanos.Load()), load.bytesIn.Load(), load.bytesOut.Load()
	return stats
}

// measureSlot returns what the SlotStats of a locked slot say of its keys.
func (db *DB) measureSlot(slot int) (stats SlotStats) {
	for part := range withVirtual(slot) {
		s := db.slot(part)
		stats.Keys, stats.Bytes, stats.Version = stats.Keys+s.Len(), stats.Bytes+s.bytes, stats.Version+s.version
	}
	stats.DatabaseKeys = stats.Keys - db.slot(slot).Len()
	return stats
}

// KeysInSlot returns up to limit of a slot's keys in database 0.
func (db *DB) KeysInSlot(slot, limit int) (keys []string) {
	db.lock(lockOf(slot))
	defer db.unlock(lockOf(slot))
	for e := range db.entries(slot) {
		if len(keys) >= limit {
			break
		}
		keys = append(keys, string(e.Key()))
	}
	return keys
}

// Holds reports whether a key is there, also if it has expired unnoticed.
func (db *DB) Holds(database int, key []byte) bool {
	slot := slotIn(database, key)
	db.lock(lockOf(slot))
	defer db.unlock(lockOf(slot))
	e, _ := db.slot(slot).Find(db.memory.Load(), table.Hash(key), key)
	return e != nil
}

// entries yields all of a locked slot, which must not change meanwhile.
func (db *DB) entries(slot int) func(yield func(table.Entry) bool) {
	return func(yield func(table.Entry) bool) {
		mem, s := db.memory.Load(), db.slot(slot)
		var refs []arena.Ref
		for cursor, more := uint64(0), s.Len() > 0; more; more = cursor != 0 {
			refs, cursor = s.Scan(mem, cursor, table.WholeLeaf, false, refs[:0])
			for i := range refs {
				if !yield(entryAt(mem, refs, i)) {
					return
				}
			}
		}
	}
}

// entryAt returns the entry at refs[i], and starts loading those that come next.
func entryAt(mem *table.Memory, refs []arena.Ref, i int) table.Entry {
	const ahead, lines = 8, 2
	if i == 0 {
		for _, ref := range refs[:min(ahead, len(refs))] {
			mem.Prefetch(ref, lines)
		}
	}
	if i+ahead < len(refs) {
		mem.Prefetch(refs[i+ahead], lines)
	}
	return mem.Bytes(refs[i])
}

// clearSlot frees the keys of a locked slot.
func (db *DB) clearSlot(slot int) {
	mem, s := db.memory.Load(), db.slot(slot)
	db.setImports(slot, nil)
	db.sampling.markStale(slot)
	if s.copies.slotCleared(); s.Len() == 0 {
		return
	}
	s.version++
	db.countsOf(slot).keys.Add(-int64(s.Len()))
	s.Clear(mem, func(ref arena.Ref) {
		e := table.Entry(mem.Bytes(ref))
		db.releaseObject(slot, e)
		db.retime(slot, e.Times(), table.Times{})
		mem.Free(ref)
	})
	s.bytes = 0
}

// clearWithVirtual frees the keys of a real slot that is locked, and those of its database.
func (db *DB) clearWithVirtual(slot int) {
	for part := range withVirtual(slot) {
		db.clearSlot(part)
	}
}

// retime accounts for a change in a key's deadlines.
func (db *DB) retime(slot int, before, after table.Times) {
	// The cap, in the year 2248, keeps the sum of all times to live within range.
	const latest = 1 << 43
	if before.Deadline != after.Deadline {
		c := db.countsOf(slot)
		c.deadlineSum.Add(min(after.Deadline, latest) - min(before.Deadline, latest))
		if before.Deadline == 0 {
			c.expires.Add(1)
		} else if after.Deadline == 0 {
			c.expires.Add(-1)
		}
	}
	db.stripe(slot).noteDue(after.Due())
}

func (st *stripe) noteDue(due int64) {
	if soonest := st.soonest.Load(); due != 0 && (soonest == 0 || due < soonest) {
		st.soonest.Store(due)
	}
}
