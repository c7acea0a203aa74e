package resp

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func text(s string) Value { return Value{Kind: Text, Bytes: []byte(s)} }

var replies = map[string]Value{
	"+OK\r\n":                        text("OK"),
	"$0\r\n\r\n":                     text(""),
	"$4\r\na\r\nb\r\n":               text("a\r\nb"),
	"=6\r\ntxt:hi\r\n":               text("hi"),
	",0.5\r\n":                       text("0.5"),
	":-7\r\n":                        {Kind: Int, Int: -7},
	"#t\r\n":                         {Kind: Int, Int: 1},
	"_\r\n":                          {},
	"$-1\r\n":                        {},
	"*-1\r\n":                        {},
	"-ERR no\r\n":                    {Kind: Error, Bytes: []byte("ERR no")},
	"%1\r\n+a\r\n_\r\n":              {Kind: Array, Elems: []Value{text("a"), {}}},
	">1\r\n~1\r\n+a\r\n":             {Kind: Push, Elems: []Value{{Kind: Array, Elems: []Value{text("a")}}}},
	"|1\r\n+note\r\n:1\r\n+real\r\n": text("real"),
}

func TestRepliesAreReadWholeOrNotAtAll(t *testing.T) {
	for wire, want := range replies {
		got, err := NewReader(iotest.OneByteReader(strings.NewReader(wire))).Read()
		require.NoError(t, err, "%q", wire)
		assert.Equal(t, want, got, "%q", wire)
		for cut := range len(wire) {
			_, err := NewReader(strings.NewReader(wire[:cut])).Read()
			assert.Error(t, err, "%q", wire[:cut])
		}
	}
}

func TestRepliesLargerThanTheBuffer(t *testing.T) {
	long := strings.Repeat("0123456789", trustedBytes/2)
	in := NewReader(io.MultiReader(bytes.NewReader(Command(long)), strings.NewReader("+"+long+"\r\n")))
	array, err := in.Read()
	require.NoError(t, err)
	line, err := in.Read()
	require.NoError(t, err)
	assert.True(t, array.At(0).String() == long && line.String() == long)
}

func TestWhatIsNotRESPIsRefused(t *testing.T) {
	for _, wire := range []string{
		"HTTP/1.1 400 Bad Request\r\n", "\r\n", "+OK\n", ":x\r\n", "#x\r\n", "$-2\r\n", "%-1\r\n", "$1\r\nab\r\n",
		"$9223372036854775807\r\n", strings.Repeat("*1\r\n", maxDepth+2),
	} {
		_, err := NewReader(strings.NewReader(wire)).Read()
		assert.ErrorIs(t, err, ErrProtocol, "%.40q", wire)
	}
}

func FuzzCommandsReadBack(f *testing.F) {
	for wire := range replies {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, data string) {
		_, _ = NewReader(strings.NewReader(data)).Read() // must not panic
		got, err := NewReader(bytes.NewReader(Command("SET", data))).Read()
		require.NoError(t, err)
		assert.Equal(t, []Value{text("SET"), text(data)}, got.Elems)
	})
}
