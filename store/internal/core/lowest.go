package core

import "slices"

// sortLowest moves the k lowest of some distinct numbers to the front, in rising order.
// It is quickselect, which takes a fraction of the time of sorting them all.
func sortLowest(numbers []int64, k int) {
	const few = 16
	// All before from are among the lowest, and none from to on is.
	from, to := 0, len(numbers)
	for to-k > few {
		if pivot := from + partition(numbers[from:to]); pivot < k {
			from = pivot + 1
		} else {
			to = pivot
		}
	}
	slices.Sort(numbers[:to])
}

// partition picks one number, moves the lower ones before it, and returns its index.
func partition(numbers []int64) int {
	last := len(numbers) - 1
	numbers[last/2], numbers[last] = numbers[last], numbers[last/2] // the middle splits a sorted run evenly
	pivot, lower := numbers[last], 0
	for i, n := range numbers[:last] {
		// It always swaps, since a branch on the comparison could not be predicted.
		numbers[i], numbers[lower] = numbers[lower], n
		if n < pivot {
			lower++
		}
	}
	numbers[last], numbers[lower] = numbers[lower], pivot
	return lower
}
