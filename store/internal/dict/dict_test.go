package dict

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAgainstPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var m Map[int]
	model := map[string]int{}
	for _, addsInTen := range []int{9, 0, 5, 1, 10, 0} {
		for step := range 20_000 {
			key := strconv.Itoa(random.IntN(2000))
			_, had := model[key]
			if random.IntN(10) < addsInTen {
				i, added := m.Add([]byte(key))
				require.Equal(t, !had, added)
				_, value := m.At(i)
				*value, model[key] = step, step
			} else {
				require.Equal(t, had, m.Delete([]byte(key)))
				delete(model, key)
			}
		}
		require.Equal(t, len(model), m.Len())
		for key, value := range m.All() {
			require.Equal(t, model[key], *value)
			require.Same(t, value, m.Get([]byte(key)))
		}
	}
	assert.Less(t, m.Size(), 1000, "an emptied Map shrinks")
}

func TestScanMissesNoKeyThatStays(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var m Map[struct{}]
	for i := range 3000 {
		m.Add([]byte(strconv.Itoa(i)))
	}
	seen := map[string]bool{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		from, to := m.Scan(cursor, 3)
		for i := from; i < to; i++ {
			key, _ := m.At(i)
			seen[key] = true
		}
		cursor = uint64(from)
		for range 10 {
			m.Delete([]byte(strconv.Itoa(1 + 2*random.IntN(1500))))
		}
		m.Add([]byte(strconv.Itoa(1 + 2*random.IntN(1500))))
	}
	for i := 0; i < 3000; i += 2 {
		require.True(t, seen[strconv.Itoa(i)], i)
	}
}
