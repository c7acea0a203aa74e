// Package protocol reads Redis requests and writes RESP2 and RESP3 replies. It does no I/O.
//
// Invariants:
//   - No text given to a Writer can end its reply early or forge another.
//   - A Parser takes time linear in its input however that is cut into pieces,
//     and reserves nothing for a length that is only declared.
package protocol

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// Writer appends replies to Buf, allocating only to grow it. RESP3's types are
// written as their RESP2 stand-ins unless Resp3 is set.
type Writer struct {
	Buf   []byte
	Resp3 bool
	// Spare, if set, is asked for an empty buffer of at least that capacity when a long string does not fit into Buf.
	Spare func(capacity int) []byte
}

const (
	// shortString is the length below which a string is written without formatting a number.
	shortString = 1000
	// longString is the length from which Spare is asked.
	longString = 64 << 10
)

// OK writes the status OK.
func (w *Writer) OK() { w.Buf = append(w.Buf, "+OK\r\n"...) }

// Simple writes a status. Line breaks in s become spaces.
func (w *Writer) Simple(s string) { w.line('+', s) }

// Error writes an error from its whole text, such as "ERR syntax error". Line
// breaks in text become spaces.
func (w *Writer) Error(text string) { w.line('-', text) }

func (w *Writer) line(kind byte, s string) {
	start := len(w.Buf)
	w.Buf = append(append(w.Buf, kind), s...)
	for i := start; i < len(w.Buf); i++ {
		if w.Buf[i] == '\r' || w.Buf[i] == '\n' {
			w.Buf[i] = ' '
		}
	}
	w.Buf = append(w.Buf, '\r', '\n')
}

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Buf = redcon.AppendInt(w.Buf, n) }

// Bulk writes a binary-safe string. A nil b is the empty string.
func (w *Writer) Bulk(b []byte) {
	if len(b) < shortString {
		w.Buf = appendShort(w.Buf, b)
		return
	}
	need := len(w.Buf) + maxHeader + len(b) + len("\r\n")
	if w.Spare != nil && len(b) >= longString && need > cap(w.Buf) {
		w.Buf = Append(w.Spare(need+len(w.Buf)/4), w.Buf)
	}
	w.Buf = append(strconv.AppendInt(append(w.Buf, '$'), int64(len(b)), 10), '\r', '\n')
	w.Buf = append(Append(w.Buf, b), '\r', '\n')
}

// BulkString writes a binary-safe string.
func (w *Writer) BulkString(s string) {
	if len(s) < shortString {
		w.Buf = appendShort(w.Buf, s)
	} else {
		w.Buf = redcon.AppendBulkString(w.Buf, s)
	}
}

// appendShort is redcon.AppendBulk for a length of up to three digits. In a reply of many
// short strings, formatting the lengths would cost more than copying the bytes.
func appendShort[S string | []byte](dst []byte, s S) []byte {
	switch n := uint(len(s)); {
	case n < 10:
		dst = append(dst, '$', '0'+byte(n), '\r', '\n')
	case n < 100:
		dst = append(dst, '$', '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	default:
		dst = append(dst, '$', '0'+byte(n/100), '0'+byte(n/10%10), '0'+byte(n%10), '\r', '\n')
	}
	return append(append(dst, s...), '\r', '\n')
}

// BulkInt writes n in decimal, as a string.
func (w *Writer) BulkInt(n int64) {
	var digits [20]byte
	w.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// Null writes the absence of a string.
func (w *Writer) Null() { w.either("$-1\r\n", "_\r\n") }

// NullArray writes the absence of an array.
func (w *Writer) NullArray() { w.either("*-1\r\n", "_\r\n") }

// Bool writes a boolean, which RESP2 shows as 1 or 0.
func (w *Writer) Bool(b bool) {
	if b {
		w.either(":1\r\n", "#t\r\n")
	} else {
		w.either(":0\r\n", "#f\r\n")
	}
}

func (w *Writer) either(resp2, resp3 string) {
	if w.Resp3 {
		w.Buf = append(w.Buf, resp3...)
	} else {
		w.Buf = append(w.Buf, resp2...)
	}
}

// Array begins an array, whose n elements must follow.
func (w *Writer) Array(n int) { w.Buf = redcon.AppendArray(w.Buf, n) }

// Map begins a map, whose keys and values must follow in turn.
func (w *Writer) Map(pairs int) { w.aggregate('%', pairs, 2*pairs) }

// Set begins a set, whose n members must follow.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push begins a message that answers no request, whose n elements must follow.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, flat int) {
	if !w.Resp3 {
		w.Array(flat)
		return
	}
	start := len(w.Buf)
	w.Array(n)
	w.Buf[start] = kind
}

// Double writes a floating-point number, which RESP2 shows as a string.
func (w *Writer) Double(f float64) {
	if whole := uint32(f); f > 0 && float64(whole) == f && !w.Resp3 {
		w.bulkWhole(whole)
		return
	}
	var digits [32]byte
	text := AppendFloat(digits[:0], f)
	if !w.Resp3 {
		w.Bulk(text)
		return
	}
	w.Buf = append(append(append(w.Buf, ','), text...), '\r', '\n')
}

// bulkWhole is BulkInt for the usual score. It writes from the last byte to the first, so that one copy is enough.
func (w *Writer) bulkWhole(n uint32) {
	var room [len("$10\r\n4294967295\r\n")]byte
	end := len(room) - len("\r\n")
	copy(room[end:], "\r\n")
	start := putDigits(room[:end], n)
	length := end - start
	start -= copy(room[start-len("\r\n"):], "\r\n")
	start = putDigits(room[:start], uint32(length)) - 1
	room[start] = '$'
	w.Buf = append(w.Buf, room[start:]...)
}

// putDigits writes n, which is not 0, at the end of dst, and returns where it starts.
func putDigits(dst []byte, n uint32) (start int) {
	for start = len(dst); n > 0; n /= 10 {
		start--
		dst[start] = '0' + byte(n%10)
	}
	return start
}

// Verbatim writes plain text that is meant to be shown unescaped.
func (w *Writer) Verbatim(text string) {
	if !w.Resp3 {
		w.BulkString(text)
		return
	}
	w.Buf = strconv.AppendInt(append(w.Buf, '='), int64(len("txt:")+len(text)), 10)
	w.Buf = append(append(append(w.Buf, "\r\ntxt:"...), text...), '\r', '\n')
}

// AppendCommand appends a request to dst.
func AppendCommand(dst []byte, args ...[]byte) []byte {
	dst = redcon.AppendArray(dst, len(args))
	for _, arg := range args {
		dst = redcon.AppendBulk(dst, arg)
	}
	return dst
}
