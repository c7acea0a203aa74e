package balance

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func split(n int) (shards []Shard) {
	for _, r := range slots.Split(n) {
		var s Shard
		for slot := r.First; slot <= r.Last; slot++ {
			s.Slots = append(s.Slots, slot)
		}
		shards = append(shards, s)
	}
	return shards
}

// outcome returns each slot's shard and each shard's weight after the moves, and how many slots moved.
func outcome(shards []Shard, weight []int64, moves []Move) (owner []int, loads []int64, moved int) {
	owner, loads = make([]int, slots.Count), make([]int64, len(shards))
	for i, s := range shards {
		for _, slot := range s.Slots {
			owner[slot] = i
		}
	}
	for _, m := range moves {
		for _, r := range m.Slots {
			for slot := r.First; slot <= r.Last; slot++ {
				owner[slot] = m.To
				moved++
			}
		}
	}
	for slot, shard := range owner {
		loads[shard] += weight[slot]
	}
	return owner, loads, moved
}

func TestANewShardGetsItsShareAndNothingElseMoves(t *testing.T) {
	ones := slices.Repeat([]int64{1}, slots.Count)
	for n := 1; n < 40; n++ {
		require.Empty(t, Plan(split(n), ones, 0))
		shards := append(split(n), Shard{})
		moves := Plan(shards, ones, 0)
		_, loads, moved := outcome(shards, ones, moves)
		require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), int64(1))
		require.Equal(t, slots.Count/(n+1), moved)
		for _, m := range moves {
			require.Len(t, m.Slots, 1)
		}
	}
}

func TestALeavingShardEndsEmpty(t *testing.T) {
	ones := slices.Repeat([]int64{1}, slots.Count)
	shards := split(4)
	shards[1].Leaving = true
	_, loads, moved := outcome(shards, ones, Plan(shards, ones, 0))
	require.Equal(t, []int64{5462, 0, 5461, 5461}, loads)
	require.Equal(t, 4096, moved)
}

func TestOtherSlotsMoveAwayFromAHotOne(t *testing.T) {
	weight := slices.Repeat([]int64{1}, slots.Count)
	weight[5460] = 100_000
	owner, loads, _ := outcome(split(3), weight, Plan(split(3), weight, 0.1))
	require.Equal(t, 0, owner[5460])
	require.Equal(t, []int64{100_000, 8192, 8191}, loads)
}

func TestTwoHotSlotsAreParted(t *testing.T) {
	weight := make([]int64, slots.Count)
	weight[1], weight[2] = 500, 400
	require.Equal(t, []Move{{From: 0, To: 1, Slots: []slots.Range{{First: 2, Last: 2}}}}, Plan(split(3), weight, 0.1))
}

func TestSmallDifferencesAreLeftAlone(t *testing.T) {
	weight := slices.Repeat([]int64{100}, slots.Count)
	weight[0] += 5000
	require.Empty(t, Plan(split(3), weight, 0.02))
	require.Empty(t, Plan(split(3), make([]int64, slots.Count), 0.02))
}
