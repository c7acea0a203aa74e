// Package process measures the memory of the whole process, and keeps the Go
// heap's garbage within a budget.
package process

import (
	"math"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Heap describes the memory of the Go runtime, in bytes.
type Heap struct {
	Held      int64 // all that it has not given back to the system
	Live      int64 // reachable at the last collection
	Own       int64 // part of Held that is not the heap: stacks and bookkeeping
	Scanned   int64 // what a collection has to read: stacks, and objects with pointers
	Allocated int64 // since the start
}

// ReadHeap does not stop the world.
func ReadHeap() Heap {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/scan/total:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	held := at(0) - at(1)
	return Heap{Held: held, Own: held - at(2) - at(3), Live: at(4), Allocated: at(5), Scanned: at(6)}
}

// Budget is what the store tells a Governor.
type Budget struct {
	MaxMemory int64 // 0 is none
	OffHeap   int64 // resident outside the Go heap
	Objects   int64 // the values on it
	Urgent    bool  // values that are gone hold the process over its limit
	Copying   bool  // a big slot is being sent or received
	Starved   bool  // the process has lately had to wait long for a processor
}

const (
	// Some garbage is always allowed, or collections would never end: within these bounds under maxmemory.
	minHeadroom, maxHeadroom = 4 << 20, 16 << 20
	// These are the bounds during a copy. Go's own rule would let the copy's buffers pile up to the size of the whole heap.
	minCopyHeadroom, maxCopyHeadroom = 24 << 20, 40 << 20
	// leastChange is the change in the limit that is always worth making.
	leastChange = 8 << 20
	// An idle process allocates under quietBytes in a period, and then gives back
	// what it holds unused if that is over worthReleasing.
	period         = time.Second
	quietBytes     = 1 << 20
	worthReleasing = 2 << 20
	// leastGarbage is what a large heap, or a starved process, may gather between collections.
	leastGarbage = 32 << 20
	// defaultPercent is Go's own GOGC.
	defaultPercent = 100
)

// worthCollecting is how much garbage pays for a collection: half of what that has to read. With
// much less, a collection cannot end before the next is due, and writers must stop to help it.
func (h Heap) worthCollecting() int64 { return h.Scanned / 2 }

// heapLimit lets garbage take the process to a little above maxmemory, and only a little above what is live during a copy.
func heapLimit(b Budget, h Heap) int64 {
	limit, live := int64(math.MaxInt64), max(h.Live, b.Objects)
	if b.MaxMemory != 0 && b.MaxMemory <= math.MaxInt64/2 {
		headroom := max(live/16, min(max(h.worthCollecting(), minHeadroom), maxHeadroom))
		limit = max(b.MaxMemory+b.MaxMemory/16-b.OffHeap, h.Own+live+headroom)
	}
	if b.Copying {
		margin := live / 32 // the runtime aims 3% below its limit
		headroom := min(max(h.worthCollecting(), minCopyHeadroom), maxCopyHeadroom)
		limit = min(limit, h.Own+live+margin+headroom)
	}
	return limit
}

// gcPercent returns how much garbage is worth a collection, as GOGC says it. Go's own rule is as much as
// all that is live. But large values hold few pointers, and cost a collection next to nothing.
func gcPercent(h Heap) int {
	const leastPercent = 5
	return max(int(100*max(h.worthCollecting(), leastGarbage)/max(h.Live, leastGarbage)), leastPercent)
}

// percentFor returns the GOGC for a process that was started with most. Go collects a small heap every few megabytes.
// That takes only milliseconds, but a starved process is then off the processor for long enough to cause an election.
func percentFor(b Budget, h Heap, most int) int {
	const leastHeap = 4 << 20 // Go takes a smaller one for this
	if b.Starved && most == defaultPercent && h.Live < leastGarbage {
		return int(100 * leastGarbage / max(h.Live, leastHeap))
	}
	return min(gcPercent(h), most)
}

// Governor steers the garbage collector of a process that is all the store's.
type Governor struct {
	ceiling int64 // GOMEMLIMIT
	limit   int64

	mostPercent int // GOGC, which is negative if it is off
	percent     int

	checked   time.Time
	allocated int64 // then
	// What was held after the last release, and the most in objects since.
	baseline, objects int64
}

// NewGovernor returns a Governor that stays under the runtime's present limit and percentage.
func NewGovernor() *Governor {
	ceiling := debug.SetMemoryLimit(-1)
	percent := debug.SetGCPercent(-1)
	debug.SetGCPercent(percent)
	return &Governor{ceiling: ceiling, limit: ceiling, mostPercent: percent, percent: percent}
}

// Step is called several times a second, and may take as long as a collection.
// It reports whether it gave all garbage back.
func (g *Governor) Step(b Budget, now time.Time) (released bool) {
	h := ReadHeap()
	// Setting the limit stops the world for an instant, so small changes are let go.
	if limit := min(heapLimit(b, h), g.ceiling); max(limit-g.limit, g.limit-limit) > min(limit/32, leastChange) {
		g.limit = limit
		debug.SetMemoryLimit(limit)
	}
	if percent := percentFor(b, h, g.mostPercent); max(percent-g.percent, g.percent-percent) > max(percent/4, 0) {
		g.percent = percent
		debug.SetGCPercent(percent)
	}
	if released = g.wantsRelease(b, h, now) || b.Urgent; released {
		debug.FreeOSMemory()
		g.baseline, g.objects = ReadHeap().Held, b.Objects
	}
	return released
}

func (g *Governor) wantsRelease(b Budget, h Heap, now time.Time) bool {
	g.objects = max(g.objects, b.Objects)
	if now.Sub(g.checked) < period {
		return false
	}
	quiet := h.Allocated-g.allocated < quietBytes && !b.Starved // a starved process only seems so
	g.checked, g.allocated, g.baseline = now, h.Allocated, min(g.baseline, h.Held)
	dropped, grown := g.objects-b.Objects, h.Held-g.baseline
	return dropped > worthReleasing+b.Objects/4 || quiet && grown > worthReleasing+b.Objects/4
}
