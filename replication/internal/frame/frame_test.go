package frame

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sealed(payload []byte) []byte {
	f := append(Begin(nil), payload...)
	Seal(f)
	return f
}

func TestFramesComeBackInOrder(t *testing.T) {
	payloads := [][]byte{[]byte("first"), {}, bytes.Repeat([]byte{7}, MaxPayload), []byte("last")}
	var stream bytes.Buffer
	for _, p := range payloads {
		stream.Write(sealed(p))
	}
	var buf []byte
	var err error
	for _, want := range payloads {
		buf, err = Read(&stream, buf)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, buf))
	}
	_, err = Read(&stream, buf)
	assert.ErrorIs(t, err, io.EOF)
}

func TestDamageIsNeverTakenForATornEnd(t *testing.T) {
	whole := sealed([]byte("a payload"))
	for bit := range 8 * len(whole) {
		damaged := slices.Clone(whole)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := Read(bytes.NewReader(damaged), nil)
		require.ErrorIs(t, err, ErrDamaged, "bit %d", bit)
	}
	for size := 1; size < len(whole); size++ {
		_, err := Read(bytes.NewReader(whole[:size]), nil)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "cut to %d bytes", size)
	}
	for name, data := range map[string][]byte{"zeros": make([]byte, 64), "too long": sealed(make([]byte, MaxPayload+1))} {
		_, err := Read(bytes.NewReader(data), nil)
		assert.ErrorIs(t, err, ErrDamaged, name)
	}
}

func TestFormatRefusesAnotherNameOrVersion(t *testing.T) {
	expect := func(written Format) error {
		var stream bytes.Buffer
		require.NoError(t, WriteJSON(&stream, written))
		return Format{"log", 1}.Expect(&stream)
	}
	assert.NoError(t, expect(Format{"log", 1}))
	assert.EqualError(t, expect(Format{"log", 2}), `found "log" version 2, and this build reads "log" version 1`)
	assert.ErrorContains(t, expect(Format{"copy", 1}), `found "copy"`)
}

func TestFieldsReportWhatIsMissingOrUnknown(t *testing.T) {
	l := raft.Log{Index: 1 << 40, Term: 300, Type: raft.LogBarrier, Data: []byte("data")}
	whole := AppendLog(AppendUints(nil, Bit(true)), &l)
	f := Fields{Rest: whole}
	assert.True(t, f.Bool())
	assert.Equal(t, l, f.Log())
	require.NoError(t, f.Err())

	l.Type = 99
	malformed := [][]byte{AppendLog([]byte{1}, &l), AppendUints(nil, 1, 1, 1, 0, 1<<63)}
	for size := range whole {
		malformed = append(malformed, whole[:size])
	}
	for _, payload := range malformed {
		f := Fields{Rest: payload}
		f.Bool()
		f.Log()
		assert.ErrorIs(t, f.Err(), ErrDamaged, "%x", payload)
	}
}
