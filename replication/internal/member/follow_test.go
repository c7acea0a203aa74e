package member

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALeaderThatKeepsComingBackIsWarnedOfOnce(t *testing.T) {
	var w warning
	after := func(term uint64, seconds int64) bool { return w.isDue(term, time.Unix(seconds, 0), time.Second) }
	assert.True(t, after(2, 0))
	assert.False(t, after(2, 15))
	assert.False(t, after(2, 30), "it has not been calm")
	assert.True(t, after(2, 51))
	assert.True(t, after(3, 52), "another leader")
}
