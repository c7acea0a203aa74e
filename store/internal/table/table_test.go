package table

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFullSlotRefusesAKey(t *testing.T) {
	var table Table
	m := new(Memory)
	defer m.Discard()
	table.root.depth = prefixBits // as if it had three billion keys
	ref, _ := m.Alloc(16, 0)
	for hash := range uint64(room(maxCells)) {
		_, ok := table.Insert(m, 0, hash<<12, ref, 0)
		require.True(t, ok)
	}
	_, ok := table.Insert(m, 0, 1, ref, 0)
	assert.False(t, ok)
	assert.Equal(t, room(maxCells), table.Len())
}
