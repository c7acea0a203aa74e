package cluster

import "github.com/shoal-cache/shoal/slots"

// SetOf returns the slots in ranges, which must be valid.
func SetOf(ranges []slots.Range) (set slots.Set) {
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

func without(a, b slots.Set) slots.Set {
	a.Subtract(&b)
	return a
}

func both(a, b slots.Set) slots.Set { return without(a, without(a, b)) }

func isEmpty(set slots.Set) bool { return set == slots.Set{} }
