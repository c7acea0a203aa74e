package slotlist

import (
	"slices"

	"github.com/shoal-cache/shoal/node/internal/slotset"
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
	all := slotset.Of(slices.Concat(i.Slots, i.Arrived))
	return all.Ranges()
}

// MarkArrived strikes the slots that the shard owns off its orders.
func (l *List) MarkArrived() {
	claimed := slotset.ClaimedBy(l.Claims)
	l.Imports = slices.Clone(l.Imports)
	for i := range l.Imports {
		order := &l.Imports[i]
		wanted := slotset.Of(order.Slots)
		if missing := slotset.Without(wanted, claimed); missing != wanted {
			arrived := slotset.Without(slotset.Of(order.Ordered()), missing)
			order.Slots, order.Arrived = missing.Ranges(), arrived.Ranges()
		}
	}
}
