package disk

import (
	"bytes"
	"os"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

// FuzzLog opens a segment whose one frame has a good checksum, with anything after it.
func FuzzLog(f *testing.F) {
	entry := frame.AppendLog(frame.AppendUints(nil, 0), &raft.Log{Index: 1, Term: 1, Data: []byte("data")})
	f.Add(entry, []byte{})
	f.Add(entry, make([]byte, 40))
	f.Add(entry[:3], []byte("torn"))
	folder := Folder{OS{}, f.TempDir()}
	f.Fuzz(func(t *testing.T, payload, tail []byte) {
		var segment bytes.Buffer
		require.NoError(t, frame.WriteJSON(&segment, logFormat))
		sealed := append(frame.Begin(nil), payload...)
		frame.Seal(sealed)
		require.NoError(t, os.WriteFile(folder.segment(1), bytes.Join([][]byte{segment.Bytes(), sealed, tail}, nil), 0o600))
		_, first, _, err := replay(folder)
		if err != nil {
			return
		}
		_, second, torn, err := replay(folder)
		require.NoError(t, err)
		require.False(t, torn, "the first opening cuts a torn tail")
		require.Equal(t, first, second)
	})
}
