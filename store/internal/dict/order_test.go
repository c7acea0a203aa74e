package dict

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Values often tie and payloads change their length, so keys are compared while their records move.
// As in a hash, an entry whose value is 0 is not in the Order.
func TestOrderAgainstSorting(t *testing.T) {
	type pair = Pair[int64]
	random := rand.New(rand.NewPCG(3, 3))
	var m Map[int64]
	order, model := NewOrder(&m), map[string]int64{}
	set := func(index int, value int64) {
		key, kept := m.At(index)
		if *kept != 0 {
			order.Remove(index)
			delete(model, key)
		}
		if *kept = value; value != 0 {
			order.Insert(index)
			model[key] = value
		}
	}
	check := func() (sorted []pair) {
		for key, value := range model {
			sorted = append(sorted, pair{key, value})
		}
		slices.SortFunc(sorted, func(a, b pair) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Key, b.Key)) })
		read := make([]pair, len(sorted))
		order.Read(read, 0)
		require.Equal(t, sorted, read)
		for rank, p := range sorted {
			require.Equal(t, rank, order.Rank(m.Index([]byte(p.Key))))
		}
		return sorted
	}
	for _, putsInTen := range []int{10, 5, 2, 9} {
		for range 12_000 {
			number := random.IntN(6000)
			key := []byte(strings.Repeat("k", number%70) + strconv.Itoa(number))
			if random.IntN(10) < putsInTen {
				i, _ := m.Put(key, make([]byte, random.IntN(2<<random.IntN(10))))
				set(i, random.Int64N(5))
			} else if i := m.Index(key); i >= 0 {
				set(i, 0)
				m.DeleteAt(i)
			}
		}
		sorted, before := check(), m.Len()
		from, to := len(sorted)/8, len(sorted)*7/8
		order.DeleteRanks(from, to)
		for _, p := range sorted[from:to] {
			require.Nil(t, m.Get([]byte(p.Key)))
			delete(model, p.Key)
		}
		require.Equal(t, before-(to-from), m.Len())
		require.Equal(t, check()[0].Value, order.Least())
	}
	order.DeleteRanks(0, len(model))
	require.Zero(t, order.Least())
	require.Zero(t, order.nodes)
}
