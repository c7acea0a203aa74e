package descriptors

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func takeAll(s *Share) (n int) {
	for n < 10_000 && s.Take() {
		n++
	}
	return n
}

func TestNodesOfOneProcessLeaveEachOthersReserves(t *testing.T) {
	limit, peers := 1024, 5
	b := NewBudget(func() int { return limit })
	first, second := b.Join(func() int { return Reserve(peers, false) }), b.Join(func() int { return Reserve(0, true) })
	assert.Equal(t, 920, first.Fit().Clients)
	assert.Equal(t, 840, second.Fit().Clients)
	assert.Equal(t, 840+passing, takeAll(first))
	assert.Zero(t, takeAll(second))
	for range 428 {
		first.Return()
	}
	assert.Equal(t, 428, takeAll(second))
	assert.False(t, first.Fit().Overdrawn)

	peers += 10
	assert.Equal(t, Room{Limit: 1024, Clients: 760, Keep: 380, Overdrawn: true}, first.Fit())
	second.Leave()
	assert.Equal(t, 840, first.Fit().Clients)
	limit = 20
	assert.Equal(t, leastClients, first.Fit().Clients)
}
