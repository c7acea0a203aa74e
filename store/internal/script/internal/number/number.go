// Package number reads, writes and computes Lua's numbers. Lua leaves these to the C library,
// so they follow C on amd64, which is what most Redis servers run.
package number

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

const (
	// Digits is the precision with which Lua shows a number.
	Digits = 14
	// MaxLength bounds what Append adds for up to 17 digits.
	MaxLength = 32
	// Spaces are the bytes that may surround a number.
	Spaces = " \t\n\v\f\r"
)

// Append appends f as C's %.{digits}g does.
func Append(dst []byte, f float64, digits int) []byte {
	if whole := int64(f); float64(whole) == f && whole != 0 && digits >= Digits && math.Abs(f) < 1e14 {
		return strconv.AppendInt(dst, whole, 10)
	}
	if text, special := NonFinite(f); special {
		return append(dst, text...)
	}
	return strconv.AppendFloat(dst, f, 'g', digits, 64)
}

// NonFinite spells an infinity or a NaN.
func NonFinite(f float64) (text string, special bool) {
	switch {
	case math.IsNaN(f):
		text = "nan"
	case math.IsInf(f, 0):
		text = "inf"
	default:
		return "", false
	}
	if math.Signbit(f) {
		text = "-" + text
	}
	return text, true
}

// Parse reads all of s as C's strtod does.
func Parse(s string) (float64, bool) {
	if f, length := ShortDecimal(s); length > 0 && length == len(s) {
		return f, true
	}
	s, _, _ = strings.Cut(s, "\x00")
	s = strings.Trim(s, Spaces)
	unsigned := strings.TrimLeft(s, "+-")
	isHex := len(unsigned) > 1 && unsigned[1]|' ' == 'x'
	switch {
	case len(s)-len(unsigned) > 1 || strings.Contains(s, "_"):
		return 0, false
	case strings.EqualFold(unsigned, "nan") && s[0] == '-':
		return math.Copysign(math.NaN(), -1), true
	case strings.EqualFold(unsigned, "nan"):
		return math.NaN(), true
	case isHex && !strings.ContainsAny(s, "pP"):
		s += "p0" // Go insists on an exponent
	}
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// ShortDecimal reads a number such as -12.5 from the start of s, and returns how many bytes it
// took. That is 0 if there is none, or if it has too many digits for this quick way.
func ShortDecimal(s string) (f float64, length int) {
	// Up to here the digits and their power of ten are both exact, so one division rounds correctly.
	const maxDigits = 15
	unsigned, negative := strings.CutPrefix(s, "-")
	var mantissa int64
	digits, point, end := 0, -1, 0
	for ; end < len(unsigned) && digits <= maxDigits; end++ {
		if c := unsigned[end]; '0' <= c && c <= '9' {
			mantissa = mantissa*10 + int64(c-'0')
			digits++
		} else if c == '.' && point < 0 {
			point = digits
		} else {
			break
		}
	}
	if digits == 0 || digits > maxDigits {
		return 0, 0
	}
	f = float64(mantissa)
	if point >= 0 {
		f /= math.Pow10(digits - point)
	}
	if negative {
		return -f, end + 1
	}
	return f, end
}

// Truncate converts as a C cast does on amd64, whatever the processor.
func Truncate(f float64) int64 {
	if f >= -(1<<63) && f < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// Unsigned is Truncate for a cast to an unsigned type.
func Unsigned(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(Truncate(f-(1<<63))) ^ 1<<63
	}
	return uint64(Truncate(f))
}

// Mod is Lua's % operator.
func Mod(a, b float64) float64 {
	return a - float64(math.Floor(a/b)*b) // the conversion forbids a fused multiply-add, which rounds otherwise
}

// Invalid returns the NaN that the processor makes of an invalid operation. It prints as -nan.
func Invalid() float64 { return math.Copysign(math.NaN(), -1) }
