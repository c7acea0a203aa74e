package core

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHotKeysWritesAreSkippedOnlyWhileTheyChangeLittle(t *testing.T) {
	var s streak
	reported := 0
	for i := range 10 * streakLength {
		if !s.skipsWrite(1_000_000+i, 0) {
			reported++
		}
	}
	assert.Equal(t, streakLength+9, reported)
	assert.False(t, s.skipsWrite(2_000_000, 0), "it has grown")
	assert.True(t, s.skipsWrite(2_000_000, 0))
	assert.False(t, s.skipsWrite(2_000_000, 1), "it has a deadline")
	assert.False(t, s.skipsWrite(0, 0), "it is deleted")
}
