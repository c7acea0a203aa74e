package capacity

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMastersAreWeighedByTheirRateOfReads(t *testing.T) {
	master := func(reads, window int64, ratio float64) fromMaster[Sizing] {
		return fromMaster[Sizing]{body: Sizing{Reads: reads, Window: window, Points: []Point{{2, ratio, 100}}}}
	}
	old, promoted, idle := master(3_600_000, 3_600_000, 0.5), master(3000, 1000, 1), master(0, 0, 0)
	assert.Equal(t, []Point{{2, 0.875, 300}}, mergeSizing([]fromMaster[Sizing]{old, promoted, idle}).Points)
	assert.Equal(t, []Point{}, mergeSizing([]fromMaster[Sizing]{idle}).Points)
}

func TestPrefixesThatAreCutOffStillCount(t *testing.T) {
	var keys Keys
	for i := range maxPrefixes + 2 {
		keys.Prefixes = append(keys.Prefixes, Prefix{Prefix: strconv.Itoa(i) + ":", Amount: Amount{Keys: 1, Bytes: int64(i + 1)}})
	}
	all := mergeKeys([]fromMaster[Keys]{{body: keys}, {body: keys}})
	assert.Equal(t, Prefix{Prefix: "33:", Amount: Amount{Keys: 2, Bytes: 68}}, all.Prefixes[0])
	assert.Equal(t, Amount{Keys: 4, Bytes: 6}, all.Other)
	assert.EqualValues(t, 2*(maxPrefixes+2), all.Keys)
}
