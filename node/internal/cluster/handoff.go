package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// This file is what a move of slots writes into the logs of its two shards. Package migration drives it.

// ErrDeposed reports that the reign in which something began has ended.
var ErrDeposed = errors.New("this node is no longer its shard's master")

// Handoff is a batch of slots that a shard has frozen, until the target's log has decided on it.
type Handoff struct {
	ID     string        `json:"id"`
	Target string        `json:"target"`
	Node   string        `json:"node"` // the target's master at the time
	Slots  []slots.Range `json:"slots"`
}

// Handoff returns the shard's open handoff, or nil.
func (p *Picture) Handoff() *Handoff { return p.owned.Handoff }

// Accepted reports whether id is the last handoff that the shard accepted from source.
func (p *Picture) Accepted(source, id string) bool { return p.owned.Accepted[source] == id }

// Holds reports whether the shard's data in slot counts: it serves the slot, or has frozen it.
func (p *Picture) Holds(slot int) bool {
	within := func(r slots.Range) bool { return r.First <= slot && slot <= r.Last }
	return p.View.Slots.Has(slot) || p.owned.Handoff != nil && slices.ContainsFunc(p.owned.Handoff.Slots, within)
}

func (c *Cluster) editIn(reign Reign, edit func(*Picture, *ownership) error) error {
	// Never cancelled: an error must mean that the reign is over, not that the entry is still on its way.
	return c.editOwnership(context.Background(), func(p *Picture, o *ownership) error {
		if p.Reign() != reign {
			return ErrDeposed
		}
		return edit(p, o)
	})
}

// Freeze stops the shard from serving some slots. It returns the claims that beat its own.
func (c *Cluster) Freeze(reign Reign, h Handoff) ([]slots.Claim, error) {
	var bid ownership
	err := c.editIn(reign, func(p *Picture, o *ownership) (err error) {
		if o.Handoff != nil {
			return errMoving
		}
		o.Handoff, bid = &h, *o
		set := SetOf(h.Slots)
		bid.reclaim(func(slot int, epoch uint64) uint64 {
			if !set.Has(slot) {
				return 0
			}
			if epoch == 0 {
				err = errors.New("the source has given up a slot meanwhile")
			}
			return epoch + 1
		})
		return err
	})
	return bid.Claims, err
}

// Accept makes the shard the owner of a handoff's slots.
func (c *Cluster) Accept(reign Reign, source, id string, claims []slots.Claim) error {
	return c.editIn(reign, func(_ *Picture, o *ownership) error {
		o.Claims = slices.Concat(o.Claims, claims)
		o.reclaim(func(_ int, epoch uint64) uint64 { return epoch })
		o.Accepted = maps.Collect(maps.All(o.Accepted))
		o.Accepted[source] = id
		return nil
	})
}

// Learn takes in the record of a shard that has accepted slots, so that clients are sent there at once.
func (c *Cluster) Learn(target gossip.Shard) error {
	defer c.announce()
	return c.gossip.Learn(target)
}

// Record returns the shard's record as it is announced.
func (c *Cluster) Record() gossip.Shard {
	c.announce()
	return c.gossip.Topology().Shard(c.ShardID())
}

// Settle closes the handoff. The shard gives its slots up if they were accepted, and else serves them again.
func (c *Cluster) Settle(reign Reign, accepted bool) error {
	return c.editIn(reign, func(_ *Picture, o *ownership) error {
		if accepted && o.Handoff != nil {
			given := SetOf(o.Handoff.Slots)
			o.Heir = o.Handoff.Target
			o.reclaim(func(slot int, epoch uint64) uint64 {
				if given.Has(slot) {
					return 0
				}
				return epoch
			})
		}
		o.Handoff = nil
		return nil
	})
}
