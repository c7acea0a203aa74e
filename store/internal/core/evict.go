package core

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// Eviction moves a hand over all keys, in the order of their hashes. It ranks the
// next sampleSize of them by the policy and queues the lowest, as many as its Quota says.
// A victim that was used since it was ranked is spared. A write evicts before it
// runs, until memory is under the limit. After a drop in the limit it only keeps
// memory from growing, and Maintain evicts the excess, shrinkStep keys at a time.
//
// Keys whose lock is held for long are passed over. Only a write that finds no
// others waits for them, and it does so apart, where it holds up nobody else.
const (
	sampleSize  = usage.RankedAtOnce
	removeAhead = 3 // a victim is loaded so many turns before its own
	shrinkStep  = 512
)

type limit struct {
	maxMemory int64 // as configured; 0 is none
	data      int64 // what used may reach
	slack     int64 // what the arena may waste before writes help to compact it
	policy    usage.Policy
}

type candidate struct {
	rank  int64
	ref   arena.Ref
	usage uint64
	hash  uint64
	slot  int32
}

type eviction struct {
	excess   atomic.Int64 // how far writes may leave memory over the limit
	exempt   atomic.Pointer[[MaxDatabases]bool]
	skipping evictor // passes over keys that stay locked
	waiting  evictor // waits for them
}

// outcome is how a run of evictions ended.
type outcome uint8

const (
	madeRoom outcome = iota
	noKeysLeft
	keysLocked // all that are left
)

type evictor struct {
	locker timedLocker

	// calibration hears of hits only in the skipping evictor, which does nearly all the work.
	calibration usage.Calibration

	mu      sync.Mutex // taken before any slot's lock
	tx      *Tx
	hand    hand
	policy  usage.Policy // by which the victims were ranked
	victims []candidate  // the next is last
	quota   usage.Quota
	most    int         // victims that the sample may yield
	passed  bool        // the sample left out a stripe that was locked
	refs    []arena.Ref // the keys that are being ranked
	slots   []int32     // and the slot of each
	order   []int64     // their standings
	merged  []candidate // room for the next victims
	key     []byte
}

// SetLimit changes maxmemory, where 0 is none, and the policy.
func (db *DB) SetLimit(maxMemory int64, policy usage.Policy) {
	db.limit.Store(&limit{maxMemory: maxMemory, data: dataLimit(maxMemory), slack: max(maxMemory/64, 1<<20), policy: policy})
	db.forgive()
}

// Exempt names the databases from which nothing is evicted.
func (db *DB) Exempt(databases []int) {
	var exempt [MaxDatabases]bool
	for _, database := range databases {
		exempt[database] = true
	}
	db.eviction.exempt.Store(&exempt)
}

// dataLimit is maxmemory, less the part that is left to holes and to the rest of the process.
func dataLimit(maxMemory int64) int64 {
	return maxMemory - min(maxMemory/8, 12<<20+maxMemory/64) - 1<<10
}

// forgive lets writes leave to Maintain all that is over the limit now.
func (db *DB) forgive() { db.eviction.excess.Store(max(db.used()-db.limit.Load().data, 0)) }

// Fits reports whether n bytes could be stored if every other key were evicted.
func (tx *Tx) Fits(n int) bool {
	l := tx.db.limit.Load()
	return l.maxMemory == 0 || int64(n) <= l.data || tx.replaying
}

// age advances the clock by which counts fade, for n bytes added to the keyspace.
func (db *DB) age(n int) {
	if n <= 0 {
		return
	}
	if left := db.untilTick.Add(-int64(n)); left < 0 && left+int64(n) >= 0 {
		db.tick.Add(1)
		db.untilTick.Store(db.used() / usage.TicksPerTurnover)
	}
}

// makeRoom evicts for a write that is about to run, and reports whether it may.
func (db *DB) makeRoom(env *Env, args [][]byte) bool {
	l := db.limit.Load()
	if l.maxMemory == 0 || env.Replica {
		return true
	}
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	if int64(size) > l.data {
		return false
	}
	db.awaitCollector(l, size)
	result := madeRoom
	if db.used() > l.data {
		result = db.eviction.skipping.evict(l, *env, 1)
	}
	if result == keysLocked {
		result = db.eviction.waiting.evict(l, *env, 1)
	}
	if !db.closeHoles(l, size, &db.eviction.waiting.locker) && db.Busy(ManySlots) != "" {
		return false
	}
	return result == madeRoom
}

// Full reports whether memory is over the limit with no key to evict. It takes no lock, and evicts nothing.
func (db *DB) Full() bool {
	l := db.limit.Load()
	if l.maxMemory == 0 || db.used() <= l.data {
		return false
	}
	return l.policy == usage.NoEviction || db.evictable(l.policy.Volatile()) == 0
}

// shrink evicts in the background, and reports whether there is more to evict.
func (db *DB) shrink(env Env) bool {
	l := db.limit.Load()
	if l.maxMemory == 0 || !l.policy.LFU() || db.Len() == 0 {
		db.ghosts.Store(nil)
	}
	if l.maxMemory != 0 && db.used() > l.data {
		result := db.eviction.skipping.evict(l, env, shrinkStep)
		if result == keysLocked {
			return false // the excess is still Maintain's to evict
		}
		if result == madeRoom && db.used() > l.data {
			return true
		}
	}
	db.eviction.excess.Store(0)
	return false
}

// evict removes keys while memory is over the limit: up to n, and as many more as
// bring it within the excess.
func (v *evictor) evict(l *limit, env Env, n int) outcome {
	if l.policy == usage.NoEviction {
		return noKeysLeft
	}
	db := v.tx.db
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.policy != l.policy {
		v.policy, v.victims = l.policy, nil
	}
	for ; ; n-- {
		over, excess := db.used()-l.data, db.eviction.excess.Load()
		if over <= 0 || n <= 0 && over <= excess {
			db.eviction.excess.CompareAndSwap(excess, max(over, 0))
			return madeRoom
		}
		if len(v.victims) == 0 && !v.sample(l, env) {
			if v.passed {
				return keysLocked
			}
			return noKeysLeft
		}
		last := len(v.victims) - 1
		if last >= removeAhead {
			v.prefetch(&v.victims[last-removeAhead])
		}
		v.remove(&v.victims[last], env)
		v.victims = v.victims[:last]
	}
}

// sample refills the victims, and reports whether there are any.
func (v *evictor) sample(l *limit, env Env) bool {
	db := v.tx.db
	volatile := v.policy.Volatile()
	population := db.evictable(volatile)
	want := min(sampleSize, population)
	v.most, v.passed = v.quota.Begin(v.policy, want), false
	v.calibration.Renew(v.tx.clock(), population)
	for laps := 0; v.quota.Ranked() < want && laps <= stripeCount; {
		stripe := v.hand.stripe()
		if db.evictableIn(stripe, volatile) == 0 {
			v.hand = stripeStart(stripe + 1)
		} else {
			v.rank(env, want)
		}
		if v.hand.stripe() != stripe {
			v.hand %= handEnd
			laps++
		}
	}
	v.victims = v.victims[:v.quota.Cut(len(v.victims), func(i int) usage.Usage { return usage.Usage(v.victims[i].usage) })]
	slices.Reverse(v.victims)
	before := db.ghosts.Load()
	if ghosts := before.Fitted(v.policy, population, l.data); ghosts != before {
		db.ghosts.Store(ghosts)
		db.eviction.excess.Add(max(ghosts.Bytes()-before.Bytes(), 0)) // or one write would make room for all of them
	}
	return len(v.victims) > 0
}

func (db *DB) evictable(volatile bool) (keys int) {
	for i := range db.stripes {
		keys += db.evictableIn(i, volatile)
	}
	return keys
}

func (db *DB) evictableIn(stripe int, volatile bool) (keys int) {
	for database, c := range db.countsIn(stripe) {
		switch {
		case db.eviction.exempt.Load()[database]:
		case volatile:
			keys += int(c.expires.Load())
		default:
			keys += int(c.keys.Load())
		}
	}
	return keys
}

func (db *DB) mayEvict(slot int, env Env) bool {
	return env.serves(slot) && !db.eviction.exempt.Load()[databaseOf(slot)]
}

// prefetch starts loading what the removal of a victim will use.
func (v *evictor) prefetch(c *candidate) {
	db := v.tx.db
	mem := db.memory.Load()
	db.slot(int(c.slot)).PrefetchCell(mem, c.hash)
	mem.Prefetch(c.ref, 2) // a new key will take its place
	if ghosts := db.ghosts.Load(); ghosts != nil {
		arena.PrefetchValue(ghosts.Home(c.hash))
	}
	runtime.KeepAlive(mem)
}

func (v *evictor) remove(c *candidate, env Env) {
	tx, slot := v.tx, int(c.slot)
	if !tx.tryBegin(&v.locker, slot%stripeCount, env) {
		return
	}
	defer tx.end()
	place, found := tx.db.slot(slot).FindRef(tx.memory, c.hash, c.ref)
	if !found || !tx.db.mayEvict(slot, env) {
		return
	}
	e := table.Entry(tx.memory.Bytes(c.ref))
	if e.Usage() != c.usage || v.policy.Volatile() && e.Times().Deadline == 0 {
		return
	}
	if ghosts := tx.db.ghosts.Load(); ghosts != nil {
		ghosts.Remember(c.hash, usage.Usage(c.usage), tx.clock())
	}
	v.key = append(trimmed(v.key, maxIdleKeyBytes), e.Key()...)
	it := tx.newItem(slot, v.key, c.hash)
	it.entry, it.place, it.version = e, place, tx.version
	it.forget(Evicted)
}
