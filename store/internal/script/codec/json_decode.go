package codec

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/script/vm"
)

// A token's kind is its name in cjson's errors. Any other kind is the text of an error.
const (
	objectBegin = "T_OBJ_BEGIN"
	objectEnd   = "T_OBJ_END"
	arrayBegin  = "T_ARR_BEGIN"
	arrayEnd    = "T_ARR_END"
	colon       = "T_COLON"
	comma       = "T_COMMA"
	text        = "T_STRING"
	end         = "T_END"

	badToken  = "invalid token"
	badNumber = "invalid number"
)

type token struct {
	kind  string
	at    int
	value vm.Value // of a scalar
}

var punctuation = [256]string{0: end, '{': objectBegin, '}': objectEnd, '[': arrayBegin, ']': arrayEnd, ':': colon, ',': comma}

var literals = map[byte]struct {
	text, kind string
	value      vm.Value
}{'t': {"true", "T_BOOLEAN", lua.LTrue}, 'f': {"false", "T_BOOLEAN", lua.LFalse}, 'n': {"null", "T_NULL", null}}

// jsonDecoder leaves each value on the stack, where it is counted while it grows.
type jsonDecoder struct {
	*jsonSettings
	vm.Call
	input string
	at    int
}

func (s *jsonSettings) decode(c vm.Call) int {
	if c.L.GetTop() != 1 {
		return c.BadArgument(1, "expected 1 argument")
	}
	d := jsonDecoder{jsonSettings: s, Call: c, input: c.StringArg(1)}
	if len(d.input) >= 2 && (d.input[0] == 0 || d.input[1] == 0) {
		return c.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d.value(d.next(), 1)
	d.expect(d.next(), end, "the end")
	return 1
}

func (d *jsonDecoder) expect(t token, kind, name string) {
	if t.kind != kind {
		d.Fail("Expected %s but found %s at character %d", name, t.kind, t.at+1)
	}
}

func (d *jsonDecoder) value(t token, depth int) {
	if t.value != nil {
		d.L.Push(t.value)
		return
	}
	if t.kind != objectBegin {
		d.expect(t, arrayBegin, "value")
	}
	if depth > min(d.decodeDepth, maxDepth) {
		d.Fail("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	table := d.NewList(0)
	d.L.Push(table)
	closer, expected := objectEnd, "comma or object end"
	if t.kind == arrayBegin {
		closer, expected = arrayEnd, "comma or array end"
		if d.markArrays == on {
			table.Metatable = d.Pair(arrayMark, lua.LTrue)
		}
	}
	if t = d.next(); t.kind == closer {
		return
	}
	for i := 1; ; i, t = i+1, d.next() {
		if closer == arrayEnd {
			d.L.Push(vm.Number(i))
		} else {
			d.expect(t, text, "object key string")
			d.L.Push(t.value)
			d.expect(d.next(), colon, "colon")
			t = d.next()
		}
		d.value(t, depth+1)
		d.Set(table, d.L.Get(-2), d.L.Get(-1))
		d.L.Pop(2)
		if t = d.next(); t.kind == closer {
			return
		}
		d.expect(t, comma, expected)
	}
}

func (d *jsonDecoder) next() token {
	rest := strings.TrimLeft(d.input[d.at:], " \t\r\n")
	d.Scan(len(d.input) - d.at - len(rest))
	d.at = len(d.input) - len(rest)
	t := token{kind: end, at: d.at}
	switch {
	case rest == "":
	case punctuation[rest[0]] != "":
		t.kind = punctuation[rest[0]]
		d.at++
	case rest[0] == '"':
		return d.string()
	default:
		if literal, found := literals[rest[0]]; found && strings.HasPrefix(rest, literal.text) {
			t.kind, t.value = literal.kind, literal.value
			d.at += len(literal.text)
			return t
		}
		return d.number(rest)
	}
	return t
}

// anyNumber matches what C's strtod reads, and foreignNumber the beginnings that JSON does not allow.
var (
	anyNumber     = regexp.MustCompile(`^(?i)[-+]?(0x[\da-f]+(\.[\da-f]*)?(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)`)
	foreignNumber = regexp.MustCompile(`^(?i)(\+|-?(0[x\d]|inf|nan))`)
)

func (d *jsonDecoder) number(rest string) token {
	t := token{kind: badToken, at: d.at}
	plain := rest[0] == '-' || '0' <= rest[0] && rest[0] <= '9'
	if plain {
		t.kind = badNumber
	}
	if d.decodeInvalid == off && (!plain || foreignNumber.MatchString(rest)) || !plain && !foreignNumber.MatchString(rest) {
		return t
	}
	// Most numbers are short and decimal, and need no regexp.
	spelled := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789.-"))]
	f, ok := vm.ParseNumber(spelled)
	if after := rest[len(spelled):]; !ok || after != "" && strings.IndexByte("eExX", after[0]) >= 0 {
		spelled = anyNumber.FindString(rest)
		f, ok = vm.ParseNumber(spelled)
	}
	if t.kind = badNumber; ok {
		t.kind, t.value = "T_NUMBER", vm.Number(f)
		d.at += len(spelled)
	}
	return t
}

func (d *jsonDecoder) string() token {
	start, out := d.at, vm.Buffer{Call: d.Call}
	defer out.Release()
	for d.at++; ; {
		rest := d.input[d.at:]
		n := strings.IndexAny(rest, "\"\\\x00")
		if n < 0 {
			n = len(rest)
		}
		switch d.at += n; {
		case n == len(rest) || rest[n] == 0:
			return token{kind: "unexpected end of string", at: d.at}
		case rest[n] == '"' && out.Bytes == nil:
			d.at++
			return token{text, start, vm.Copy(d.Call, rest[:n])}
		case rest[n] == '"':
			d.at++
			out.Add(rest[:n])
			return token{text, start, out.Value()}
		}
		out.Add(rest[:n])
		r, size, problem := unescape(rest[n:])
		if problem != "" {
			return token{kind: problem, at: d.at}
		}
		d.Work(1)
		out.Add(string(r))
		d.at += size
	}
}

// unescape reads the escape with which s begins.
func unescape(s string) (r rune, size int, problem string) {
	const unitSize = len(`\u0000`)
	if !strings.HasPrefix(s, `\u`) {
		if len(s) < 2 || strings.IndexByte(escapeLetters, s[1]) < 0 {
			return 0, 0, "invalid escape code"
		}
		return rune(escaped[strings.IndexByte(escapeLetters, s[1])]), 2, ""
	}
	unit := func(s string) rune {
		if len(s) < unitSize || !strings.HasPrefix(s, `\u`) {
			return -1
		}
		n, err := strconv.ParseUint(s[2:unitSize], 16, 16)
		if err != nil {
			return -1
		}
		return rune(n)
	}
	if r, size = unit(s), unitSize; utf16.IsSurrogate(r) {
		if r, size = utf16.DecodeRune(r, unit(s[unitSize:])), 2*unitSize; r == utf8.RuneError {
			r = -1
		}
	}
	if r < 0 {
		problem = "invalid unicode escape code"
	}
	return r, size, problem
}
