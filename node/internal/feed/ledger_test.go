package feed

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func following(t *testing.T, limit int) *ledger {
	l := newLedger(true, limit)
	l.add(slots.Range{First: 1, Last: 2})
	for _, want := range []int{1, 2} {
		slot, found := l.begin()
		require.True(t, found)
		require.Equal(t, want, slot)
		l.finish(slot)
	}
	return l
}

func TestASlotWhoseChangesFindNoRoomIsLost(t *testing.T) {
	l := following(t, 10*nameBytes)
	for range 100 {
		l.note(1, 0, []byte("the same"))
	}
	for i := range 100 {
		l.note(2, 0, []byte(strconv.Itoa(i)))
		require.LessOrEqual(t, l.noted, l.limit)
	}
	l.add(slots.Range{First: 2, Last: 2})
	assert.Equal(t, []int{2}, l.settle(), "it cannot be added before its loss is known")
	assert.Len(t, l.take(1), 1)
	assert.Zero(t, l.noted)

	l.add(slots.Range{First: 1, Last: 2})
	slot, _ := l.begin()
	assert.Equal(t, 2, slot)
	_, found := l.begin()
	assert.False(t, found)
}

func TestASlotThatKeepsChangingLetsOthersPass(t *testing.T) {
	l := following(t, maxNoted)
	l.note(1, 0, []byte("a"))
	l.note(2, 0, []byte("b"))
	for _, want := range []int{1, 2, 1} {
		slot, _, _ := l.oldest()
		assert.Equal(t, want, slot)
		l.take(slot)
		l.note(1, 0, []byte("a"))
	}
}
