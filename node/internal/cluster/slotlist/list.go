// Package slotlist is what a shard keeps in its log beside the data: the slots that it
// claims, the batch that it is handing off, and its orders to import. It does no I/O.
package slotlist

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

const version = 1

// List is a shard's slot list. Published cluster states share its
// slices, maps and Handoff, so an edit replaces them and never writes to them.
//
// An older build drops the fields that it does not know, so losing a new field must be safe.
type List struct {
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
	// Growing says that the shard was founded to grow the cluster, and has yet to take its share of the slots.
	Growing bool `json:"growing,omitempty"`

	// Follows is the shard's last record in gossip before this list. Any later record
	// has this list's claims, or newer ones.
	Follows GossipVersion `json:"follows,omitzero"`
}

// Parse reads what Encode wrote. No bytes at all are the empty List.
func Parse(meta []byte) (l List, err error) {
	if len(meta) == 0 {
		return l, nil
	}
	err = json.Unmarshal(meta, &l)
	switch {
	case err != nil:
		return List{}, fmt.Errorf("the shard's slot list is unreadable: %w", err)
	case l.Version != version:
		return List{}, fmt.Errorf("the shard's slot list has version %d; this build reads version %d", l.Version, version)
	case !l.valid():
		return List{}, errors.New("the shard's slot list names a slot that does not exist")
	}
	return l, nil
}

func (l List) valid() bool {
	ranges := slices.Clone(l.Unassigned)
	for _, c := range l.Claims {
		ranges = append(ranges, c.Range)
	}
	for _, order := range l.Imports {
		ranges = slices.Concat(ranges, order.Slots, order.Arrived)
	}
	if l.Handoff != nil {
		ranges = append(ranges, l.Handoff.Slots...)
	}
	return !slices.ContainsFunc(ranges, func(r slots.Range) bool { return !r.Valid() })
}

// Encode returns the List as the shard's log holds it.
func (l List) Encode() []byte {
	l.Version = version
	meta, _ := json.Marshal(l) // plain numbers cannot fail
	return meta
}

// HighestEpoch returns the highest epoch of the shard and its claims.
func (l List) HighestEpoch() uint64 {
	epoch := l.Epoch
	for _, c := range l.Claims {
		epoch = max(epoch, c.Epoch)
	}
	return epoch
}

// Epochs returns the epoch of each slot. Epoch 0 means not owned.
func (l List) Epochs() []uint64 {
	epochs := make([]uint64, slots.Count)
	for _, c := range l.Claims {
		for slot := c.First; slot <= c.Last; slot++ {
			epochs[slot] = c.Epoch
		}
	}
	return epochs
}

// Reclaim gives each slot the epoch that change returns for it.
func (l *List) Reclaim(change func(slot int, epoch uint64) uint64) {
	epochs := l.Epochs()
	l.Claims = nil
	for slot, epoch := range epochs {
		epoch = change(slot, epoch)
		switch n := len(l.Claims); {
		case epoch == 0:
		case n > 0 && l.Claims[n-1].Last == slot-1 && l.Claims[n-1].Epoch == epoch:
			l.Claims[n-1].Last = slot
		default:
			l.Claims = append(l.Claims, slots.Claim{Range: slots.Range{First: slot, Last: slot}, Epoch: epoch})
		}
	}
}

// Disclaim gives up the claims to some slots.
func (l *List) Disclaim(set slots.Set) {
	l.Reclaim(func(slot int, epoch uint64) uint64 {
		if set.Has(slot) {
			return 0
		}
		return epoch
	})
}

// Raise gives the shard an epoch, and each of its claims at least that.
func (l *List) Raise(to uint64) {
	l.Epoch = to
	l.Reclaim(func(_ int, epoch uint64) uint64 {
		if epoch == 0 {
			return 0
		}
		return max(epoch, to)
	})
}

// DropUnassigned makes leftovers of the keys that DELSLOTS has left in some slots.
func (l *List) DropUnassigned(set slots.Set) {
	if len(l.Unassigned) > 0 {
		rest := slotset.Without(slotset.Of(l.Unassigned), set)
		l.Unassigned = rest.Ranges()
	}
}
