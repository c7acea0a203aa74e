package spread

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/slots"
)

func TestCopiesTakeEveryOtherShardBeforeTheOriginals(t *testing.T) {
	for _, shards := range []int{1, 2, 3, 10, 17} {
		owner := func(slot int) string { return strconv.Itoa(slot * shards / slots.Count) }
		for _, key := range []string{"", "plain", "{user:1}:profile", "{", "}{a}"} {
			for n := 1; n <= 16; n++ {
				places, beside := Choose(key, n, owner)
				used := map[string]bool{}
				for i, place := range places {
					assert.Equal(t, Slot(place), slots.Of(Name(key, i+1, place)))
					used[owner(Slot(place))] = true
				}
				assert.Len(t, used, min(n, shards), "%d copies of %q on %d shards", n, key, shards)
				assert.Equal(t, n >= shards, beside)
				assert.Equal(t, beside, used[owner(slots.Of(key))])
			}
		}
	}
}
