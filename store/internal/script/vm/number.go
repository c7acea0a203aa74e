package vm

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// numberDigits is the precision with which Lua shows a number.
const numberDigits = 14

// AppendNumber appends f as C's %.{digits}g does.
func AppendNumber(dst []byte, f float64, digits int) []byte {
	if text, special := nonFinite(f); special {
		return append(dst, text...)
	}
	if digits == numberDigits && f != 0 && math.Abs(f) < 1e14 && f == math.Trunc(f) {
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var scratch [32]byte
	text := string(strconv.AppendFloat(scratch[:0], f, 'e', digits-1, 64))
	mantissa, suffix, _ := strings.Cut(text, "e")
	if exponent, _ := strconv.Atoi(suffix); exponent >= -4 && exponent < digits {
		return append(dst, trimZeros(strconv.FormatFloat(f, 'f', digits-1-exponent, 64))...)
	}
	return append(append(append(dst, trimZeros(mantissa)...), 'e'), suffix...)
}

func nonFinite(f float64) (text string, special bool) {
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

func trimZeros(decimal string) string {
	if !strings.Contains(decimal, ".") {
		return decimal
	}
	return strings.TrimSuffix(strings.TrimRight(decimal, "0"), ".")
}

const spaces = " \t\n\v\f\r"

// ParseNumber reads all of s as C's strtod does.
func ParseNumber(s string) (float64, bool) {
	s = strings.Trim(s, spaces)
	unsigned := strings.TrimLeft(s, "+-")
	switch {
	case len(s)-len(unsigned) > 1 || strings.Contains(s, "_"):
		return 0, false
	case strings.EqualFold(unsigned, "nan"):
		return math.NaN(), true
	case len(unsigned) > 1 && unsigned[1]|' ' == 'x' && !strings.ContainsAny(s, "pP"):
		s += "p0"
	}
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// ToNumber converts a number, or a string that spells one.
func (c Call) ToNumber(v Value) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		c.Scan(len(v))
		return ParseNumber(string(v))
	}
	return 0, false
}

// Text converts a string or a number.
func Text(v Value) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		var scratch [32]byte
		return string(AppendNumber(scratch[:0], float64(v), numberDigits)), true
	}
	return "", false
}

// ToString is tostring without metamethods.
func ToString(v Value) string {
	if text, ok := Text(v); ok {
		return text
	}
	if _, ok := v.(*lua.LUserData); ok {
		return "userdata: (nil)" // cjson.null is the only one
	}
	return v.String()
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

// BadArgument refuses argument n.
func (c Call) BadArgument(n int, format string, args ...any) int {
	return c.Fail("bad argument #%d to '%s' (%s)", n, c.name, fmt.Sprintf(format, args...))
}

func (c Call) wrongType(n int, want string) {
	got := "no value"
	if n <= c.L.GetTop() {
		got = c.L.Get(n).Type().String()
	}
	c.BadArgument(n, "%s expected, got %s", want, got)
}

// Given reports whether argument n is there and not nil.
func (c Call) Given(n int) bool { return c.L.Get(n) != lua.LNil }

// AnyArg returns argument n, which must be there.
func (c Call) AnyArg(n int) Value {
	if n > c.L.GetTop() {
		c.BadArgument(n, "value expected")
	}
	return c.L.Get(n)
}

// StringArg returns argument n as a string.
func (c Call) StringArg(n int) string {
	text, ok := Text(c.L.Get(n))
	if !ok {
		c.wrongType(n, "string")
	}
	return text
}

// NumberArg returns argument n as a number.
func (c Call) NumberArg(n int) float64 {
	f, ok := c.ToNumber(c.L.Get(n))
	if !ok {
		c.wrongType(n, "number")
	}
	return f
}

// IntArg returns argument n as a whole number, cut to a size that sums cannot overflow.
func (c Call) IntArg(n int) int {
	const most = 1 << 60
	return int(min(max(Truncate(c.NumberArg(n)), -most), most))
}

// IntArgOr is IntArg for an argument that may be left out.
func (c Call) IntArgOr(n, otherwise int) int {
	if c.Given(n) {
		return c.IntArg(n)
	}
	return otherwise
}

func argOf[T Value](c Call, n int, want string) T {
	v, ok := c.L.Get(n).(T)
	if !ok {
		c.wrongType(n, want)
	}
	return v
}

func (c Call) tableArg(n int) *Table            { return argOf[*Table](c, n, "table") }
func (c Call) functionArg(n int) *lua.LFunction { return argOf[*lua.LFunction](c, n, "function") }

// Number returns any number as a Lua value.
func Number[N int | int32 | int64 | uint64 | byte | float64](n N) Value { return lua.LNumber(n) }

// CheckResults refuses to return more values than Lua would.
func (c Call) CheckResults(n int, refusal string) {
	if n >= maxResults {
		c.Fail("%s", refusal)
	}
	c.Work(max(n, 0))
}
