package core

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// Item is a key that a command has opened, whether it exists or not. It is valid
// until the command returns. Two Items of one key see each other's changes.
type Item struct {
	Key []byte

	tx      *Tx
	slot    int
	hash    uint64
	entry   table.Entry // nil if the key is missing
	place   table.Place
	version uint64 // the Tx's, when entry and place were found
	dirty   bool
	hidden  bool // it has expired, and this node may not delete it

	named bool // Announce has set class and event
	class EventClass
	event string
}

// Find opens a key of any type. A key past its deadline is missing.
func (tx *Tx) Find(key []byte) *Item { return tx.findInSlot(tx.slotToOpen(key), key) }

// slotToOpen returns a key's slot. It hashes the key only if the command's keys may lie in several.
func (tx *Tx) slotToOpen(key []byte) int {
	if slot := tx.frame.slot; slot >= 0 {
		return slot
	}
	return slotIn(tx.frame.database, key)
}

func (tx *Tx) findInSlot(slot int, key []byte) *Item {
	it := tx.open(slot, key)
	if it.entry.Timed() && !tx.replaying && !tx.importing {
		it.expire(math.MaxInt)
	}
	flags := tx.frame.flags
	if it.entry != nil && flags&NoTouch == 0 {
		it.touch()
	}
	if flags&ReadOnly != 0 {
		it.countRead()
	}
	return it
}

// FindIn is Find in any database. It is for a command with NamesDatabase, outside a cluster.
func (tx *Tx) FindIn(database int, key []byte) *Item {
	own := tx.frame.slot
	tx.frame.slot = slotIn(database, key)
	it := tx.Find(key)
	tx.frame.slot = own
	return it
}

// Open opens a key that is missing or of the given type, or else answers WRONGTYPE.
func (tx *Tx) Open(key []byte, id TypeID) (*Item, error) {
	it := tx.Find(key)
	if it.entry != nil && TypeID(it.entry.Kind()&^onHeap) != id {
		return nil, protocol.ErrWrongType
	}
	return it, nil
}

// open finds a key as it lies, expired or not.
func (tx *Tx) open(slot int, key []byte) *Item {
	it := tx.newItem(slot, key, table.Hash(key))
	it.locate()
	return it
}

// newItem returns an Item that has yet to be located.
func (tx *Tx) newItem(slot int, key []byte, hash uint64) *Item {
	if tx.held&lockOf(slot) == 0 {
		panic("core: a command opened a key that it did not declare")
	}
	if tx.opened == len(tx.items) {
		tx.items = append(tx.items, new(Item))
	}
	it := tx.items[tx.opened]
	tx.opened++
	it.Key, it.tx, it.slot, it.hash, it.dirty, it.hidden = key, tx, slot, hash, false, false
	it.named = false
	tx.seen = max(tx.seen, tx.db.slot(slot).appliedSeq)
	return it
}

func (it *Item) locate() {
	if it.version = it.tx.version; !it.hidden {
		it.entry, it.place = it.tx.db.slot(it.slot).Find(it.tx.memory, it.hash, it.Key)
	}
}

func (it *Item) current() table.Entry {
	if it.version != it.tx.version {
		it.locate()
	}
	return it.entry
}

func (it *Item) touch() { it.touchAs(it.tx.frame.flags) }

// touchAs counts a use by a command with these flags.
func (it *Item) touchAs(flags Flags) {
	tx := it.tx
	u := usage.Usage(it.entry.Usage())
	switch {
	case tx.NoTouch && flags&alwaysTouch == 0:
		return
	case flags&ReadOnly != 0 && tx.db.limit.Load().policy.IgnoresReads():
		u = u.Count(tx.clock(), tx.random())
	default:
		clock, random := tx.clock(), tx.random()
		if !u.Spared(clock) && it.evictable() {
			tx.db.eviction.skipping.calibration.Hit(u, clock, random)
		}
		u = u.Touch(clock, random)
	}
	it.entry.SetUsage(uint64(u))
}

// evictable reports whether the policy could choose a key that exists.
func (it *Item) evictable() bool {
	db := it.tx.db
	l := db.limit.Load()
	if l.maxMemory == 0 || db.eviction.exempt.Load()[databaseOf(it.slot)] {
		return false
	}
	return it.entry.Timed() || !l.policy.Volatile()
}

// CountRead counts the lookup as a hit or a miss, as Find does for a ReadOnly command.
func (it *Item) CountRead() {
	if it.tx.frame.flags&ReadOnly == 0 && !it.tx.replaying {
		it.countRead()
	}
}

func (it *Item) countRead() {
	if st := it.tx.db.stripe(it.slot); it.entry != nil {
		st.hits.Add(1)
	} else {
		st.misses.Add(1)
		if it.tx.frame.flags&NoMissEvent == 0 {
			it.Notify(MissEvent, "keymiss")
		}
	}
	if it.sampled() {
		it.forecastRead()
	}
	if it.tx.OnRead != nil && it.tx.frame.flags&(ReadOnly|AnyKeys) == ReadOnly|AnyKeys {
		it.tx.noteRead(it.slot, it.Key) // the command may not have named it
	}
}

// Exists reports whether the key has a value.
func (it *Item) Exists() bool { return it.current() != nil }

// Type returns the type of a key that exists.
func (it *Item) Type() TypeID { return TypeID(it.current().Kind() &^ onHeap) }

// Bytes returns a packed value, or nil if the key is missing or holds an Object.
// The bytes may be edited in place. They are valid until this key is next changed
// in any other way, and never after the command.
func (it *Item) Bytes() []byte {
	if e := it.current(); e != nil && e.Kind()&onHeap == 0 {
		return e.Value()
	}
	return nil
}

// Object returns a value on the heap, or nil if the key is missing or packed.
func (it *Item) Object() Object {
	if e := it.current(); e != nil && e.Kind()&onHeap != 0 {
		return it.tx.db.stripe(it.slot).objects.of(e).object
	}
	return nil
}

func (it *Item) times() table.Times {
	if e := it.current(); e.Timed() {
		return e.Times()
	}
	return table.Times{}
}

// Deadline returns the Unix millisecond after which the key is gone, or 0.
func (it *Item) Deadline() int64 { return it.times().Deadline }

// Soonest returns what SetSoonest was last given.
func (it *Item) Soonest() int64 { return it.times().Soonest }

// Encoding answers OBJECT ENCODING for a key that exists.
func (it *Item) Encoding() string { return it.tx.db.catalog.types[it.Type()].Encoding(it) }

// Size returns the memory that a key which exists takes, with its share of the index.
func (it *Item) Size() int { return it.tx.db.stripe(it.slot).sizeOf(it.current()) }

// indexShare is about what the index takes for each key.
const indexShare = 12

func (st *stripe) sizeOf(e table.Entry) int {
	size := arena.Footprint(len(e)) + indexShare
	if e.Kind()&onHeap != 0 {
		size += st.objects.of(e).size
	}
	return size
}

// Usage returns the logarithmic count of a key's uses, and the seconds since the last.
func (it *Item) Usage() (frequency int, idle int64) {
	u := usage.Usage(it.current().Usage())
	return u.Frequency(it.tx.clock()), u.Idle(it.tx.clock())
}

// SetUsage replaces what Usage returns.
func (it *Item) SetUsage(frequency int, idle int64) {
	it.current().SetUsage(uint64(usage.Restore(it.tx.clock(), frequency, idle)))
}
