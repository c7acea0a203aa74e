package migration

import (
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// reservation is the sole right to write to some slots that the shard does not serve. A batch that
// arrives holds one, as do a sweep and ADDSLOTS, so that none of them undoes the work of another.
type reservation struct {
	slots   slots.Set
	handoff string // set for a batch
	abort   func() // set for a batch
	done    chan struct{}
}

// reservations is those that are held. No two share a slot.
type reservations []*reservation

// conflict returns a reservation that shares a slot with set, or nil.
func (rs reservations) conflict(set slots.Set) *reservation {
	for _, held := range rs {
		if slotset.Overlap(set, held.slots) {
			return held
		}
	}
	return nil
}

// of returns the reservation of a handoff's batch, or nil.
func (rs reservations) of(handoff string) *reservation {
	for _, held := range rs {
		if held.abort != nil && held.handoff == handoff {
			return held
		}
	}
	return nil
}

// tryReserve makes a reservation, or returns one that is in its way.
func (m *Mover) tryReserve(want *reservation) (inTheWay *reservation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held := m.mu.reserved.conflict(want.slots); held != nil {
		return held
	}
	if held := m.mu.reserved.of(want.handoff); held != nil && want.abort != nil {
		return held
	}
	want.done = make(chan struct{})
	m.mu.reserved = append(m.mu.reserved, want)
	return nil
}

// seize reserves slots, and ends any batch that is arriving in them.
func (r *masterRole) seize(set slots.Set) (*reservation, error) {
	want := &reservation{slots: set}
	for {
		held := r.tryReserve(want)
		if held == nil {
			return want, nil
		}
		if err := r.evict(held); err != nil {
			return nil, err
		}
	}
}

// evict returns once a reservation has ended.
func (r *masterRole) evict(held *reservation) error {
	if held.abort != nil {
		held.abort()
	}
	select {
	case <-held.done:
		return nil
	case <-r.ctx.Done():
		return ownership.ErrDeposed
	}
}

func (m *Mover) release(held *reservation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.Index(m.mu.reserved, held)
	must(i >= 0, "only a reservation that is held is released")
	m.mu.reserved = slices.Delete(m.mu.reserved, i, i+1)
	close(held.done)
}

// must panics if one of this package's own rules is broken. Going on could lose keys or bring old
// ones back. Nothing that a client or a peer sends may break such a rule.
func must(holds bool, rule string, args ...any) {
	if !holds {
		panic("migration: broken invariant: " + fmt.Sprintf(rule, args...))
	}
}
