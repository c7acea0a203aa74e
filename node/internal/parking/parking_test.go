package parking

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/slots"
)

func park(l *Lot, line Line, keys ...string) *Waiter {
	var names [][]byte
	for _, key := range keys {
		names = append(names, []byte(key))
	}
	return l.Park(line, 0, names, false)
}

// woken shows each waiter as ! if it was woken since the last look, or else as a dot.
func woken(waiters ...*Waiter) (picture string) {
	for _, w := range waiters {
		select {
		case <-w.Woken():
			picture += "!"
		default:
			picture += "."
		}
	}
	return picture
}

func TestAChangeWakesTheHeadOfEachLine(t *testing.T) {
	var l Lot
	all := []*Waiter{
		park(&l, "list", "k", "j", "k"), park(&l, "list", "k"), park(&l, "list", "k"), park(&l, "list", "j"),
		park(&l, "zset", "k"), park(&l, NoLine, "k"), park(&l, NoLine, "k"),
	}
	l.Changed(slots.Of("k"), 0, []byte("{k}other"))
	assert.Equal(t, ".......", woken(all...))
	l.Changed(slots.Of("k"), 0, []byte("k"))
	assert.Equal(t, "!...!!!", woken(all...))

	l.Leave(all[0])
	assert.Equal(t, ".!.!...", woken(all...), "its turn passes on under both keys")
	l.WakeAll(func(slot int) bool { return slot == slots.Of("k") })
	assert.Equal(t, ".!!.!!!", woken(all...))
	l.Leave(all[2])
	assert.Equal(t, ".......", woken(all...), "it had no turn to pass on")

	for _, i := range []int{1, 3, 4, 5, 6} {
		l.Leave(all[i])
	}
	assert.Zero(t, l.Keys())
	assert.Zero(t, l.busy[slots.Of("k")%buckets].Load())
}
