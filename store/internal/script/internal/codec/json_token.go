package codec

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// kind is a kind of token, or of text that is not one.
type kind uint8

const (
	badToken kind = iota
	badNumber
	badEscape
	badUnicode
	unfinishedString

	objectBegin
	objectEnd
	arrayBegin
	arrayEnd
	colon
	comma
	end

	text // the first scalar
	numeral
	boolean
	null
)

// kindNames are those of cjson's errors.
var kindNames = [...]string{
	badToken: "invalid token", badNumber: "invalid number", badEscape: "invalid escape code",
	badUnicode: "invalid unicode escape code", unfinishedString: "unexpected end of string",
	objectBegin: "T_OBJ_BEGIN", objectEnd: "T_OBJ_END", arrayBegin: "T_ARR_BEGIN", arrayEnd: "T_ARR_END",
	colon: "T_COLON", comma: "T_COMMA", end: "T_END", text: "T_STRING", numeral: "T_NUMBER", boolean: "T_BOOLEAN", null: "T_NULL",
}

var punctuation = [256]kind{0: end, '{': objectBegin, '}': objectEnd, '[': arrayBegin, ']': arrayEnd, ':': colon, ',': comma}

// next reads a token. If that is a scalar, it pushes its value.
func (d *jsonDecoder) next() kind {
	for d.at < len(d.input) && isBlank(d.input[d.at]) {
		d.at++
	}
	d.start = d.at
	rest := d.input[d.at:]
	switch {
	case rest == "":
		return end
	case punctuation[rest[0]] != badToken:
		d.at++
		return punctuation[rest[0]]
	case rest[0] == '"':
		return d.string()
	case strings.HasPrefix(rest, "true"):
		return d.scalar(boolean, vm.True, len("true"))
	case strings.HasPrefix(rest, "false"):
		return d.scalar(boolean, vm.False, len("false"))
	case strings.HasPrefix(rest, "null"):
		return d.scalar(null, vm.Null, len("null"))
	}
	return d.number(rest)
}

func isBlank(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func (d *jsonDecoder) scalar(token kind, value vm.Value, length int) kind {
	d.Push(value)
	d.at += length
	return token
}

// anyNumber matches what C's strtod reads, and foreignNumber the beginnings that JSON does not allow.
var (
	anyNumber     = regexp.MustCompile(`^(?i)[-+]?(0x[\da-f]+(\.[\da-f]*)?(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)`)
	foreignNumber = regexp.MustCompile(`^(?i)(\+|-?(0[x\d]|inf|nan))`)
)

func (d *jsonDecoder) number(rest string) kind {
	looksPlain := rest[0] == '-' || '0' <= rest[0] && rest[0] <= '9'
	switch {
	case !looksPlain && (d.decodeInvalid == off || !foreignNumber.MatchString(rest)):
		return badToken
	case d.decodeInvalid == off && foreignNumber.MatchString(rest):
		return badNumber
	}
	f, length := number.ShortDecimal(rest)
	goesOn := length < len(rest) && (rest[length]|' ' == 'e' || rest[length]|' ' == 'x')
	if length == 0 || goesOn {
		f, length = longNumber(rest)
	}
	if length == 0 {
		return badNumber
	}
	return d.scalar(numeral, vm.Number(f), length)
}

// longNumber reads any number from the start of s, and returns how many bytes it took.
func longNumber(s string) (f float64, length int) {
	// If the number ends where JSON has it end, it needs no regexp.
	spelled := s
	if end := strings.IndexAny(s, ",]} \n\x00"); end >= 0 {
		spelled = s[:end]
	}
	f, ok := number.Parse(spelled)
	if !ok || spelled[len(spelled)-1] < ' ' {
		spelled = anyNumber.FindString(s)
		f, _ = number.Parse(spelled)
	}
	return f, len(spelled)
}

// plainRun moves past the bytes of a string that stand for themselves, and returns them.
func (d *jsonDecoder) plainRun() string {
	rest := d.input[d.at:]
	n := 0
	for n < len(rest) && rest[n] != '"' && rest[n] != '\\' && rest[n] != 0 {
		n++
	}
	d.at += n
	return rest[:n]
}

func (d *jsonDecoder) string() kind {
	d.at++
	run := d.plainRun()
	if strings.HasPrefix(d.input[d.at:], `"`) {
		return d.scalar(text, d.Copy(run), 1)
	}
	out := d.NewBuffer()
	defer out.Release()
	for ; ; run = d.plainRun() {
		out.Add(run)
		rest := d.input[d.at:]
		switch {
		case rest == "" || rest[0] == 0:
			d.start = d.at
			return unfinishedString
		case rest[0] == '"':
			return d.scalar(text, out.Value(), 1)
		}
		r, size, token := unescape(rest)
		if token != text {
			d.start = d.at
			return token
		}
		d.Work(1)
		out.Add(string(r))
		d.at += size
	}
}

// unescape reads the escape with which s begins. Its token is text, unless it is malformed.
func unescape(s string) (r rune, size int, token kind) {
	const unitSize = len(`\u0000`)
	if !strings.HasPrefix(s, `\u`) {
		if len(s) < 2 || strings.IndexByte(escapeLetters, s[1]) < 0 {
			return 0, 0, badEscape
		}
		return rune(escaped[strings.IndexByte(escapeLetters, s[1])]), 2, text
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
		return 0, 0, badUnicode
	}
	return r, size, text
}
