package balance

import (
	"math"
	"slices"
)

// The time that a slot's commands take is estimated from a sample. A sampled command that the
// system happens to interrupt counts thousands of times too much, and can outweigh a whole shard.
// So load is measured in several windows, and only what recurs is believed.
const (
	// A slot's load in a window is a spike if it is over spikeFactor times the usual one.
	spikeFactor = 10
	// certainty is by how many standard errors a shard must be outside the tolerance.
	certainty = 3
)

// Steady adds up windows of load, each indexed by slot. A slot's spikes count only if it has one in at least half of them.
func Steady(windows [][]int64) (cut [][]int64, sum []int64) {
	var loaded []int64
	for _, window := range windows {
		cut = append(cut, slices.Clone(window))
		loaded = append(loaded, slices.DeleteFunc(slices.Clone(window), func(load int64) bool { return load == 0 })...)
	}
	sum = make([]int64, len(windows[0]))
	if len(loaded) == 0 {
		return cut, sum
	}
	usual := upperMedian(loaded)
	own := make([]int64, len(windows))
	for slot := range sum {
		for i, window := range windows {
			own[i] = window[slot]
		}
		limit := max(spikeFactor*usual, 2*upperMedian(own))
		for _, window := range cut {
			window[slot] = min(window[slot], limit)
			sum[slot] += window[slot]
		}
	}
	return cut, sum
}

// upperMedian sorts its argument.
func upperMedian(values []int64) int64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// Uneven reports whether some shard is off its share by more than the tolerance, and by more than the windows differ.
func Uneven(shards []Shard, windows [][]int64, tolerance float64) bool {
	// Each window gives each shard a ratio to its share, where 1 is even.
	ratios := make([][]float64, len(shards))
	for _, window := range windows {
		loads, total := make([]float64, len(shards)), 0.0
		for i, s := range shards {
			for _, slot := range s.Slots {
				loads[i] += float64(window[slot])
			}
			total += loads[i]
		}
		for i, load := range loads {
			if total > 0 {
				ratios[i] = append(ratios[i], load*float64(len(shards))/total)
			}
		}
	}
	return slices.ContainsFunc(ratios, func(ratios []float64) bool {
		if 2*len(ratios) < len(windows) {
			return false // there was hardly any load
		}
		mean, standardError := meanOf(ratios)
		return math.Abs(mean-1) > tolerance+certainty*standardError
	})
}

func meanOf(values []float64) (mean, standardError float64) {
	n := float64(len(values))
	for _, v := range values {
		mean += v / n
	}
	var squares float64
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}
