package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file assigns slots and epochs that no other shard has to agree to.

// AddSlots makes this node's shard the owner of slots that have none, and takes back those
// of a stranded handoff. The caller must have dropped the keys that CheckAdd names.
func (e *Editor) AddSlots(during state.LeaderEpoch, add *slots.Set) error {
	var takenBack int
	var before *state.State
	err := e.commitIn(during, func(s *state.State, l *slotlist.List) error {
		frozen := l.Frozen()
		stillFrozen := slotset.Without(frozen, *add)
		before, takenBack = s, frozen.Len()-stillFrozen.Len()
		return addSlots(s, l, add)
	})
	if err == nil && takenBack > 0 && e.OnLoss != nil {
		detail := fmt.Sprintf("was told to take back %d of its slots from a move whose target is gone; their keys are lost", takenBack)
		e.OnLoss("taken-back/"+before.Status.Shard, before.CurrentEpoch(), detail)
	}
	return err
}

// AddFirstSlots gives a blank shard its share of a new cluster. It fails with check's error, if there is one.
func (e *Editor) AddFirstSlots(share slots.Range, epoch uint64, check func(*state.State) error) error {
	add := slotset.Of([]slots.Range{share})
	return e.commit(e.node.Ctx, func(s *state.State, l *slotlist.List) error {
		if err := check(s); err != nil {
			return err
		}
		l.Epoch = epoch
		return addSlots(s, l, &add)
	})
}

// BeginGrowing makes a blank shard one that is to take its share of the slots. It fails with check's error, if there is one.
func (e *Editor) BeginGrowing(check func(*state.State) error) error {
	return e.commit(e.node.Ctx, func(s *state.State, l *slotlist.List) error {
		l.Growing = true
		return check(s)
	})
}

// EndGrowing makes the shard one like any other.
func (e *Editor) EndGrowing() error {
	return e.commit(e.node.Ctx, func(_ *state.State, l *slotlist.List) error {
		l.Growing = false
		return nil
	})
}

// CheckAdd returns the error with which AddSlots would fail, or else the slots whose keys must go first.
func CheckAdd(s *state.State, add *slots.Set) (stale slots.Set, err error) {
	if _, err := edited(s, func(s *state.State, l *slotlist.List) error { return addSlots(s, l, add) }); err != nil {
		return stale, err
	}
	return slotset.Without(*add, slotset.Of(s.Owned.Unassigned)), nil
}

func addSlots(s *state.State, l *slotlist.List, add *slots.Set) (err error) {
	var stranded slots.Set
	if s.Stranded() {
		stranded = s.Owned.Frozen()
	}
	next := max(s.CurrentEpoch(), s.Topology.PastEpoch()) + 1
	if slotset.Overlap(stranded, *add) {
		next++ // beats the claim that the target has made, should it return after all
	}
	frozen := l.Frozen()
	l.Reclaim(func(slot int, epoch uint64) uint64 {
		if !add.Has(slot) {
			return epoch
		}
		owner := s.Topology.Owner(slot)
		free := epoch == 0 && owner == "" && !frozen.Has(slot)
		takenBack := stranded.Has(slot) && owner == s.Status.Shard
		if err == nil && !free && !takenBack {
			err = fmt.Errorf("Slot %d is already busy", slot) //nolint:staticcheck // Redis's text
		}
		return max(epoch, next)
	})
	l.Unfreeze(*add)
	l.DropUnassigned(*add)
	return err
}

// DelSlots leaves slots of this node's shard without an owner. The keys of those that it served stay.
func (e *Editor) DelSlots(ctx context.Context, del *slots.Set) error {
	return e.commit(ctx, func(s *state.State, l *slotlist.List) error { return delSlots(s, l, del) })
}

func delSlots(s *state.State, l *slotlist.List, del *slots.Set) error {
	claimed, frozen := slotset.ClaimedBy(l.Claims), l.Frozen()
	if foreign := slotset.Without(*del, claimed); !slotset.IsEmpty(foreign) {
		slot := foreign.Ranges()[0].First
		if s.Topology.Owner(slot) == "" {
			return fmt.Errorf("Slot %d is already unassigned", slot) //nolint:staticcheck // Redis's text
		}
		return fmt.Errorf("slot %d belongs to another shard; only its master can give it up", slot)
	}
	if slotset.Overlap(*del, frozen) && !s.Stranded() {
		return s.HandoffError()
	}
	served := slotset.Without(*del, frozen)
	unassigned := slotset.Of(slices.Concat(l.Unassigned, served.Ranges()))
	l.Unassigned = unassigned.Ranges()
	l.Disclaim(*del)
	l.Unfreeze(*del)
	return nil
}

// FlushSlots gives up all slots of an empty shard.
func (e *Editor) FlushSlots(ctx context.Context) error {
	return e.commit(ctx, func(s *state.State, l *slotlist.List) error {
		if !e.node.Keyspace.Empty() {
			return errors.New("DB must be empty to perform CLUSTER FLUSHSLOTS.") //nolint:staticcheck // Redis's text
		}
		if l.Handoff != nil {
			return s.HandoffError()
		}
		l.Claims = nil
		return nil
	})
}

// SetEpoch gives a node that is alone its first epoch.
func (e *Editor) SetEpoch(ctx context.Context, epoch uint64) error {
	return e.commit(ctx, func(s *state.State, l *slotlist.List) error {
		switch {
		case len(s.Topology.Nodes()) > 1:
			return errors.New("The user can assign a config epoch only when the node does not know any other node.") //nolint:staticcheck // Redis's text
		case l.Epoch != 0:
			return errors.New("Node config epoch is already non-zero") //nolint:staticcheck // Redis's text
		}
		l.Raise(epoch)
		return nil
	})
}

// BumpEpoch makes the shard's epoch the highest, unless it is. It returns the epoch.
func (e *Editor) BumpEpoch(ctx context.Context) (epoch uint64, bumped bool, err error) {
	err = e.commit(ctx, func(s *state.State, l *slotlist.List) error {
		if l.Handoff != nil {
			return s.HandoffError() // its claims would outbid those that the target is about to make
		}
		bumped = l.Epoch == 0 || l.Epoch < s.CurrentEpoch()
		if bumped {
			l.Raise(s.CurrentEpoch() + 1)
		}
		epoch = l.Epoch
		return nil
	})
	return epoch, bumped, err
}
