package store

import "github.com/shoal-cache/shoal/store/internal/core"

// Courtesy says to which later requests of its client a Block gives way. The zero Courtesy is to none.
type Courtesy = core.Courtesy

const (
	// ToHolders gives way to the commands that use a lease's token.
	ToHolders = core.ToHolders
	// AsHolder is for a client that holds the lease for which it waits. It gives way to any
	// request, but to a LEASE.GET only after a pause.
	AsHolder = core.AsHolder
	// ToAll gives way to any request.
	ToAll = core.ToAll
)

// OnLeaseEnd has ended called whenever a key's fill lease ends, which is when a LEASE.GET that
// has blocked should run again. ended must not block or use the Store. Call OnLeaseEnd before
// anything else uses the Store.
func (s *Store) OnLeaseEnd(ended func(slot, database int, key []byte)) {
	s.db.Leases().Ended = func(slot int, key []byte) {
		slot, database := core.Split(slot)
		ended(slot, database, key)
	}
}

// VoidLeases ends the fill leases in the slots that match. It is for slots whose writes go
// elsewhere from now on. The Store itself voids a lease when its key is written, deleted or
// flushed, and when its Session is closed.
func (s *Store) VoidLeases(match func(slot int) bool) {
	s.db.Leases().VoidSlots(func(slot int) bool {
		slot, _ = core.Split(slot)
		return match(slot)
	})
}
