package policies

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func trace(keys ...int32) Trace {
	return Trace{Reads: keys, Keys: 10_000, Size: func(int32) int { return 1 }}
}

func TestBeladyKeepsWhatComesSoonest(t *testing.T) {
	assert.Equal(t, []bool{false, false, false, true, true, false}, Belady(trace(1, 2, 3, 1, 2, 3), 2))
}

func TestPopularKeysOutliveAScan(t *testing.T) {
	const popular, capacity = 50, 100
	var reads []int32
	readPopular := func() {
		for key := range int32(popular) {
			reads = append(reads, key)
		}
	}
	for range 4 {
		readPopular()
	}
	for key := range int32(3 * capacity) {
		reads = append(reads, 1000+key)
	}
	reads = append(reads, 1150) // from the middle of the scan
	readPopular()

	for name, policy := range map[string]Policy{"S3-FIFO": S3FIFO, "W-TinyLFU": WTinyLFU} {
		last := policy(trace(reads...), capacity)[len(reads)-popular-1:]
		assert.False(t, last[0], "%s holds more than its capacity", name)
		assert.NotContains(t, last[1:], false, name)
	}
}
