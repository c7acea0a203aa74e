package slots_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func TestOf(t *testing.T) {
	for key, want := range map[string]int{"": 0, "123456789": 0x31C3, "foo": 12182, "bar": 5061, "x{foo}y": 12182} {
		assert.Equal(t, want, slots.Of(key), key)
		assert.Equal(t, want, slots.Of([]byte(key)), key)
	}
}

func TestTag(t *testing.T) {
	for key, want := range map[string]string{
		"a{b}c": "b", "a{}{b}": "a{}{b}", "a{{b}}": "{b", "{a}{b}": "a", "a{b": "a{b", "}a{": "}a{", "k:{P8}}:1": "P8",
	} {
		assert.Equal(t, want, slots.Tag(key), key)
	}
}

func TestSplit(t *testing.T) {
	assert.Equal(t, []slots.Range{{0, 5460}, {5461, 10922}, {10923, 16383}}, slots.Split(3))
	for _, n := range []int{1, 7, 1000, slots.Count} {
		var all slots.Set
		for _, r := range slots.Split(n) {
			require.True(t, r.Valid())
			require.False(t, all.Has(r.First))
			all.Add(r)
		}
		assert.Equal(t, slots.Count, all.Len())
	}
}

func TestSetMergesAdjacentRanges(t *testing.T) {
	var s slots.Set
	for _, r := range []slots.Range{{64, 99}, {0, 0}, {2, 63}, {16383, 16383}} {
		s.Add(r)
	}
	assert.Equal(t, []slots.Range{{0, 0}, {2, 99}, {16383, 16383}}, s.Ranges())
}

func TestMergeIgnoresOrderAndRepeats(t *testing.T) {
	claims := map[string]slots.Claim{
		"a": {Range: slots.Range{First: 0, Last: 99}, Epoch: 1},
		"b": {Range: slots.Range{First: 50, Last: 199}, Epoch: 1},
		"c": {Range: slots.Range{First: 10, Last: 19}, Epoch: 2},
	}
	want := map[string][]slots.Range{"a": {{0, 9}, {20, 99}}, "b": {{100, 199}}, "c": {{10, 19}}}
	rng := rand.New(rand.NewPCG(1, 1))
	order := []string{"a", "a", "b", "b", "c", "c"}
	for range 20 {
		rng.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		var table slots.Table
		for _, shard := range order {
			table.Merge(shard, []slots.Claim{claims[shard]})
		}
		require.Equal(t, want, table.Ranges(), order)
		require.Empty(t, table.Owner(200))
	}
}
