package payload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const limit = 1 << 15

func readAll(payload []byte) (sources []string, err error) {
	for source, err := range Read(payload, limit) {
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// unchecked ends a body with a version, and no checksum.
func unchecked(body string) []byte { return append([]byte(body), 14, 0, 0, 0, 0, 0, 0, 0, 0, 0) }

func TestWhatIsMadeIsRead(t *testing.T) {
	var sources []string
	for _, length := range []int{0, 63, 64, 1<<14 - 1, 1 << 14, limit} {
		sources = append(sources, strings.Repeat("x", length))
	}
	payload := Make(sources)
	read, err := readAll(payload)
	require.NoError(t, err)
	assert.Equal(t, sources, read)

	payload[100]++
	_, err = readAll(payload)
	assert.ErrorIs(t, err, ErrChecksum)
}

func TestCompressedSource(t *testing.T) {
	read, err := readAll(unchecked("\xf5\xc3\x08\x0f" + "\x01ab" + "\x20\x01" + "\xe0\x01\x00"))
	require.NoError(t, err)
	assert.Equal(t, []string{"ababa" + "aaaaaaaaaa"}, read)
}

func TestBadPayloads(t *testing.T) {
	for body, want := range map[string]error{
		"\x00\x01a":                            ErrNotLibrary,
		"\xf5":                                 ErrDamaged,
		"\xf5\x05abc":                          ErrDamaged,
		"\xf5\xc0\x01":                         ErrDamaged,
		"\xf5\xc3\x02\x03\x20\x00":             ErrDamaged, // it repeats what is not there
		"\xf5\xc3\x02\x03\x00a":                ErrDamaged, // it is shorter than it says
		"\xf5\xc3\x00\x80\xff\xff\xff\xff":     ErrTooLong,
		"\xf5\x81" + strings.Repeat("\xff", 8): ErrDamaged,
	} {
		_, err := readAll(unchecked(body))
		assert.ErrorIs(t, err, want, "%q", body)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("\xf5\xc3\x08\x0f\x01ab\x20\x01\xe0\x01\x00\xf5\x01a")
	f.Fuzz(func(t *testing.T, body string) {
		if sources, err := readAll(unchecked(body)); err == nil {
			again, err := readAll(Make(sources))
			require.NoError(t, err)
			require.Equal(t, sources, again)
		}
	})
}
