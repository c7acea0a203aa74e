package resp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

const (
	bufferSize = 32 << 10
	maxDepth   = 128
	maxLine    = 16 << 20
	maxLength  = math.MaxInt32 / 2 // bytes in a string, elements in an aggregate

	// An announced length is believed this far; the rest is allocated as it arrives.
	trustedBytes = 1 << 20
	trustedElems = 128
)

// ErrProtocol reports bytes that are not RESP. The stream is unusable after it.
var ErrProtocol = errors.New("malformed reply")

// ok is shared by all "+OK" replies, so that a write's reply allocates nothing.
var ok = []byte("OK")

// Reader decodes a stream of replies.
type Reader struct{ in *bufio.Reader }

// NewReader returns a Reader that buffers in.
func NewReader(in io.Reader) *Reader { return &Reader{bufio.NewReaderSize(in, bufferSize)} }

// Read returns the next reply or push. The bytes of a bulk string are the
// caller's to keep and change.
func (r *Reader) Read() (Value, error) { return r.read(0) }

func (r *Reader) read(depth int) (Value, error) {
	if depth > maxDepth {
		return Value{}, fmt.Errorf("%w: nested more than %d deep", ErrProtocol, maxDepth)
	}
	line, err := r.line()
	if err != nil {
		return Value{}, err
	}
	prefix, body := line[0], line[1:]
	switch prefix {
	case '+', ',', '(':
		if string(body) == "OK" {
			return Value{Kind: Text, Bytes: ok}, nil
		}
		return Value{Kind: Text, Bytes: slices.Clone(body)}, nil
	case '-':
		return Value{Kind: Error, Bytes: slices.Clone(body)}, nil
	case '_':
		return Value{}, nil
	case '#':
		switch string(body) {
		case "t":
			return Value{Kind: Int, Int: 1}, nil
		case "f":
			return Value{Kind: Int}, nil
		}
	case ':':
		if n, err := strconv.ParseInt(string(body), 10, 64); err == nil {
			return Value{Kind: Int, Int: n}, nil
		}
	case '$', '=', '!', '*', '~', '>', '%', '|':
		n, err := strconv.Atoi(string(body))
		if err == nil && n == -1 && (prefix == '$' || prefix == '*') {
			return Value{}, nil
		}
		if err == nil && n >= 0 && n <= maxLength {
			return r.sized(prefix, n, depth)
		}
	}
	return Value{}, fmt.Errorf("%w: %.40q", ErrProtocol, line)
}

// sized reads what follows a header that announced n bytes, elements or pairs.
func (r *Reader) sized(prefix byte, n, depth int) (Value, error) {
	switch prefix {
	case '$':
		return r.blob(Text, n)
	case '!':
		return r.blob(Error, n)
	case '=':
		const format = len("txt:")
		v, err := r.blob(Text, n)
		v.Bytes = v.Bytes[min(format, len(v.Bytes)):]
		return v, err
	case '>':
		return r.aggregate(Push, n, depth)
	case '%':
		return r.aggregate(Array, 2*n, depth)
	case '|': // attributes annotate the reply that follows them
		if _, err := r.aggregate(Array, 2*n, depth); err != nil {
			return Value{}, err
		}
		return r.read(depth + 1)
	default:
		return r.aggregate(Array, n, depth)
	}
}

// line returns the next line, which is not empty, without its CRLF. It is valid
// until the next read.
func (r *Reader) line() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = slices.Clone(line)
		for errors.Is(err, bufio.ErrBufferFull) {
			if len(line) > maxLine {
				return nil, fmt.Errorf("%w: a line of more than %d bytes", ErrProtocol, maxLine)
			}
			var more []byte
			more, err = r.in.ReadSlice('\n')
			line = append(line, more...)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return nil, fmt.Errorf("%w: %.40q", ErrProtocol, line)
	}
	return line[:len(line)-2], nil
}

func (r *Reader) blob(kind Kind, n int) (Value, error) {
	const growth = 4
	data := make([]byte, min(n+2, trustedBytes))
	for have := 0; ; {
		if _, err := io.ReadFull(r.in, data[have:]); err != nil {
			return Value{}, err
		}
		if have = len(data); have == n+2 {
			break
		}
		grown := make([]byte, min(n+2, have*growth))
		copy(grown, data)
		data = grown
	}
	if string(data[n:]) != "\r\n" {
		return Value{}, fmt.Errorf("%w: a string longer than announced", ErrProtocol)
	}
	return Value{Kind: kind, Bytes: data[:n]}, nil
}

func (r *Reader) aggregate(kind Kind, n, depth int) (Value, error) {
	elems := make([]Value, 0, min(n, trustedElems))
	for range n {
		v, err := r.read(depth + 1)
		if err != nil {
			return Value{}, err
		}
		elems = append(elems, v)
	}
	return Value{Kind: kind, Elems: elems}, nil
}
