package syntax

import (
	"fmt"
	"math"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// Error is a fault in a chunk's source.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

// lexer holds one token of the source. A copy of it can look ahead.
type lexer struct {
	source    string
	start, at int // the token is source[start:at]
	line      int // on which the token ends
	lastLine  int // on which the token before it ends

	token  Token
	text   string  // of an identifier or a quoted string
	number float64 // of a numeral
}

// fail ends the parse. Parse recovers from it.
func (l *lexer) fail(format string, args ...any) {
	near := l.source[l.start:l.at]
	if near == "" {
		near = eof.String()
	}
	panic(&Error{l.line, fmt.Sprintf(format, args...) + fmt.Sprintf(" near '%.80s'", near)})
}

// peek returns the next byte, or 0 at the end.
func (l *lexer) peek() byte {
	if l.atEnd() {
		return 0
	}
	return l.source[l.at]
}

func (l *lexer) atEnd() bool { return l.at == len(l.source) }

func (l *lexer) skipWhile(fits func(byte) bool) {
	for !l.atEnd() && fits(l.peek()) {
		l.at++
	}
}

func isDigit(c byte) bool   { return '0' <= c && c <= '9' }
func isLetter(c byte) bool  { return c == '_' || 'a' <= c|' ' && c|' ' <= 'z' }
func inName(c byte) bool    { return isLetter(c) || isDigit(c) }
func isNewline(c byte) bool { return c == '\n' || c == '\r' }

// advance moves to the next token.
func (l *lexer) advance() {
	l.lastLine = l.line
	l.skipBlanks()
	l.start = l.at
	switch c, rest := l.peek(), l.source[l.at:]; {
	case rest == "":
		l.token = eof
	case isLetter(c):
		l.word()
	case isDigit(c), c == '.' && len(rest) > 1 && isDigit(rest[1]):
		l.numeral()
	case c == '"', c == '\'':
		l.token, l.text = quoted, l.shortString()
	case l.longBracket() != "":
		l.token, l.text = quoted, l.longString()
	default:
		l.symbol()
	}
}

// skipBlanks skips spaces and comments.
func (l *lexer) skipBlanks() {
	for {
		switch c := l.peek(); {
		case isNewline(c):
			l.newline()
		case strings.IndexByte(number.Spaces, c) >= 0:
			l.at++
		case strings.HasPrefix(l.source[l.at:], "--"):
			l.at += len("--")
			if l.longBracket() != "" {
				l.longString()
			} else {
				l.skipWhile(func(c byte) bool { return !isNewline(c) })
			}
		default:
			return
		}
	}
}

// newline skips one of \n, \r, \r\n and \n\r.
func (l *lexer) newline() {
	first := l.peek()
	l.at++
	if second := l.peek(); isNewline(second) && second != first {
		l.at++
	}
	l.line++
}

func (l *lexer) word() {
	l.skipWhile(inName)
	l.token, l.text = identifier, l.source[l.start:l.at]
	if keyword, found := reserved[l.text]; found {
		l.token = keyword
	}
}

func (l *lexer) symbol() {
	for length := min(len("..."), len(l.source)-l.at); length > 0; length-- {
		if token, found := reserved[l.source[l.at:l.at+length]]; found {
			l.token = token
			l.at += length
			return
		}
	}
	l.at++
	l.fail("unexpected symbol")
}

// numeral takes in all letters and dots that follow, so that 3x and 1..2 are errors.
func (l *lexer) numeral() {
	l.skipWhile(func(c byte) bool { return isDigit(c) || c == '.' })
	if l.peek()|' ' == 'e' {
		l.at++
		if sign := l.peek(); sign == '+' || sign == '-' {
			l.at++
		}
	}
	l.skipWhile(inName)
	value, ok := number.Parse(l.source[l.start:l.at])
	if !ok {
		l.fail("malformed number")
	}
	l.token, l.number = numeral, value
}

func (l *lexer) shortString() string {
	quote := l.peek()
	l.at++
	var text strings.Builder
	for {
		c := l.peek()
		if l.atEnd() || isNewline(c) {
			l.fail("unfinished string")
		}
		l.at++
		switch {
		case c == quote:
			return text.String()
		case c == '\\' && !l.atEnd():
			text.WriteByte(l.escape())
		default:
			text.WriteByte(c)
		}
	}
}

// escape reads what follows a backslash.
func (l *lexer) escape() byte {
	const letters, meanings = "abfnrtv", "\a\b\f\n\r\t\v"
	c := l.peek()
	switch {
	case isNewline(c):
		l.newline()
		return '\n'
	case isDigit(c):
		code := 0
		for end := l.at + 3; l.at < end && isDigit(l.peek()); l.at++ {
			code = code*10 + int(l.peek()-'0')
		}
		if code > math.MaxUint8 {
			l.fail("escape sequence too large")
		}
		return byte(code)
	}
	l.at++
	if i := strings.IndexByte(letters, c); i >= 0 {
		return meanings[i]
	}
	return c
}

// longBracket returns the opening bracket, such as [==[, that comes next, or "".
func (l *lexer) longBracket() string {
	rest := l.source[l.at:]
	if l.peek() != '[' {
		return ""
	}
	after, found := strings.CutPrefix(strings.TrimLeft(rest[1:], "="), "[")
	if !found {
		return ""
	}
	return rest[:len(rest)-len(after)]
}

func (l *lexer) longString() string {
	opener := l.longBracket()
	l.at += len(opener)
	length := strings.Index(l.source[l.at:], strings.ReplaceAll(opener, "[", "]"))
	if length < 0 {
		l.start = l.at - len(opener)
		l.fail("unfinished long string or comment")
	}
	end := l.at + length
	if isNewline(l.peek()) {
		l.newline()
	}
	var text strings.Builder
	for l.at < end {
		if c := l.peek(); isNewline(c) {
			l.newline()
			text.WriteByte('\n')
		} else {
			l.at++
			text.WriteByte(c)
		}
	}
	l.at += len(opener)
	return text.String()
}
