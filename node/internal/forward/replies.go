package forward

import (
	"bytes"

	"github.com/shoal-cache/shoal/protocol"
)

// Replies pass through an entry node as bytes. This file finds their ends and their parts.

const endOfLine = len("\r\n")

// Scanner finds where messages end, in a time that is linear in their size however they arrive.
// The zero Scanner is ready to use.
type Scanner struct {
	scanned int // bytes that hold whole values, or the heads of aggregates
	missing int // values that the message needs besides the next one
}

// Next returns the length of the message at the start of buf. If it has not arrived
// whole it returns 0, and the next call must pass the same bytes and more.
func (s *Scanner) Next(buf []byte) int {
	for {
		rest := buf[s.scanned:]
		size, elements := bytes.IndexByte(rest, '\n')+1, 0
		if size <= endOfLine {
			return 0
		}
		switch rest[0] {
		case '$', '=':
			if length := Int(rest); length >= 0 {
				size += int(length) + endOfLine
			}
		case '*', '~', '>':
			elements = max(int(Int(rest)), 0)
		case '%':
			elements = 2 * int(Int(rest))
		}
		if size > len(rest) {
			return 0
		}
		s.scanned += size
		if s.missing += elements; s.missing == 0 {
			whole := s.scanned
			s.scanned = 0
			return whole
		}
		s.missing--
	}
}

// Line returns the first line of a value, without its type.
func Line(value []byte) []byte { return value[1 : bytes.IndexByte(value, '\n')-1] }

// Int returns an integer, the length of a string or that of an aggregate. A null of RESP2 has -1.
func Int(value []byte) int64 {
	n, _ := protocol.ParseInt(Line(value))
	return n
}

// Body returns what follows the first line of a value: the elements of an aggregate.
func Body(value []byte) []byte { return value[bytes.IndexByte(value, '\n')+1:] }

// Text returns the bytes of a bulk string, or nil for a null.
func Text(value []byte) []byte {
	body := Body(value)
	if len(body) < endOfLine {
		return nil
	}
	return body[:len(body)-endOfLine]
}

// Elements returns the values in an aggregate.
func Elements(aggregate []byte) (elements [][]byte) {
	var scanner Scanner
	for rest := Body(aggregate); ; {
		n := scanner.Next(rest)
		if n == 0 {
			return elements
		}
		elements, rest = append(elements, rest[:n]), rest[n:]
	}
}

// IsError reports whether a reply is an error.
func IsError(reply []byte) bool { return reply[0] == '-' }

// IsNull reports whether a reply is a null of any kind.
func IsNull(reply []byte) bool {
	return reply[0] == '_' || (reply[0] == '$' || reply[0] == '*') && Int(reply) < 0
}
