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

const ownershipVersion = 1

var (
	errNotMaster = errors.New("only a master can change its slots and epoch")
	errMoving    = errors.New("slots of this shard are moving; try again when they have arrived")
)

// ownership is the state that a shard keeps in its log beside the data.
type ownership struct {
	Version int `json:"version"`
	// Epoch is what Redis calls the config epoch. It is 0 until the shard is given one.
	Epoch  uint64        `json:"epoch"`
	Claims []slots.Claim `json:"claims,omitempty"`

	// Handoff is set while slots are frozen. Heir is the target of the last one that was accepted.
	Handoff *Handoff `json:"handoff,omitempty"`
	Heir    string   `json:"heir,omitempty"`
	// Accepted gives, for each shard, the last handoff that was accepted from it.
	Accepted map[string]string `json:"accepted,omitempty"`
	Imports  []Import          `json:"imports,omitempty"`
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
	case slices.ContainsFunc(o.Claims, func(c slots.Claim) bool { return !c.Valid() }):
		return ownership{}, errors.New("the shard's slot list names a slot that does not exist")
	}
	return o, nil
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

// reclaim gives each slot the epoch that change returns for it. Epoch 0 means not owned.
func (o *ownership) reclaim(change func(slot int, epoch uint64) uint64) {
	epochs := make([]uint64, slots.Count)
	for _, c := range o.Claims {
		for slot := c.First; slot <= c.Last; slot++ {
			epochs[slot] = c.Epoch
		}
	}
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

// editOwnership commits a change to the shard's slots, and announces it.
func (c *Cluster) editOwnership(ctx context.Context, edit func(*Picture, *ownership) error) error {
	c.beginChange()
	defer c.endChange()
	c.await(ctx, c.HoldLimit(), func(p *Picture) bool { return p.Status.Master != "" })
	p := c.Picture()
	if !p.IsMaster() {
		return errNotMaster
	}
	o := p.owned
	unbeaten := p.Topology.Unbeaten(p.Status.Shard, o.Claims)
	o.reclaim(func(slot int, epoch uint64) uint64 {
		if !unbeaten.Has(slot) {
			return 0 // another shard has outbid this one, and a later epoch must not undo that
		}
		return epoch
	})
	if err := edit(p, &o); err != nil {
		return err
	}
	o.markArrived()
	err := c.host.SetMeta(ctx, o.encode())
	if errors.Is(err, replication.ErrNotMaster) {
		return errNotMaster
	}
	c.announce()
	return err
}

// AddSlots makes this node's shard the owner of slots that have none.
func (c *Cluster) AddSlots(ctx context.Context, add *slots.Set) error {
	return c.editOwnership(ctx, func(p *Picture, o *ownership) error { return p.addSlots(o, add) })
}

func (p *Picture) addSlots(o *ownership, add *slots.Set) (err error) {
	next := p.CurrentEpoch() + 1
	o.reclaim(func(slot int, epoch uint64) uint64 {
		if !add.Has(slot) {
			return epoch
		}
		if err == nil && (epoch != 0 || p.Topology.Owner(slot) != "") {
			err = fmt.Errorf("Slot %d is already busy", slot) //nolint:staticcheck // Redis's text
		}
		return next
	})
	return err
}

// DelSlots leaves slots of this node's shard without an owner.
func (c *Cluster) DelSlots(ctx context.Context, del *slots.Set) error {
	return c.editOwnership(ctx, func(p *Picture, o *ownership) (err error) {
		o.reclaim(func(slot int, epoch uint64) uint64 {
			switch {
			case !del.Has(slot):
				return epoch
			case err == nil && epoch != 0 && !p.View.Slots.Has(slot):
				err = errMoving
			case err != nil || epoch != 0:
			case p.Topology.Owner(slot) == "":
				err = fmt.Errorf("Slot %d is already unassigned", slot) //nolint:staticcheck // Redis's text
			default:
				err = fmt.Errorf("slot %d belongs to another shard; only its master can give it up", slot)
			}
			return 0
		})
		return err
	})
}

// FlushSlots gives up all slots of an empty shard.
func (c *Cluster) FlushSlots(ctx context.Context) error {
	return c.editOwnership(ctx, func(_ *Picture, o *ownership) error {
		if !c.opts.Keyspace.Empty() {
			return errors.New("DB must be empty to perform CLUSTER FLUSHSLOTS.") //nolint:staticcheck // Redis's text
		}
		if o.Handoff != nil {
			return errMoving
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
			return errMoving // its claims would outbid those that the target is about to make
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
