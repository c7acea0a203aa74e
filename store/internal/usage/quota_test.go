package usage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMoreAreEvictedAtOnceOnlyIfTheyWereUsedOnce(t *testing.T) {
	now := Clock{Tick: 100}
	// evicted takes two like samples, in which the keys from first up to end were used once.
	evicted := func(p Policy, first, end int) (victims int) {
		usageOf := func(i int) Usage {
			if first <= i && i < end {
				return usedAgo(now, 1, 5)
			}
			return usedAgo(now, 2, 5)
		}
		var q Quota
		for range 2 {
			most := q.Begin(p, RankedAtOnce)
			for i := range RankedAtOnce {
				q.Note(usageOf(i))
			}
			victims = q.Cut(most, usageOf)
		}
		return victims
	}
	assert.Equal(t, 170, evicted(AllKeysLFU, 0, RankedAtOnce))
	assert.Equal(t, 100, evicted(VolatileLFU, 0, 300))
	assert.Equal(t, 64, evicted(AllKeysLFU, 0, 150))
	assert.Equal(t, 64, evicted(AllKeysLFU, 70, RankedAtOnce), "the next were used twice")
	assert.Equal(t, 64, evicted(AllKeysLRU, 0, RankedAtOnce))
}
