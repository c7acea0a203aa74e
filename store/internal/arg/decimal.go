package arg

import (
	"bytes"
	"math/big"

	"github.com/shoal-cache/shoal/protocol"
)

// INCRBYFLOAT and its kin count in x86's 80-bit floats, as Redis does there, which
// is why 0.1 and 0.2 make 0.3.
const (
	extendedBits   = 64
	maxExponent    = 16384
	minExponent    = -16444
	maxFloatLength = 5 << 10
)

// The errors of the commands that count.
const (
	ErrOverflow  protocol.Error = "ERR increment or decrement would overflow"
	ErrNotFinite protocol.Error = "ERR increment would produce NaN or Infinity"
)

// AddInts returns a + b, unless that overflows.
func AddInts(a, b int64) (sum int64, ok bool) { return a + b, a+b > a == (b > 0) }

// Extended reads an 80-bit float. It accepts infinities, and refuses NaN.
func Extended(text []byte) (*big.Float, bool) {
	f := new(big.Float).SetPrec(extendedBits)
	if n, ok := protocol.ParseInt(text); ok {
		return f.SetInt64(n), true
	}
	if len(text) >= maxFloatLength || bytes.ContainsRune(text, '_') {
		return nil, false
	}
	text = bytes.ToLower(text)
	base := 10
	switch digits := bytes.TrimLeft(text, "+-"); {
	case len(text) > len(digits)+1:
		return nil, false
	case string(digits) == "inf", string(digits) == "infinity":
		return f.SetInf(text[0] == '-'), true
	case bytes.HasPrefix(digits, []byte("0x")):
		base = 0
	case bytes.ContainsRune(digits, 'p'):
		return nil, false
	}
	if _, _, err := f.Parse(string(text), base); err != nil || f.IsInf() {
		return nil, false
	}
	exponent := f.MantExp(nil)
	return f, minExponent <= exponent && exponent <= maxExponent
}

// AddExtended returns a + b, unless that is not finite.
func AddExtended(a, b *big.Float) (sum *big.Float, ok bool) {
	if a.IsInf() || b.IsInf() {
		return nil, false
	}
	sum = new(big.Float).SetPrec(extendedBits).Add(a, b)
	return sum, Finite(sum)
}

// Finite reports whether 80 bits can hold a number.
func Finite(f *big.Float) bool { return !f.IsInf() && f.MantExp(nil) <= maxExponent }

// AppendExtended appends a finite number with up to 17 decimals, and no exponent.
func AppendExtended(dst []byte, f *big.Float) []byte {
	text := bytes.TrimSuffix(bytes.TrimRight(f.Append(nil, 'f', 17), "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return append(dst, text...)
}
