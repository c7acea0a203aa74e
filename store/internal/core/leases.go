package core

import "github.com/shoal-cache/shoal/store/internal/lease/tokens"

// Courtesy says to which requests a waiting command gives way. The zero Courtesy is to none.
type Courtesy uint8

// The courtesies of a LEASE.GET.
const (
	ToHolders Courtesy = iota + 1 // the commands that use a token
	AsHolder                      // any request, but to a LEASE.GET only after a pause
	ToAll
)

// Leases returns the fill leases. The keyspace voids that of a key which is written, deleted
// or flushed, when the unit ends and before its locks are released.
func (db *DB) Leases() *tokens.Table { return &db.leases }

// Leases returns the keyspace's fill leases.
func (tx *Tx) Leases() *tokens.Table { return &tx.db.leases }

// SlotOf returns the slot by which the fill leases know a key of the selected database. It may be virtual.
func (tx *Tx) SlotOf(key []byte) int { return slotIn(tx.frame.database, key) }

// voidCleared voids the leases in a slot that has lost its keys, or with ManySlots in all.
func (db *DB) voidCleared(cleared int) {
	db.leases.VoidSlots(func(slot int) bool { return cleared == ManySlots || realSlot(slot) == cleared })
}
