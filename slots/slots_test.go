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

func TestOfIsTheCRCOfKeysOfAnyLength(t *testing.T) {
	var key []byte
	var crc uint16
	for i := range 40 {
		key = append(key, byte(128+3*i))
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
		assert.Equal(t, int(crc%slots.Count), slots.Of(key), "%d bytes", len(key))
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

// randomRange is often short, so that it begins and ends within one word of a Set.
func randomRange(rng *rand.Rand) slots.Range {
	first := rng.IntN(slots.Count)
	return slots.Range{First: first, Last: min(first+rng.IntN(1<<rng.IntN(15)), slots.Count-1)}
}

func TestSetAgreesWithOneFlagASlot(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		in, out := randomRange(rng), randomRange(rng)
		var set, other slots.Set
		set.Add(in)
		other.Add(out)
		set.Subtract(&other)
		for slot := range slots.Count {
			if want := in.First <= slot && slot <= in.Last && (slot < out.First || out.Last < slot); set.Has(slot) != want {
				t.Fatalf("%v without %v: Has(%d) is not %v", in, out, slot, want)
			}
		}
	}
}

func TestTableAgreesWithOneRecordASlot(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 20 {
		var table slots.Table
		owners, epochs := make([]string, slots.Count), make([]uint64, slots.Count)
		for range 20 {
			shard, claim := string(rune('a'+rng.IntN(3))), slots.Claim{Range: randomRange(rng), Epoch: 1 + rng.Uint64N(3)}
			var unbeaten slots.Set
			for slot := claim.First; slot <= claim.Last; slot++ {
				if claim.Epoch > epochs[slot] || claim.Epoch == epochs[slot] && shard < owners[slot] {
					owners[slot], epochs[slot] = shard, claim.Epoch
				}
				if owners[slot] == shard {
					unbeaten.Add(slots.Range{First: slot, Last: slot})
				}
			}
			require.Equal(t, unbeaten, table.Unbeaten(shard, []slots.Claim{claim}))
			table.Merge(shard, []slots.Claim{claim})
		}
		listed := make([]string, slots.Count)
		for shard, ranges := range table.Ranges() {
			for i, r := range ranges {
				require.True(t, i == 0 || r.First > ranges[i-1].Last+1, "%v are not the fewest", ranges)
				for slot := r.First; slot <= r.Last; slot++ {
					listed[slot] = shard
					require.Equal(t, shard, table.Owner(slot))
				}
			}
		}
		require.Equal(t, owners, listed)
	}
}
