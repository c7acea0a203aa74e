package process

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const mib = 1 << 20

func TestHeapLimit(t *testing.T) {
	assert.EqualValues(t, int64(math.MaxInt64), heapLimit(Budget{OffHeap: 900 * mib}, Heap{}))
	budget := Budget{MaxMemory: 1600 * mib, OffHeap: 1500 * mib}
	assert.EqualValues(t, 200*mib, heapLimit(budget, Heap{Live: 50 * mib}))
	assert.EqualValues(t, 860*mib, heapLimit(budget, Heap{Live: 800 * mib, Own: 10 * mib}), "live buffers leave room for garbage")
}

func TestGarbageFollowsTheCostOfACollection(t *testing.T) {
	assert.Equal(t, 100, gcPercent(Heap{Live: 4 * mib, Scanned: mib}))
	assert.Equal(t, 16, gcPercent(Heap{Live: 200 * mib, Scanned: mib}))
	assert.Equal(t, 20, gcPercent(Heap{Live: 1000 * mib, Scanned: 400 * mib}))
	assert.Equal(t, 5, gcPercent(Heap{Live: 50_000 * mib, Scanned: 200 * mib}))
}

func TestAStarvedProcessCollectsASmallHeapSeldom(t *testing.T) {
	starved, small := Budget{Starved: true}, Heap{Live: 8 * mib, Scanned: mib}
	assert.Equal(t, 100, percentFor(Budget{}, small, 100))
	assert.Equal(t, 400, percentFor(starved, small, 100))
	assert.Equal(t, 800, percentFor(starved, Heap{}, 100))
	assert.Equal(t, 16, percentFor(starved, Heap{Live: 200 * mib, Scanned: mib}, 100))
	assert.Equal(t, 50, percentFor(starved, small, 50), "the operator's GOGC holds")
	assert.Equal(t, -1, percentFor(starved, small, -1))

	var g Governor
	assert.False(t, g.wantsRelease(starved, Heap{Held: 30 * mib}, time.Now()))
	assert.True(t, g.wantsRelease(Budget{}, Heap{Held: 30 * mib}, time.Now().Add(period)))
}

func TestACopyLeavesLittleGarbage(t *testing.T) {
	budget, heap := Budget{Objects: 640 * mib, Copying: true}, Heap{Live: 320 * mib}
	assert.EqualValues(t, 684*mib, heapLimit(budget, heap), "what has arrived since the last collection is no garbage")
	assert.EqualValues(t, 692*mib, heapLimit(budget, Heap{Scanned: 64 * mib}), "a slow collection needs more room")
	assert.EqualValues(t, 700*mib, heapLimit(budget, Heap{Scanned: 600 * mib}))
	budget.MaxMemory = 4000 * mib
	assert.EqualValues(t, 684*mib, heapLimit(budget, heap))
	budget.MaxMemory = 640 * mib
	assert.EqualValues(t, 680*mib, heapLimit(budget, heap), "the lower limit holds")
}

func TestReleaseFollowsDeletesAndQuiet(t *testing.T) {
	var g Governor
	now := time.Now()
	step := func(objects, held, allocated int64) bool {
		now = now.Add(period)
		return g.wantsRelease(Budget{Objects: objects * mib}, Heap{Held: held * mib, Allocated: allocated * mib}, now)
	}
	assert.False(t, step(100, 200, 500), "busy")
	assert.True(t, step(10, 200, 600), "busy, but most values are gone")
	g.baseline, g.objects = 20*mib, 10*mib
	assert.False(t, step(10, 21, 600), "quiet, with little to give back")
	assert.False(t, step(10, 90, 700), "busy")
	assert.True(t, step(10, 90, 700), "quiet")
}
