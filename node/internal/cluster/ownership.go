package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// This file is the slot list that a shard keeps in its log, and the one way to change it.

const ownershipVersion = 1

var errNotMaster = errors.New("only a master can change its slots and epoch")

// ownership is the state that a shard keeps in its log beside the data. Pictures share its
// slices, maps and Handoff, so an edit replaces them and never writes to them.
//
// An older build drops the fields that it does not know, so losing a new field must be safe.
type ownership struct {
	Version int `json:"version"`
	// Epoch is what Redis calls the config epoch. It is 0 until the shard is given one.
	Epoch  uint64        `json:"epoch"`
	Claims []slots.Claim `json:"claims,omitempty"`
	// Unassigned are the slots that DELSLOTS gave up, and whose keys stay. Keys in any
	// other slot that the shard neither claims nor has frozen are leftovers.
	Unassigned []slots.Range `json:"unassigned,omitempty"`

	// Handoff is set while slots are frozen. Heir is the shard that last got slots from this one.
	Handoff *Handoff `json:"handoff,omitempty"`
	Heir    string   `json:"heir,omitempty"`
	// Accepted gives, for each shard, the last handoff that was accepted from it.
	Accepted map[string]string `json:"accepted,omitempty"`
	Imports  []Import          `json:"imports,omitempty"`

	// Follows is the shard's last record in gossip before this list. Any later record
	// has this list's claims, or newer ones.
	Follows recordVersion `json:"follows,omitzero"`
}

func parseOwnership(meta []byte) (o ownership, err error) {
	if len(meta) == 0 {
		return o, nil
	}
	switch err := json.Unmarshal(meta, &o); {
	case err != nil:
		return ownership{}, fmt.Errorf("the shard's slot list is unreadable: %w", err)
	case o.Version != ownershipVersion:
		return ownership{}, fmt.Errorf("the shard's slot list has version %d; this build reads version %d", o.Version, ownershipVersion)
	case !o.valid():
		return ownership{}, errors.New("the shard's slot list names a slot that does not exist")
	}
	return o, nil
}

func (o ownership) valid() bool {
	ranges := slices.Clone(o.Unassigned)
	for _, c := range o.Claims {
		ranges = append(ranges, c.Range)
	}
	for _, order := range o.Imports {
		ranges = slices.Concat(ranges, order.Slots, order.Arrived)
	}
	if o.Handoff != nil {
		ranges = append(ranges, o.Handoff.Slots...)
	}
	return !slices.ContainsFunc(ranges, func(r slots.Range) bool { return !r.Valid() })
}

func (o ownership) encode() []byte {
	o.Version = ownershipVersion
	meta, _ := json.Marshal(o) // plain numbers cannot fail
	return meta
}

func (o ownership) highestEpoch() uint64 {
	epoch := o.Epoch
	for _, c := range o.Claims {
		epoch = max(epoch, c.Epoch)
	}
	return epoch
}

// epochs returns the epoch of each slot. Epoch 0 means not owned.
func (o ownership) epochs() []uint64 {
	epochs := make([]uint64, slots.Count)
	for _, c := range o.Claims {
		for slot := c.First; slot <= c.Last; slot++ {
			epochs[slot] = c.Epoch
		}
	}
	return epochs
}

// reclaim gives each slot the epoch that change returns for it.
func (o *ownership) reclaim(change func(slot int, epoch uint64) uint64) {
	epochs := o.epochs()
	o.Claims = nil
	for slot, epoch := range epochs {
		epoch = change(slot, epoch)
		switch n := len(o.Claims); {
		case epoch == 0:
		case n > 0 && o.Claims[n-1].Last == slot-1 && o.Claims[n-1].Epoch == epoch:
			o.Claims[n-1].Last = slot
		default:
			o.Claims = append(o.Claims, slots.Claim{Range: slots.Range{First: slot, Last: slot}, Epoch: epoch})
		}
	}
}

// disclaim gives up the claims to some slots.
func (o *ownership) disclaim(set slots.Set) {
	o.reclaim(func(slot int, epoch uint64) uint64 {
		if set.Has(slot) {
			return 0
		}
		return epoch
	})
}

// edited returns the slot list that an edit makes of the Picture's.
func (p *Picture) edited(edit func(*Picture, *ownership) error) (ownership, error) {
	o := p.owned
	p.letGo(&o)
	before := o
	if err := edit(p, &o); err != nil {
		return ownership{}, err
	}
	o.markArrived()
	o.mustFollow(before)
	return o, nil
}

// editOwnership commits a change to the shard's slots, and announces it.
func (c *Cluster) editOwnership(ctx context.Context, edit func(*Picture, *ownership) error) error {
	c.beginChange()
	defer c.endChange()
	if c.editing.Err() != nil {
		return ErrDeposed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.editing, cancel)()
	if err := c.AwaitMaster(ctx); err != nil {
		return err
	}
	c.announce() // so that the record which the new list follows has the old list's claims
	p := c.Picture()
	if !p.IsMaster() {
		return errNotMaster
	}
	o, err := p.edited(edit)
	if err != nil {
		return err
	}
	o.Follows = recordVersion{p.Status.Generation, p.Status.Term, p.Topology.Shard(p.Status.Shard).Revision}
	err = c.host.SetMeta(ctx, o.encode())
	if errors.Is(err, replication.ErrNotMaster) {
		return errNotMaster
	}
	c.announce()
	return err
}

// StopEdits gives up any change of slots that is under way, which may commit all the same, and
// refuses later ones. It is for a node that stops: on a failing disk, a change waits without end.
func (c *Cluster) StopEdits() { c.stopEditing() }

// editIn is editOwnership for a change that must happen within a reign.
func (c *Cluster) editIn(reign Reign, edit func(*Picture, *ownership) error) error {
	// Only StopEdits cancels it: an error must mean that the reign is over, not that the entry is still on its way.
	return c.editOwnership(context.Background(), func(p *Picture, o *ownership) error {
		if p.Reign() != reign {
			return ErrDeposed
		}
		return edit(p, o)
	})
}

// AwaitMaster waits out an election, and returns an error unless this node is then the master.
func (c *Cluster) AwaitMaster(ctx context.Context) error {
	c.await(ctx, c.HoldLimit(), func(p *Picture) bool { return p.Status.Master != "" })
	if !c.Picture().IsMaster() {
		return errNotMaster
	}
	return nil
}
