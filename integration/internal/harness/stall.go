package harness

import (
	"sync"
	"sync/atomic"
	"time"
)

// stalls sums the time for which the machine has kept this process, and so presumably its
// servers, from running. Servers that are starved rightly hold elections.
var stalls = sync.OnceValue(func() *atomic.Int64 {
	const tick = 20 * time.Millisecond
	total := new(atomic.Int64)
	go func() {
		for last := time.Now(); ; {
			time.Sleep(tick)
			now := time.Now()
			if late := now.Sub(last) - tick; late > tick {
				total.Add(int64(late))
			}
			last = now
		}
	}()
	return total
})

// stopwatch measures time with the stalls set apart.
type stopwatch struct {
	start  time.Time
	before int64
}

func startStopwatch() stopwatch { return stopwatch{time.Now(), stalls().Load()} }

func (s stopwatch) stalled() time.Duration { return time.Duration(stalls().Load() - s.before) }
func (s stopwatch) running() time.Duration { return time.Since(s.start) - s.stalled() }

// reportStalls has a failed test say how starved it was.
func reportStalls(t T) {
	watch := startStopwatch()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the machine stalled this test for %v, and ran it for %v",
				watch.stalled().Round(time.Millisecond), watch.running().Round(time.Millisecond))
		}
	})
}
