package dict

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAgainstPlainMap(t *testing.T) {
	type item struct {
		step    int
		payload string
	}
	random := rand.New(rand.NewPCG(1, 1))
	var m Map[int]
	model := map[string]item{}
	for _, addsInTen := range []int{9, 0, 5, 1, 10, 0} {
		for step := range 20_000 {
			key := strings.TrimPrefix(strconv.Itoa(random.IntN(2000)), "0")
			_, had := model[key]
			if random.IntN(10) < addsInTen {
				payload := strings.Repeat(string(rune('a'+step%26)), random.IntN(2<<random.IntN(10)))
				i, added := m.Put([]byte(key), []byte(payload))
				require.Equal(t, !had, added)
				_, value := m.At(i)
				*value, model[key] = step, item{step, payload}
			} else {
				require.Equal(t, had, m.Delete([]byte(key)))
				delete(model, key)
			}
		}
		require.Equal(t, len(model), m.Len())
		live := 0
		for i := range m.Len() {
			key, payload, value := m.Whole(i)
			require.Equal(t, model[key], item{*value, string(payload)})
			require.Same(t, value, m.Get([]byte(key)))
			live += len(key) + len(payload) + len("lens")
		}
		assert.LessOrEqual(t, m.text.held, 2*live+2*maxChunk, "dead records are dropped")
	}
	for m.Len() > 0 {
		m.DeleteAt(0)
	}
	assert.Less(t, m.Size(), 1000+maxChunk, "an emptied Map shrinks")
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
