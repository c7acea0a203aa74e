package migration

import (
	"context"

	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file drops leftovers: the keys of a batch that never arrived whole, and of a slot that
// another shard has won. Their owner may have taken writes since, so they must never be served.

// keepSwept drops what earlier leader epochs have left, and then the keys of each slot that the shard loses.
func (r *masterRole) keepSwept() {
	unswept := slotset.All()
	for r.ctx.Err() == nil {
		s := r.cluster.State()
		kept := s.Kept()
		unswept.Subtract(&kept)
		if unswept.Len() > 0 {
			r.sweep(unswept.Ranges())
		}
		unswept = kept
		if !slotset.IsEmpty(s.Lost()) {
			if r.editor.LetGo(r.leaderEpoch) != nil {
				sleep(r.ctx, retryPause)
			}
			continue
		}
		select {
		case <-s.Changed():
		case <-r.ctx.Done():
		}
	}
}

// sweep drops the leftovers in some slots. It passes over a reserved slot, whose holder sees to it.
func (r *masterRole) sweep(ranges []slots.Range) {
	for slot := range each(ranges) {
		if r.store.CountSlot(slot) == 0 {
			continue
		}
		held := &reservation{slots: slotset.Of(only(slot))}
		if r.tryReserve(held) != nil {
			continue
		}
		_, err := r.drop(slot, func(s *state.State) bool {
			kept := s.Kept()
			return !kept.Has(slot)
		})
		r.release(held)
		if err != nil {
			return // the next master sweeps
		}
	}
}

// AddSlots makes the shard the owner of slots that have none, and takes back frozen ones whose
// target has left the cluster. They start empty, but for the keys that DELSLOTS left in place.
func (m *Mover) AddSlots(ctx context.Context, add *slots.Set) error {
	if err := m.editor.AwaitMaster(ctx); err != nil {
		return err
	}
	return m.asMaster(func(r *masterRole) error { return r.addSlots(add) })
}

// AddMissingSlots is AddSlots for all slots that the shard does not serve.
func (m *Mover) AddMissingSlots(ctx context.Context) error {
	missing := slotset.Without(slotset.All(), m.cluster.State().View.Slots)
	if slotset.IsEmpty(missing) {
		return nil
	}
	return m.AddSlots(ctx, &missing)
}

func (r *masterRole) addSlots(add *slots.Set) error {
	if _, err := ownership.CheckAdd(r.cluster.State(), add); err != nil {
		return err // before it disturbs any move
	}
	unlock, err := r.lockSending() // so that no verdict on frozen slots is acted on meanwhile
	if err != nil {
		return err
	}
	defer unlock()
	held, err := r.seize(*add)
	if err != nil {
		return err
	}
	defer r.release(held)
	stale, err := ownership.CheckAdd(r.cluster.State(), add)
	if err != nil {
		return err
	}
	if err := r.empty(stale.Ranges(), func(s *state.State, slot int) bool { return !s.View.Slots.Has(slot) }); err != nil {
		return err
	}
	return r.editor.AddSlots(r.leaderEpoch, add)
}
