package core

import (
	"iter"
	"sync/atomic"

	"github.com/shoal-cache/shoal/slots"
)

// Database 0 is spread over the slots. Each other database has an index of its own, in a
// virtual slot: slots.Count plus its number. Inside this package and in records, that is a slot
// like any other. Outside, it is a part of one real slot, with which it is locked, owned and copied.

const (
	// MaxDatabases is how many databases there can be.
	MaxDatabases = 1024
	// allSlots counts the real slots and the virtual ones.
	allSlots = slots.Count + MaxDatabases

	// databaseStride is the distance between the slots of two databases that follow each other. Files
	// and peers depend on it. It is near the golden section of all slots, so the first few databases are
	// far apart, however many are taken. It leaves 1 when divided by stripeCount, so a virtual slot has
	// the lock of its real one. And it is odd, so no slot has two databases.
	databaseStride = 10113
	// strideInverse times databaseStride leaves 1 when divided by slots.Count.
	strideInverse = 6273
)

// DatabaseSlot returns the real slot that holds a database other than 0.
func DatabaseSlot(database int) int { return int(uint(database) * databaseStride % slots.Count) }

// DatabaseIn returns the database that a real slot holds besides its part of database 0, or else 0.
func DatabaseIn(slot int) int {
	if database := int(uint(slot) * strideInverse % slots.Count); database < MaxDatabases {
		return database
	}
	return 0
}

func virtualSlot(database int) int { return slots.Count + database }

func isVirtual(slot int) bool { return slot >= slots.Count }

// Split returns the real slot and the database for which any slot stands.
func Split(slot int) (inSlot, database int) { return realSlot(slot), databaseOf(slot) }

func databaseOf(slot int) int { return max(slot-slots.Count, 0) }

func realSlot(slot int) int {
	if isVirtual(slot) {
		return DatabaseSlot(databaseOf(slot))
	}
	return slot
}

// withVirtual yields a real slot, and then the virtual one that goes with it, if any.
func withVirtual(slot int) iter.Seq[int] {
	return func(yield func(int) bool) {
		if database := DatabaseIn(slot); yield(slot) && database != 0 {
			yield(virtualSlot(database))
		}
	}
}

// slotIn returns the slot of a key in a database.
func slotIn(database int, key []byte) int {
	if database != 0 {
		return virtualSlot(database)
	}
	return slots.Of(key)
}

// requireToLoad is Require for a key that comes to a slot from outside.
func (tx *Tx) requireToLoad(slot int) error {
	if isVirtual(slot) {
		return tx.Require(Databases)
	}
	return nil
}

// belongs reports whether a key may lie in a slot.
func belongs(key []byte, slot int) bool { return slotIn(databaseOf(slot), key) == slot }

// Select has the commands that follow use a database. Within a script that holds until the script
// ends. A unit must have the database's lock, as a script has outside a cluster.
func (tx *Tx) Select(database int) { tx.frame.database = database }

// Database returns the database that is selected.
func (tx *Tx) Database() int { return tx.frame.database }

// InScript reports whether a script is running.
func (tx *Tx) InScript() bool { return tx.depth > 0 }

// UsesDatabase reports whether what the command does depends on the database that is selected.
func (c *Command) UsesDatabase() bool {
	keyed := c.Keys != KeyRange{} || c.FindKeys != nil
	return keyed || c.Flags&(ReadOnly|Write) != 0 && c.Flags&AllDatabases == 0
}

// slotInDatabase returns the slot of a command, while a database other than 0 is selected.
func (tx *Tx) slotInDatabase(cmd *Command) int {
	if cmd.UsesDatabase() {
		return virtualSlot(tx.frame.database)
	}
	return NoSlot
}

// counts describe the keys of database 0 in a stripe, or those of another database. They change
// under the lock of those keys, and are atomic only so that they can be read without it.
type counts struct {
	keys        atomic.Int64
	expires     atomic.Int64
	deadlineSum atomic.Int64 // wraps around
}

func (c *counts) zero() {
	c.keys.Store(0)
	c.expires.Store(0)
	c.deadlineSum.Store(0)
}

// numbered holds the counts of the databases other than 0.
type numbered struct {
	highest atomic.Int32 // none above it has ever had a key
	counts  [MaxDatabases]counts
}

func (db *DB) countsOf(slot int) *counts {
	if isVirtual(slot) {
		return &db.numbered.counts[databaseOf(slot)]
	}
	return &db.stripe(slot).counts
}

// countNewKey accounts for a key that was added to a slot.
func (db *DB) countNewKey(slot int) {
	if db.countsOf(slot).keys.Add(1) > 1 {
		return
	}
	for highest, database := &db.numbered.highest, int32(databaseOf(slot)); ; {
		if old := highest.Load(); old >= database || highest.CompareAndSwap(old, database) {
			return
		}
	}
}

// countsIn yields the counts of all that a stripe holds, each with its database.
func (db *DB) countsIn(stripe int) iter.Seq2[int, *counts] {
	return func(yield func(int, *counts) bool) {
		if !yield(0, &db.stripes[stripe].counts) {
			return
		}
		for database := stripe; database <= int(db.numbered.highest.Load()); database += stripeCount {
			if database != 0 && !yield(database, &db.numbered.counts[database]) {
				return
			}
		}
	}
}

// lenOf returns the number of keys in a database.
func (db *DB) lenOf(database int) (keys int) {
	if database != 0 {
		return int(db.numbered.counts[database].keys.Load())
	}
	for i := range db.stripes {
		keys += int(db.stripes[i].keys.Load())
	}
	return keys
}

// lenOfNumbered returns the number of keys outside database 0.
func (db *DB) lenOfNumbered() (keys int) {
	for database := range int(db.numbered.highest.Load()) {
		keys += db.lenOf(database + 1)
	}
	return keys
}
