package transfer

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

// twoParts counts what it is given.
type twoParts struct {
	Nothing
	loaded []int
}

func (*twoParts) Parts() int { return 2 }

func (m *twoParts) Load(part int, _ []byte, _ uint64) error {
	m.loaded = append(m.loaded, part)
	return nil
}

// FuzzSnapshot reads frames that have good checksums. The input separates them with 0xff.
func FuzzSnapshot(f *testing.F) {
	f.Add([]byte("\x01start\xff\x02\x00\x05image\xff\x03\x01\x01\x00\x00\xff\x02\x01\x00\xff\x04{\"index\":1}"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		var file bytes.Buffer
		require.NoError(t, frame.WriteJSON(&file, piecewiseFormat))
		for payload := range bytes.SplitSeq(frames, []byte{0xff}) {
			sealed := append(frame.Begin(nil), payload...)
			frame.Seal(sealed)
			file.Write(sealed)
		}
		var machine twoParts
		if _, err := Receive(&file, &machine, nil); err == nil {
			require.Equal(t, []int{0, 1}, machine.loaded)
		}
	})
}
