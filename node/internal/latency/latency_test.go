package latency

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPercentilesAreWithinAnEighth(t *testing.T) {
	for took := 200 * time.Nanosecond; took < time.Minute; took += took / 7 {
		var h Histogram
		h.Add(0, 98)
		h.Add(took, 1)
		h.Add(time.Hour, 1)
		var d Distribution
		d.Include(&h)
		assert.Equal(t, unit, d.Percentile(50))
		assert.Greater(t, d.Percentile(99), took)
		assert.LessOrEqual(t, d.Percentile(99), took+took/8)
	}
}

func TestSteps(t *testing.T) {
	var h Histogram
	for _, nanos := range []time.Duration{100, 900, 3000, 4000, 60_000} {
		h.Add(nanos, 2)
	}
	var d Distribution
	d.Include(&h)
	assert.Equal(t, []Step{{1, 4}, {4, 8}, {64, 10}}, d.Steps())
}

func TestSpikesKeepTheWorstOfEachRecentSecond(t *testing.T) {
	var s Spikes
	s.Add("e", time.Unix(0, 0), time.Second)
	for second := range int64(2 * maxSamples) {
		s.Add("e", time.Unix(second, 0), 7*time.Millisecond)
		s.Add("e", time.Unix(second, 1), 3*time.Millisecond)
	}
	h, _ := s.Of("e")
	assert.Len(t, h.Samples, maxSamples)
	assert.Equal(t, Sample{maxSamples, 7}, h.Samples[0])
	assert.EqualValues(t, 1000, h.Worst)
	assert.Equal(t, 1, s.Clear([]string{"e", "other"}))
}
