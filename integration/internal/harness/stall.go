package harness

import (
	"context"
	"time"
)

// watchStalls has a failed test say how long this process was kept off the processor. Servers
// that are starved for as long as their timeout rightly hold elections.
func watchStalls(t T) {
	const tick = 20 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for ctx.Err() == nil {
			start := time.Now()
			time.Sleep(tick)
			longest = max(longest, time.Since(start)-tick)
		}
		result <- longest
	}()
	t.Cleanup(func() {
		cancel()
		if t.Failed() {
			t.Logf("the machine stalled this test for up to %v at a time", (<-result).Round(time.Millisecond))
		}
	})
}
