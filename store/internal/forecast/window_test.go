package forecast

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWindowIsTheLaterHalfAndAtMostAnHour(t *testing.T) {
	var w window
	var now totals
	pass := func(d time.Duration, readsPerSecond int64) totals {
		for range d / time.Second {
			w.advance(now)
			now.at, now.reads = now.at+1000, now.reads+readsPerSecond
			assert.Less(t, len(w.marks), 100)
		}
		return w.counted()
	}
	assert.InEpsilon(t, 300_000, pass(10*time.Minute, 1000).reads, 0.05)
	assert.InEpsilon(t, 3_600_000, pass(5*time.Hour, 1000).reads, 0.05)
	assert.Zero(t, pass(62*time.Minute, 0).reads)
}
