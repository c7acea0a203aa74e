package protocol_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
)

// parse feeds input to a Parser in pieces of the given size.
func parse(input string, piece int) (requests [][]string, err error) {
	var parser protocol.Parser
	var buf []byte
	for input != "" {
		size := min(piece, len(input))
		buf, input = append(buf, input[:size]...), input[size:]
		for {
			args, n, err := parser.Next(buf, nil)
			if err != nil {
				return requests, err
			}
			if n == 0 {
				break
			}
			if buf = buf[n:]; len(args) == 0 {
				continue
			}
			words := make([]string, len(args))
			for i, arg := range args {
				words[i] = string(arg)
			}
			requests = append(requests, words)
		}
	}
	return requests, nil
}

var requests = []struct {
	input string
	want  [][]string
	err   string
}{
	{input: "*2\r\n$3\r\nGET\r\n$0\r\n\r\nPING\r\n", want: [][]string{{"GET", ""}, {"PING"}}},
	{input: "*1\r\n$12\r\nhello\r\nworld\r\n", want: [][]string{{"hello\r\nworld"}}},
	{input: "\r\n*0\r\n*-1\r\n \t\nPING\n", want: [][]string{{"PING"}}},
	{input: `set k"a b" "\x41\n\"\xzz" 'it\'s\n' ""` + "\r\n", want: [][]string{{"set", "ka b", "A\n\"xzz", `it's\n`, ""}}},
	{input: "$3 x\r\n", want: [][]string{{"$3", "x"}}},
	{input: "*1000000\r\n$536870912\r\nabc"},
	{input: "get \"k\r\n", err: "unbalanced quotes"},
	{input: "get \"k\"x\r\n", err: "unbalanced quotes"},
	{input: "*2000000000\r\n", err: "invalid multibulk length"},
	{input: "*\n", err: "invalid multibulk length"},
	{input: "*" + strings.Repeat("1", 40), err: "invalid multibulk length"},
	{input: "*1\r\n$-2\r\n", err: "invalid bulk length"},
	{input: "*1\r\n$9223372036854775807\r\n", err: "invalid bulk length"},
	{input: "*1\r\n$536870913\r\n", err: "invalid bulk length"},
	{input: "*1\r\n$1\r\nabc\r\n", err: "invalid bulk length"},
	{input: "PING\r\n*1\r\n:1\r\n", want: [][]string{{"PING"}}, err: "expected '$', got ':'"},
}

func TestParser(t *testing.T) {
	for _, c := range requests {
		for _, piece := range []int{1, 3, len(c.input)} {
			got, err := parse(c.input, piece)
			assert.Equal(t, c.want, got, "%q", c.input)
			if c.err == "" {
				require.NoError(t, err, "%q", c.input)
			} else {
				require.ErrorContains(t, err, c.err, "%q", c.input)
			}
		}
	}
	_, err := parse(strings.Repeat("a", protocol.MaxInline+1), 100)
	require.ErrorContains(t, err, "too big inline request")
}

func FuzzParser(f *testing.F) {
	for _, c := range requests {
		f.Add(c.input, uint8(2))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		whole, wholeErr := parse(input, len(input))
		pieces, piecesErr := parse(input, int(piece)+1)
		require.Equal(t, whole, pieces)
		require.Equal(t, wholeErr, piecesErr)
		for _, words := range whole {
			args := make([][]byte, len(words))
			for i, word := range words {
				args[i] = []byte(word)
			}
			again, err := parse(string(protocol.AppendCommand(nil, args...)), 7)
			require.NoError(t, err)
			require.Equal(t, [][]string{words}, again)
		}
	})
}

func TestWriter(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: "*2\r\n*1\r\n*3\r\n$-1\r\n*-1\r\n:1\r\n$3\r\n1.5\r\n$2\r\nhi\r\n$3\r\n-12\r\n-ERR a  +b\r\n",
		true:  "%1\r\n~1\r\n>3\r\n_\r\n_\r\n#t\r\n,1.5\r\n=6\r\ntxt:hi\r\n$3\r\n-12\r\n-ERR a  +b\r\n",
	} {
		w := protocol.Writer{Resp3: resp3}
		write := func() {
			w.Buf = w.Buf[:0]
			w.Map(1)
			w.Set(1)
			w.Push(3)
			w.Null()
			w.NullArray()
			w.Bool(true)
			w.Double(1.5)
			w.Verbatim("hi")
			w.BulkInt(-12)
			w.Error("ERR a\r\n+b")
		}
		assert.Zero(t, testing.AllocsPerRun(10, write))
		assert.Equal(t, want, string(w.Buf))
	}
}

func TestParseInt(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "-7": -7, "9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64} {
		got, ok := protocol.ParseInt([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "-", "-0", "+1", "01", " 1", "1.0", "9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		_, ok := protocol.ParseInt([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestFloats(t *testing.T) {
	for text, want := range map[string]string{
		"3.0": "3", "0x10": "16", "+Inf": "inf", "-infinity": "-inf", ".5": "0.5", "0e5": "0", "1e18": "1000000000000000000",
		"1e19": "1e+19", "12345678901234567890": "12345678901234567000", "0.000001": "0.000001", "1e-7": "1e-7",
		"0.00012345": "1.2345e-4", "0.0012345678": "0.0012345678", "12345.1234567": "1.23451234567e+4", "1.5e300": "1.5e+300",
	} {
		f, ok := protocol.ParseFloat([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, string(protocol.AppendFloat(nil, f)))
	}
	for _, text := range []string{"", " 1", "1 ", "nan", "1e400", "1e-400", "1_0", "one"} {
		_, ok := protocol.ParseFloat([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestStringsOfAnyLengthAreWrittenAndReadBack(t *testing.T) {
	lengths := []int{64<<10 - 1, 64 << 10, 3 << 20}
	for n := range 1100 {
		lengths = append(lengths, n)
	}
	for _, n := range lengths {
		text := strings.Repeat("x", n)
		w := protocol.Writer{Spare: func(capacity int) []byte { return make([]byte, 0, capacity) }}
		w.Array(2)
		w.Bulk([]byte(text))
		w.BulkString(text)
		require.Equal(t, fmt.Sprintf("*2\r\n$%[1]d\r\n%[2]s\r\n$%[1]d\r\n%[2]s\r\n", n, text), string(w.Buf))
		args, _, err := new(protocol.Parser).Next(w.Buf, nil)
		require.NoError(t, err)
		require.Equal(t, [][]byte{[]byte(text), []byte(text)}, args)
	}
}

func TestAWholeScoreIsWrittenLikeAnyOther(t *testing.T) {
	for _, f := range []float64{0, math.Copysign(0, -1), 1, -1, 9, 10, 0.5, 999999999, 1e9, math.MaxUint32, math.MaxUint32 + 1, 1e300, math.Inf(1), math.NaN()} {
		var got, want protocol.Writer
		got.Double(f)
		want.Bulk(protocol.AppendFloat(nil, f))
		assert.Equal(t, string(want.Buf), string(got.Buf))
	}
}
