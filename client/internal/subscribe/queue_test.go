package subscribe

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAGapStandsWhereverAFullQueueHasDroppedMessages(t *testing.T) {
	var q queue
	third := make([]byte, maxQueued/3-1000)
	add := func(topic string, labels ...string) {
		for _, label := range labels {
			q.add(Message{Topic: topic, Channel: label, Payload: third})
		}
	}
	add("a", "1", "2", "3", "lost", "lost")
	add("b", "lost")
	assert.Equal(t, "1", q.take().Channel)
	add("a", "4", "lost")
	var got []string
	for m := q.take(); m != nil; m = q.take() {
		got = append(got, m.Topic+m.Channel)
	}
	assert.Equal(t, []string{"a2", "a3", "a", "b", "a4", "a"}, got)
	assert.Zero(t, q.size)
	assert.Empty(t, q.lastGap)

	q.add(Message{Payload: make([]byte, maxQueued)})
	assert.False(t, q.take().Gap, "an empty queue takes a message of any size")
}
