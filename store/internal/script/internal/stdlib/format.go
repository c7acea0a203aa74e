package stdlib

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// directive is one conversion of C's printf.
type directive struct {
	flags     string
	width     int
	precision int // -1 if none is given
	verb      byte
}

func (d directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

func stringFormat(c vm.Call) int {
	format, out := c.StringArg(1), c.NewBuffer()
	defer out.Release()
	c.Scan(len(format))
	for arg := 2; ; {
		literal, rest, found := strings.Cut(format, "%")
		if out.Add(literal); !found {
			return c.Return(out.Value())
		}
		if format, found = strings.CutPrefix(rest, "%"); found {
			out.AddByte('%')
			continue
		}
		if arg > c.Top() {
			return c.BadArgument(arg, "no value")
		}
		var d directive
		d, format = parseDirective(c, rest)
		d.write(c, &out, arg)
		arg++
	}
}

func parseDirective(c vm.Call, text string) (d directive, rest string) {
	const flags, maxDigits = "-+ #0", 2
	if text != "" && text[0] >= 'a' { // most directives are just a letter
		return directive{precision: -1, verb: text[0]}, text[1:]
	}
	rest = strings.TrimLeft(text, flags)
	if d.flags = text[:len(text)-len(rest)]; len(d.flags) > len(flags) {
		c.Fail("invalid format (repeated flags)")
	}
	count := func() int {
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		if rest = rest[len(digits):]; len(digits) > maxDigits {
			c.Fail("invalid format (width or precision too long)")
		}
		n, _ := strconv.Atoi(digits) // none are 0
		return n
	}
	d.width, d.precision = count(), -1
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = count()
	}
	if rest != "" {
		d.verb, rest = rest[0], rest[1:]
	}
	return d, rest
}

func (d directive) write(c vm.Call, out *vm.Buffer, arg int) {
	switch d.verb {
	case 'c':
		start := len(out.Bytes)
		d.pad(out, "", string([]byte{byte(c.IntArg(arg))}), false)
		out.Bytes = out.Bytes[:start+len(upToZero(string(out.Bytes[start:])))]
	case 's':
		const keptWhole = 100 // from this length on, Lua does not pass a string through C
		text := c.StringArg(arg)
		if d.precision >= 0 || len(text) < keptWhole {
			text = upToZero(text[:min(len(text), keptWhole)])
		}
		if d.precision >= 0 {
			text = text[:min(d.precision, len(text))]
		}
		d.pad(out, "", text, false)
	case 'q':
		quote(out, c.StringArg(arg))
	case 'd', 'i':
		n := number.Truncate(c.NumberArg(arg))
		d.writeWhole(out, d.sign(n < 0), strings.TrimPrefix(strconv.FormatInt(n, 10), "-"))
	case 'u', 'o', 'x', 'X':
		n, prefix := number.Unsigned(c.NumberArg(arg)), ""
		if d.has('#') && n != 0 {
			prefix = map[byte]string{'o': "0", 'x': "0x", 'X': "0X"}[d.verb]
		}
		d.writeWhole(out, prefix, fmt.Sprintf("%"+strings.Replace(string(d.verb), "u", "d", 1), n))
	case 'e', 'E', 'f', 'g', 'G':
		d.writeFloat(out, c.NumberArg(arg))
	default:
		c.Fail("invalid option '%%%s' to 'format'", strings.Trim(string([]byte{d.verb}), "\x00"))
	}
}

func (d directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

func (d directive) writeWhole(out *vm.Buffer, prefix, digits string) {
	if d.precision == 0 && digits == "0" {
		digits = ""
	}
	d.pad(out, prefix, strings.Repeat("0", max(d.precision-len(digits), 0))+digits, d.precision < 0)
}

func (d directive) writeFloat(out *vm.Buffer, f float64) {
	const usualPrecision = 6
	if d.precision < 0 {
		d.precision = usualPrecision
	}
	text, special := number.NonFinite(math.Abs(f))
	switch verb := d.verb | ' '; {
	case special:
	case d.has('#'):
		text = fmt.Sprintf("%#.*"+string(verb), d.precision, math.Abs(f))
	case verb == 'g':
		text = string(number.Append(nil, math.Abs(f), max(d.precision, 1)))
	default:
		text = strconv.FormatFloat(math.Abs(f), verb, d.precision, 64)
	}
	if d.verb < 'a' {
		text = strings.ToUpper(text)
	}
	d.pad(out, d.sign(math.Signbit(f)), text, !special)
}

func (d directive) pad(out *vm.Buffer, prefix, body string, takesZeros bool) {
	missing := max(d.width-len(prefix)-len(body), 0)
	var before, between, after int
	switch {
	case d.has('-'):
		after = missing
	case d.has('0') && takesZeros:
		between = missing
	default:
		before = missing
	}
	out.Add(strings.Repeat(" ", before))
	out.Add(prefix)
	out.Add(strings.Repeat("0", between))
	out.Add(body)
	out.Add(strings.Repeat(" ", after))
}

func quote(out *vm.Buffer, s string) {
	out.AddByte('"')
	for i := range len(s) {
		switch s[i] {
		case '"', '\\', '\n':
			out.AddByte('\\')
			out.AddByte(s[i])
		case '\r':
			out.Add(`\r`)
		case 0:
			out.Add(`\000`)
		default:
			out.AddByte(s[i])
		}
	}
	out.AddByte('"')
}
