package protocol

import (
	"encoding/hex"
	"strings"
)

// SplitLine appends the words of an inline request, or of a line of redis.conf,
// to words. Double quotes allow \n, \r, \t, \b, \a and \xNN; single quotes allow
// only \'. It reports false if a quote is left open or is not followed by a space.
// Words without quotes point into line.
func SplitLine(words [][]byte, line []byte) ([][]byte, bool) {
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return words, true
		}
		end := 0
		for end < len(line) && !isSpace(line[end]) && line[end] != '"' && line[end] != '\'' {
			end++
		}
		word := line[:end:end]
		if line = line[end:]; len(line) > 0 && !isSpace(line[0]) {
			var closed bool
			word, line, closed = unquote(word, line)
			if !closed || (len(line) > 0 && !isSpace(line[0])) {
				return words, false
			}
		}
		words = append(words, word)
	}
}

func isSpace(c byte) bool { return c == ' ' || ('\t' <= c && c <= '\r') }

// unquote appends the quoted text at the start of line to word.
func unquote(word, line []byte) (whole, rest []byte, closed bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		c := line[i]
		switch {
		case c == quote:
			return word, line[i+1:], true
		case c != '\\' || i+1 == len(line):
		case quote == '"':
			var size int
			c, size = unescape(line[i+1:])
			i += size
		case line[i+1] == quote:
			c = quote
			i++
		}
		word = append(word, c)
	}
	return word, nil, false
}

// unescape reads what follows a backslash.
func unescape(text []byte) (c byte, size int) {
	if text[0] == 'x' && len(text) >= 3 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", text[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return text[0], 1
}
