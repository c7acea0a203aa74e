package collection

import "github.com/zeebo/xxh3"

// Sieve tells of most strings that they are new, among a few hundred. That spares a
// search for each member of a packed value which is being made or checked.
type Sieve [64]uint64

// Repeats notes a string, and reports whether it may have been noted before.
func (s *Sieve) Repeats(text []byte) bool {
	hash := xxh3.Hash(text)
	word, bits := &s[hash%64], uint64(1)<<(hash>>6%64)|1<<(hash>>12%64)
	seen := *word&bits == bits
	*word |= bits
	return seen
}
