// Package slotset does arithmetic on sets of slots. It takes and returns them by value.
package slotset

import "github.com/shoal-cache/shoal/slots"

// Of returns the slots in ranges, which must be valid.
func Of(ranges []slots.Range) (set slots.Set) {
	for _, r := range ranges {
		set.Add(r)
	}
	return set
}

// ClaimedBy returns the slots in claims, which must be valid.
func ClaimedBy(claims []slots.Claim) (set slots.Set) {
	for _, c := range claims {
		set.Add(c.Range)
	}
	return set
}

// All returns every slot.
func All() slots.Set { return Of([]slots.Range{{Last: slots.Count - 1}}) }

// Without returns the slots of a that are not in b.
func Without(a, b slots.Set) slots.Set {
	a.Subtract(&b)
	return a
}

// Overlap reports whether a and b share a slot.
func Overlap(a, b slots.Set) bool { return Without(a, b) != a }

// IsEmpty reports whether set has no slot.
func IsEmpty(set slots.Set) bool { return set == slots.Set{} }
