package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// This file assigns slots and epochs by hand.

// AddSlots makes this node's shard the owner of slots that have none, and takes back those
// of a stranded handoff. The caller must have dropped the keys that CheckAdd names.
func (c *Cluster) AddSlots(reign Reign, add *slots.Set) error {
	return c.editIn(reign, func(p *Picture, o *ownership) error { return p.addSlots(o, add) })
}

// CheckAdd returns the error with which AddSlots would fail, or else the slots whose keys must go first.
func (p *Picture) CheckAdd(add *slots.Set) (stale slots.Set, err error) {
	if _, err := p.edited(func(p *Picture, o *ownership) error { return p.addSlots(o, add) }); err != nil {
		return stale, err
	}
	return without(*add, SetOf(p.owned.Unassigned)), nil
}

func (p *Picture) addSlots(o *ownership, add *slots.Set) (err error) {
	stranded, next := p.strandedSlots(), p.CurrentEpoch()+1
	if !isEmpty(both(stranded, *add)) {
		next++ // beats the claim that the target has made, should it return after all
	}
	frozen := o.frozen()
	o.reclaim(func(slot int, epoch uint64) uint64 {
		if !add.Has(slot) {
			return epoch
		}
		owner := p.Topology.Owner(slot)
		free := epoch == 0 && owner == "" && !frozen.Has(slot)
		takenBack := stranded.Has(slot) && owner == p.Status.Shard
		if err == nil && !free && !takenBack {
			err = fmt.Errorf("Slot %d is already busy", slot) //nolint:staticcheck // Redis's text
		}
		return max(epoch, next)
	})
	o.unfreeze(*add)
	o.dropUnassigned(*add)
	return err
}

// DelSlots leaves slots of this node's shard without an owner. The keys of those that it served stay.
func (c *Cluster) DelSlots(ctx context.Context, del *slots.Set) error {
	return c.editOwnership(ctx, func(p *Picture, o *ownership) error { return p.delSlots(o, del) })
}

func (p *Picture) delSlots(o *ownership, del *slots.Set) error {
	claimed, frozen := ClaimedBy(o.Claims), o.frozen()
	if foreign := without(*del, claimed); !isEmpty(foreign) {
		slot := foreign.Ranges()[0].First
		if p.Topology.Owner(slot) == "" {
			return fmt.Errorf("Slot %d is already unassigned", slot) //nolint:staticcheck // Redis's text
		}
		return fmt.Errorf("slot %d belongs to another shard; only its master can give it up", slot)
	}
	if !isEmpty(both(*del, frozen)) && !p.Stranded() {
		return p.HandoffError()
	}
	served := without(*del, frozen)
	unassigned := SetOf(slices.Concat(o.Unassigned, served.Ranges()))
	o.Unassigned = unassigned.Ranges()
	o.disclaim(*del)
	o.unfreeze(*del)
	return nil
}

// FlushSlots gives up all slots of an empty shard.
func (c *Cluster) FlushSlots(ctx context.Context) error {
	return c.editOwnership(ctx, func(p *Picture, o *ownership) error {
		if !c.opts.Keyspace.Empty() {
			return errors.New("DB must be empty to perform CLUSTER FLUSHSLOTS.") //nolint:staticcheck // Redis's text
		}
		if o.Handoff != nil {
			return p.HandoffError()
		}
		o.Claims = nil
		return nil
	})
}

// SetEpoch gives a node that is alone its first epoch.
func (c *Cluster) SetEpoch(ctx context.Context, epoch uint64) error {
	return c.editOwnership(ctx, func(p *Picture, o *ownership) error {
		switch {
		case len(p.Topology.Nodes()) > 1:
			return errors.New("The user can assign a config epoch only when the node does not know any other node.") //nolint:staticcheck // Redis's text
		case o.Epoch != 0:
			return errors.New("Node config epoch is already non-zero") //nolint:staticcheck // Redis's text
		}
		o.raise(epoch)
		return nil
	})
}

// BumpEpoch makes the shard's epoch the highest, unless it is. It returns the epoch.
func (c *Cluster) BumpEpoch(ctx context.Context) (epoch uint64, bumped bool, err error) {
	err = c.editOwnership(ctx, func(p *Picture, o *ownership) error {
		if o.Handoff != nil {
			return p.HandoffError() // its claims would outbid those that the target is about to make
		}
		if bumped = o.Epoch == 0 || o.Epoch < p.CurrentEpoch(); bumped {
			o.raise(p.CurrentEpoch() + 1)
		}
		epoch = o.Epoch
		return nil
	})
	return epoch, bumped, err
}

func (o *ownership) raise(to uint64) {
	o.Epoch = to
	o.reclaim(func(_ int, epoch uint64) uint64 {
		if epoch == 0 {
			return 0
		}
		return max(epoch, to)
	})
}
