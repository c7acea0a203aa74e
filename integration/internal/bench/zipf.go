package main

import (
	"math"
	"math/rand/v2"
	"slices"
)

// weighted draws indexes, each as often as its weight says. It holds the running sums of the weights.
type weighted []float64

func newWeighted(count int, weight func(i int) float64) weighted {
	sums := make(weighted, count)
	for i, sum := 0, 0.0; i < count; i++ {
		sum += weight(i)
		sums[i] = sum
	}
	return sums
}

// newZipf stands in for rand.Zipf, which cannot do an exponent of 1 or less.
func newZipf(count int, exponent float64) weighted {
	return newWeighted(count, func(rank int) float64 { return math.Pow(float64(rank+1), -exponent) })
}

func (w weighted) draw(random *rand.Rand) int {
	i, _ := slices.BinarySearch(w, random.Float64()*w[len(w)-1])
	return i
}
