package conn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAPeakIsForgotten(t *testing.T) {
	var p peak
	p.note(time.Second, 900)
	p.note(time.Second, 5)
	p.note(3*time.Second, 70)
	assert.Equal(t, int64(900), p.recent(8*time.Second))
	assert.Equal(t, int64(70), p.recent(9*time.Second))
	p.note(11*time.Second, 1)
	assert.Equal(t, int64(1), p.recent(11*time.Second))
}
