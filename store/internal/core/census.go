package core

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// A census reads the same share of every slot's keys, about censusKeys in all, and has each stand
// for the others of its slot. Keys lie in the order of their hashes, so the first are a random pick.
//
// That alone would miss a big key, or count it many times. But each slot's bytes are known. Where the
// keys that were read do not explain them, the whole slot is read, the largest slots first, up to extraKeys.
const (
	censusKeys = 100_000
	extraKeys  = 2_000_000
	// leastPerSlot is how many keys are read of any slot that has them.
	leastPerSlot = 4
	// Bytes are unexplained if they are above leastUnexplained, and one part in unexplainedShare of the slot's.
	leastUnexplained = 32 << 10
	unexplainedShare = 20
	// keysPerLock bounds the time for which a slot is locked.
	keysPerLock = 512

	// A census counts up to countedPrefixes, and then lumps the smaller half together.
	countedPrefixes  = 8192
	reportedPrefixes = 256
	reportedKeys     = 20
	maxReportedName  = 256
)

// Census says what fills a keyspace. Its Amounts are estimates.
type Census struct {
	Sampled  int64    // how many keys were read
	Prefixes []Prefix // the largest, largest first
	Other    Amount   // the keys with other prefixes
	Biggest  []BigKey // largest first
}

// Amount measures some keys, as MEMORY USAGE does.
type Amount struct{ Keys, Bytes, NoTTLKeys, NoTTLBytes int64 }

// Prefix is the keys of a database whose names begin with Name.
type Prefix struct {
	Name     string // it ends with a colon, or is empty for names that have none
	Database int
	Amount   Amount
}

// BigKey is one key.
type BigKey struct {
	Name     string // its first 256 bytes
	Database int
	Type     string
	Bytes    int64
	Deadline int64 // in Unix milliseconds; 0 is none
}

// estimate is an Amount that is being added up.
type estimate struct{ keys, bytes, noTTLKeys, noTTLBytes float64 }

func (e *estimate) add(other estimate, times float64) {
	e.keys, e.bytes = e.keys+times*other.keys, e.bytes+times*other.bytes
	e.noTTLKeys, e.noTTLBytes = e.noTTLKeys+times*other.noTTLKeys, e.noTTLBytes+times*other.noTTLBytes
}

func (e estimate) rounded() Amount {
	round := func(x float64) int64 { return int64(math.Round(x)) }
	return Amount{round(e.keys), round(e.bytes), round(e.noTTLKeys), round(e.noTTLBytes)}
}

type prefixName struct {
	name     string
	database int
}

// prefixOf returns a key up to its depth'th colon, or its last if it has fewer.
func prefixOf(key []byte, depth int) []byte {
	key, end := key[:min(len(key), maxReportedName)], 0
	for range depth {
		end += bytes.IndexByte(key[end:], ':') + 1
	}
	return key[:end]
}

// prefixTally adds up keys by prefix, in bounded memory.
type prefixTally struct {
	sums  map[prefixName]*estimate
	other estimate
}

func (t *prefixTally) add(name []byte, database int, e estimate, times float64) {
	sum := t.sums[prefixName{string(name), database}]
	if sum == nil {
		if len(t.sums) == countedPrefixes {
			t.keepLargest(countedPrefixes / 2)
		}
		sum = new(estimate)
		t.sums[prefixName{string(name), database}] = sum
	}
	sum.add(e, times)
}

// keepLargest lumps together all prefixes but n, and returns those, largest first.
func (t *prefixTally) keepLargest(n int) []prefixName {
	names := slices.SortedFunc(maps.Keys(t.sums), func(a, b prefixName) int {
		return cmp.Or(cmp.Compare(t.sums[b].bytes, t.sums[a].bytes), cmp.Compare(a.name, b.name), a.database-b.database)
	})
	n = min(n, len(names))
	for _, name := range names[n:] {
		t.other.add(*t.sums[name], 1)
		delete(t.sums, name)
	}
	return names[:n]
}

// slotSize is what a slot held when the census began.
type slotSize struct {
	slot, keys int
	bytes      int64
}

// censusTaker takes one census.
type censusTaker struct {
	db     *DB
	depth  int
	result Census
	all    prefixTally
	extra  int // keys that may still be read beyond the sample
	refs   []arena.Ref

	largestSlot int64 // in bytes

	// The slot that is being read.
	inSlot  prefixTally
	keys    int
	bytes   int64 // as the slot counts them
	largest int64 // of those keys
}

// Census samples the keys of the slots that are served, in all databases. A prefix has up to depth parts.
// It is not whole, and of no use, if a script keeps some of them locked.
func (db *DB) Census(env Env, depth int) (census Census, whole bool) {
	c := db.takeCensus(env, depth)
	if c == nil {
		return Census{}, false
	}
	for _, p := range c.all.keepLargest(reportedPrefixes) {
		c.result.Prefixes = append(c.result.Prefixes, Prefix{p.name, p.database, c.all.sums[p].rounded()})
	}
	c.result.Other = c.all.other.rounded()
	return c.result, true
}

// takeCensus returns nil if a busy script is in its way.
func (db *DB) takeCensus(env Env, depth int) *censusTaker {
	var sizes []slotSize
	keys := 0
	for stripe := range stripeCount {
		if db.lockForClient(lockOf(stripe)) != "" {
			return nil
		}
		for slot := stripe; slot < allSlots; slot += stripeCount {
			if s := db.slot(slot); s.Len() > 0 && env.serves(slot) {
				sizes, keys = append(sizes, slotSize{slot, s.Len(), s.bytes}), keys+s.Len()
			}
		}
		db.unlock(lockOf(stripe))
	}
	slices.SortFunc(sizes, func(a, b slotSize) int { return cmp.Compare(b.bytes, a.bytes) })

	c := &censusTaker{db: db, depth: depth, extra: extraKeys}
	c.all.sums, c.inSlot.sums = map[prefixName]*estimate{}, map[prefixName]*estimate{}
	for _, size := range sizes {
		if !c.countSlot(size, max(int(float64(size.keys)*censusKeys/float64(keys)), leastPerSlot)) {
			return nil
		}
		c.largestSlot = max(c.largestSlot, size.bytes)
	}
	return c
}

// countSlot adds a slot, of which it reads about quota keys, or all. It reports whether it got the lock.
func (c *censusTaker) countSlot(size slotSize, quota int) bool {
	clear(c.inSlot.sums)
	c.inSlot.other, c.keys, c.bytes, c.largest = estimate{}, 0, 0, 0
	cursor, locked := c.read(size.slot, 0, quota)
	if locked && cursor != 0 && size.keys <= c.extra && c.unexplained(size) {
		c.extra -= size.keys
		cursor, locked = c.read(size.slot, cursor, 2*size.keys) // it may have grown
	}
	times := 1.0
	if cursor != 0 {
		times = max(float64(size.keys)/float64(max(c.keys, 1)), 1)
	}
	for p, sum := range c.inSlot.sums {
		c.all.add([]byte(p.name), p.database, *sum, times)
	}
	c.all.other.add(c.inSlot.other, times)
	c.result.Sampled += int64(c.keys)
	return locked
}

// unexplained reports whether the keys that were read are unlike the rest of their slot.
func (c *censusTaker) unexplained(size slotSize) bool {
	expected := float64(c.bytes) * float64(size.keys) / float64(c.keys)
	notable := max(leastUnexplained, size.bytes/unexplainedShare)
	// A big key that was read may make up, by chance, for one that was not.
	return c.largest > notable || math.Abs(float64(size.bytes)-expected) > float64(notable)
}

// read goes on from a cursor until upTo keys of the slot have been read. It returns the next cursor, which is 0 at the end.
func (c *censusTaker) read(slot int, cursor uint64, upTo int) (next uint64, locked bool) {
	for more := true; more; more = cursor != 0 && c.keys < upTo {
		if c.db.lockForClient(lockOf(slot)) != "" {
			return cursor, false
		}
		mem := c.db.memory.Load()
		c.refs, cursor = c.db.slot(slot).Scan(mem, cursor, min(upTo-c.keys, keysPerLock), false, c.refs[:0])
		for i := range c.refs {
			c.countKey(slot, entryAt(mem, c.refs, i))
		}
		c.db.unlock(lockOf(slot))
	}
	return cursor, true
}

func (c *censusTaker) countKey(slot int, e table.Entry) {
	size, deadline := int64(c.db.stripe(slot).sizeOf(e)), e.Times().Deadline
	one := estimate{keys: 1, bytes: float64(size)}
	if deadline == 0 {
		one.noTTLKeys, one.noTTLBytes = one.keys, one.bytes
	}
	c.inSlot.add(prefixOf(e.Key(), c.depth), databaseOf(slot), one, 1)
	c.keys, c.largest = c.keys+1, max(c.largest, size)
	c.bytes += size - int64(arena.Footprint(len(e))+indexShare-len(e))

	biggest := c.result.Biggest
	if len(biggest) == reportedKeys && size <= biggest[reportedKeys-1].Bytes {
		return
	}
	key := BigKey{
		Name: string(e.Key()[:min(len(e.Key()), maxReportedName)]), Database: databaseOf(slot),
		Type: TypeID(e.Kind() &^ onHeap).String(), Bytes: size, Deadline: deadline,
	}
	at, _ := slices.BinarySearchFunc(biggest, size, func(k BigKey, size int64) int { return cmp.Compare(size, k.Bytes) })
	biggest = slices.Insert(biggest, at, key)
	c.result.Biggest = biggest[:min(len(biggest), reportedKeys)]
}
