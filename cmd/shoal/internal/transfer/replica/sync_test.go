package replica

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSnapshotEndsAtItsMarkHoweverItIsCut(t *testing.T) {
	mark := strings.Repeat("ab", markSize/2)
	data := "REDIS" + mark[:markSize-1] + "end"
	for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
		var got strings.Builder
		require.NoError(t, copyUntil(&got, cut(strings.NewReader(data+mark)), []byte(mark)))
		assert.Equal(t, data, got.String())
		assert.Error(t, copyUntil(io.Discard, cut(strings.NewReader(data+mark[1:])), []byte(mark)))
	}
}
