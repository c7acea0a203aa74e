package collection

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
)

// LooseFloat reads a number as C's strtod does, and as Redis therefore reads the
// ends of a range and what it sorts: nothing is 0, spaces may lead, and a zero byte
// ends it. It refuses NaN. A number that had to become 0 or infinite is not inRange.
func LooseFloat(word []byte) (f float64, inRange, ok bool) {
	if n, isInt := protocol.ParseInt(word); isInt {
		return float64(n), true, true
	}
	if word, _, _ = bytes.Cut(word, []byte{0}); len(word) == 0 {
		return 0, true, true
	}
	word = bytes.TrimLeft(word, " \t\n\v\f\r")
	if f, ok := protocol.ParseFloat(word); ok {
		return f, true, true
	}
	f, err := strconv.ParseFloat(string(word), 64)
	return f, false, (err == nil || errors.Is(err, strconv.ErrRange)) && !math.IsNaN(f) && bytes.IndexByte(word, '_') < 0
}
