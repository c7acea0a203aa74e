package store

import (
	"time"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// MaxDatabases is how many databases a Store has. Database 0 is spread over the slots by the names of
// its keys. Each other lies whole in one slot, apart from the keys that database 0 has there.
const MaxDatabases = core.MaxDatabases

// DatabaseSlot returns the slot that holds a database other than 0.
func DatabaseSlot(database int) int { return core.DatabaseSlot(database) }

// SlotOf returns the slot of a key in any database.
func SlotOf(database int, key []byte) int {
	if database != 0 {
		return DatabaseSlot(database)
	}
	return slots.Of(key)
}

// DatabaseIn undoes DatabaseSlot. It returns 0 for a slot that holds only a part of database 0.
func DatabaseIn(slot int) int { return core.DatabaseIn(slot) }

// DatabaseStats describe a database.
type DatabaseStats = core.DatabaseStats

// Databases describes those that have keys, in order. Like Stats, it takes no lock.
func (s *Store) Databases() []DatabaseStats { return s.db.Databases(time.Now().UnixMilli()) }

// Exempt names the databases from which nothing is evicted, in place of those named before. Like Configure, it takes no lock.
func (s *Store) Exempt(databases []int) { s.db.Exempt(databases) }

// Select has Exec, Include and Prefetch use a database below MaxDatabases. In any but 0, they ignore the
// slots that they are given. Between Begin and End, only a database that was included may be used. A
// script's Host may call it outside a cluster: the choice then ends with the script.
func (s *Session) Select(database int) { s.tx().Select(database) }

// Database returns the database that is selected.
func (s *Session) Database() int { return s.tx().Database() }

// InScript reports whether the Session is running a script.
func (s *Session) InScript() bool { return s.tx().InScript() }

// UsesDatabase reports whether a Session can run the command, and it matters which database is selected then.
func (c *Command) UsesDatabase() bool { return c.row != nil && c.row.UsesDatabase() }
