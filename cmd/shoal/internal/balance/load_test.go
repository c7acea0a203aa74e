package balance

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/slots"
)

// measured returns six windows of samples. One sample in 5,000 was interrupted, and counts 10,000 times.
func measured(random *rand.Rand, samples int, slotOf func() int) (windows [][]int64) {
	for range 6 {
		window := make([]int64, slots.Count)
		for range samples {
			cost := int64(10 + random.IntN(20))
			if random.IntN(5000) == 0 {
				cost *= 10_000
			}
			window[slotOf()] += cost
		}
		windows = append(windows, window)
	}
	return windows
}

func TestOnlyLoadThatRecursIsUneven(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	uneven := func(samples int, slotOf func() int) bool {
		windows, _ := Steady(measured(random, samples, slotOf))
		return Uneven(split(3), windows, 0.1)
	}
	anySlot := func() int { return random.IntN(slots.Count) }
	oneInFour := func(favored func() int) func() int {
		return func() int {
			if random.IntN(4) == 0 {
				return favored()
			}
			return anySlot()
		}
	}
	for range 2 {
		for _, samples := range []int{0, 100, 5000} {
			assert.False(t, uneven(samples, anySlot), samples)
		}
		assert.True(t, uneven(5000, oneInFour(func() int { return 7 })), "a hot slot")
		assert.True(t, uneven(5000, oneInFour(func() int { return random.IntN(5000) })), "a warm shard")
	}
}
