package protocol

import (
	"bytes"
	"math"
	"strconv"
)

// ParseInt reads an integer written the one way Redis accepts: no plus sign,
// spaces or leading zeros.
func ParseInt(b []byte) (int64, bool) {
	if len(b) == 1 && b[0] == '0' {
		return 0, true
	}
	negative := len(b) > 0 && b[0] == '-'
	if negative {
		b = b[1:]
	}
	const maxDigits = 19 // so many cannot overflow a uint64
	if len(b) == 0 || len(b) > maxDigits || b[0] == '0' {
		return 0, false
	}
	var n uint64
	for _, c := range b {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	switch {
	case negative && n <= 1<<63:
		return -int64(n), true
	case n <= math.MaxInt64:
		return int64(n), true
	}
	return 0, false
}

// ParseFloat reads a number as Redis does. It accepts infinities, and refuses
// NaN, spaces, and numbers too large or too small for a float64.
func ParseFloat(b []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(b), 64)
	if err != nil && bytes.ContainsAny(b, "xX") {
		f, err = strconv.ParseFloat(string(b)+"p0", 64) // C needs no exponent in hexadecimal
	}
	if err != nil || math.IsNaN(f) || bytes.IndexByte(b, '_') >= 0 {
		return 0, false
	}
	if f == 0 {
		if end := bytes.IndexAny(b, "eEpP"); end >= 0 {
			b = b[:end]
		}
		if bytes.ContainsAny(b, "123456789") {
			return 0, false
		}
	}
	return f, true
}

// AppendFloat appends the shortest text that reads back as f, switching to an
// exponent where Redis does.
func AppendFloat(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case f == 0 && math.Signbit(f):
		return append(dst, "-0"...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var scratch [32]byte
	text := strconv.AppendFloat(scratch[:0], f, 'e', -1, 64)
	mark := bytes.IndexByte(text, 'e')
	exponent, _ := strconv.Atoi(string(text[mark+1:]))
	decimals := 0
	if point := bytes.IndexByte(text, '.'); point >= 0 {
		decimals = mark - point - 1
	}
	// The last significant digit stands for ten to this power.
	last := exponent - decimals
	if (-7 < last && last < 8) || (last < 0 && -4 < exponent && exponent < 4) {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = append(dst, text[:mark+2]...)
	return append(dst, bytes.TrimLeft(text[mark+2:], "0")...)
}
