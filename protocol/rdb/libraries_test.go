package rdb_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol/rdb"
)

const longestLibrary = 1 << 15

func libraries(payload []byte) (sources []string, err error) {
	for source, err := range rdb.ParseLibraries(payload, longestLibrary) {
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func TestLibrariesAreReadAsTheyWereWritten(t *testing.T) {
	var sources []string
	for _, length := range []int{0, 63, 64, 1<<14 - 1, 1 << 14, longestLibrary} {
		sources = append(sources, strings.Repeat("x", length))
	}
	payload := rdb.AppendLibraries(nil, sources)
	read, err := libraries(payload)
	require.NoError(t, err)
	assert.Equal(t, sources, read)

	payload[100]++
	_, err = libraries(payload)
	assert.ErrorIs(t, err, rdb.ErrChecksum)
}

func TestCompressedLibrary(t *testing.T) {
	read, err := libraries(unchecked("\xf5\xc3\x08\x0f" + "\x01ab" + "\x20\x01" + "\xe0\x01\x00"))
	require.NoError(t, err)
	assert.Equal(t, []string{"ababa" + "aaaaaaaaaa"}, read)
}

func TestBadLibraries(t *testing.T) {
	for body, want := range map[string]error{
		"\x00\x01a":                rdb.ErrUnsupported,
		"\xf5":                     io.ErrUnexpectedEOF,
		"\xf5\x05abc":              io.ErrUnexpectedEOF,
		"\xf5\xc3\x02\x03\x20\x00": rdb.ErrDamaged, // it repeats what is not there
		"\xf5\xc3\x02\x03\x00a":    rdb.ErrDamaged, // it is shorter than it says
		"\xf5\x80\x00\x00\x80\x01" + strings.Repeat("x", longestLibrary+1): rdb.ErrTooLong,
	} {
		_, err := libraries(unchecked(body))
		assert.ErrorIs(t, err, want, "%.20q", body)
	}
}

func FuzzLibraries(f *testing.F) {
	f.Add("\xf5\xc3\x08\x0f\x01ab\x20\x01\xe0\x01\x00\xf5\x01a")
	f.Fuzz(func(t *testing.T, body string) {
		if sources, err := libraries(unchecked(body)); err == nil {
			again, err := libraries(rdb.AppendLibraries(nil, sources))
			require.NoError(t, err)
			require.Equal(t, sources, again)
		}
	})
}
