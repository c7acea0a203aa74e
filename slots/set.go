package slots

import (
	"math"
	"math/bits"
	"strconv"
)

// Range is the slots from First to Last, both included.
type Range struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Valid reports whether r holds at least one slot and nothing but slots.
func (r Range) Valid() bool { return 0 <= r.First && r.First <= r.Last && r.Last < Count }

// String formats r as CLUSTER NODES does: "7" or "0-5460".
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return strconv.Itoa(r.First) + "-" + strconv.Itoa(r.Last)
}

// Split divides all slots into n ranges, at the same bounds as
// redis-cli --cluster create. n must be in [1, Count].
func Split(n int) []Range {
	ranges := make([]Range, n)
	first := 0
	for i := range ranges {
		next := int(math.Round(float64(i+1) * Count / float64(n)))
		ranges[i] = Range{First: first, Last: next - 1}
		first = next
	}
	return ranges
}

// Set is a set of slots. The zero Set is empty.
type Set struct{ words [Count / 64]uint64 }

// Add puts the slots of r into s.
func (s *Set) Add(r Range) {
	for slot := r.First; slot <= r.Last; slot = (slot | 63) + 1 {
		n := min(slot|63, r.Last) - slot + 1
		s.words[slot/64] |= math.MaxUint64 >> (64 - n) << (slot % 64)
	}
}

// Subtract takes the slots of other out of s.
func (s *Set) Subtract(other *Set) {
	for i := range s.words {
		s.words[i] &^= other.words[i]
	}
}

// Has reports whether slot is in s.
func (s *Set) Has(slot int) bool { return s.words[uint(slot)/64]&(1<<(uint(slot)%64)) != 0 }

// Len returns the number of slots in s.
func (s *Set) Len() int {
	n := 0
	for _, word := range s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Ranges returns s as the fewest ranges, in order.
func (s *Set) Ranges() []Range {
	var ranges []Range
	for slot := range Count {
		switch n := len(ranges); {
		case !s.Has(slot):
		case n > 0 && ranges[n-1].Last == slot-1:
			ranges[n-1].Last = slot
		default:
			ranges = append(ranges, Range{First: slot, Last: slot})
		}
	}
	return ranges
}
