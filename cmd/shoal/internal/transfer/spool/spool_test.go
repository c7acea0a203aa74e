package spool

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQueueKeepsOrderAndGivesItsSpaceBack(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	q := NewQueue()
	defer q.Close()
	const chunk, chunks = segmentSize / 4, 6
	for n := range byte(chunks) {
		_, err := q.Write(bytes.Repeat([]byte{n}, chunk))
		require.NoError(t, err)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left, "a killed process would leave these behind")

	buf := make([]byte, chunk)
	for n := range byte(chunks) {
		_, err := q.Read(t.Context(), buf)
		require.NoError(t, err)
		require.Equal(t, chunk, bytes.Count(buf, []byte{n}))
	}
	assert.Len(t, q.segments, 1)
}
