package hll

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Hashes seldom give neighbours or high ranks, so this chooses them.
func TestBothEncodingsKeepTheHighestRanks(t *testing.T) {
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		span, highest := 1<<(4+r.IntN(11)), []int{2, 3, maxSparseRank, maxRank}[r.IntN(4)]
		s := appendEmpty(nil)
		var want, got registers
		for range r.IntN(3000) {
			index, rank := registerCount-1-r.IntN(span), uint8(1+r.IntN(highest))
			next, raised, err := s.raise(index, rank)
			require.NoError(t, err)
			require.Equal(t, rank > want[index], raised)
			s, want[index] = next, max(want[index], rank)
		}
		require.NoError(t, s.mergeInto(&got))
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func FuzzSparseBody(f *testing.F) {
	for _, body := range []string{"", "\x7f", "\x7f\xff", "\x7f\xff\x80", "\x80\x80\x7f\xfd", "\x40\x00\x7f\xfe"} {
		f.Add([]byte(body), uint16(1), uint8(1))
	}
	f.Fuzz(func(t *testing.T, body []byte, index uint16, rank uint8) {
		s := slices.Concat(appendEmpty(nil)[:headerSize], body)
		s.markStale()
		_, before := s.count()
		if s, _, err := s.raise(int(index%registerCount), rank%maxRank); err == nil {
			_, after := s.count()
			require.Equal(t, before, after)
		} else {
			require.Error(t, before)
		}
	})
}
