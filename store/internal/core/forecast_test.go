package core

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/store/internal/forecast"
)

func TestAHotKeysWritesAreSkippedOnlyWhileTheyChangeLittle(t *testing.T) {
	var s streak
	reported := 0
	for i := range 10 * streakLength {
		if !s.skipsWrite(forecast.Key{Size: 1_000_000 + i}) {
			reported++
		}
	}
	assert.Equal(t, streakLength+9, reported)
	assert.False(t, s.skipsWrite(forecast.Key{Size: 2_000_000}), "it has grown")
	assert.True(t, s.skipsWrite(forecast.Key{Size: 2_000_000}))
	assert.False(t, s.skipsWrite(forecast.Key{Size: 2_000_000, Deadline: 1}), "it has a deadline")
	assert.False(t, s.skipsWrite(forecast.Key{}), "it is deleted")
}
