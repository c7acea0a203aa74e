package core

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSortLowestAgreesWithASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		numbers, ranks := make([]int64, random.IntN(700)), 1+random.Int64N(1000)
		for i := range numbers {
			numbers[i] = standing(random.Int64N(ranks)-ranks/2, i)
		}
		want, k := slices.Sorted(slices.Values(numbers)), 1+random.IntN(200)
		sortLowest(numbers, k)
		k = min(k, len(numbers))
		require.True(t, slices.Equal(want[:k], numbers[:k]), "the lowest %d of %d", k, len(numbers))
		require.True(t, slices.Equal(want, slices.Sorted(slices.Values(numbers))), "none is lost")
	}
}

func TestStandingsKeepTheOrderOfRanks(t *testing.T) {
	const idleForMonths, justGrown, neverDue = -1 << 40, 1<<47 + 1<<33, math.MaxInt64
	ranks := []int64{idleForMonths, -1, 0, justGrown, justGrown + 1, neverDue}
	for i := range ranks[1:] {
		assert.Less(t, standing(ranks[i], 1<<indexBits-1), standing(ranks[i+1], 0))
	}
}
