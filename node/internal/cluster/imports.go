package cluster

import (
	"context"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// Import is an order to fetch slots. Whoever is the shard's master carries it out.
//
// A slot leaves Slots in the same log entry that makes the shard its owner. So an order fetches
// each slot once, and ends even if another order takes the slots away as they arrive.
type Import struct {
	ID      string        `json:"id"`
	Slots   []slots.Range `json:"slots"` // those still to fetch
	Arrived []slots.Range `json:"arrived,omitempty"`
	Created int64         `json:"created"` // Unix milliseconds
}

// Ordered returns all slots of the order, arrived or not.
func (i Import) Ordered() []slots.Range {
	all := SetOf(slices.Concat(i.Slots, i.Arrived))
	return all.Ranges()
}

// Imports returns the shard's unfinished orders, oldest first. Do not change the slice.
func (p *Picture) Imports() []Import { return p.owned.Imports }

// EditImports replaces the shard's orders with what edit makes of a copy of them.
func (c *Cluster) EditImports(edit func([]Import) ([]Import, error)) error {
	return c.editOwnership(context.Background(), func(_ *Picture, o *ownership) (err error) {
		o.Imports, err = edit(slices.Clone(o.Imports))
		return err
	})
}

// markArrived strikes the slots that the shard owns off its orders.
func (o *ownership) markArrived() {
	claimed := ClaimedBy(o.Claims)
	o.Imports = slices.Clone(o.Imports)
	for i := range o.Imports {
		order := &o.Imports[i]
		wanted := SetOf(order.Slots)
		if missing := without(wanted, claimed); missing != wanted {
			arrived := without(SetOf(order.Ordered()), missing)
			order.Slots, order.Arrived = missing.Ranges(), arrived.Ranges()
		}
	}
}
