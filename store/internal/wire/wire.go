// Package wire reads and writes the pieces that the store's formats are made
// of: varints and strings that start with their length.
//
// A Reader never panics and never allocates. After its first failure it returns
// zeros, so a decoder may check Err once per element.
package wire

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/shoal-cache/shoal/protocol"
)

// ErrDamaged says that bytes do not follow their format.
var ErrDamaged = errors.New("damaged data")

// AppendInt appends a number that is not negative.
func AppendInt(dst []byte, n int64) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendBytes appends a string and its length.
func AppendBytes[S ~string | ~[]byte](dst []byte, s S) []byte {
	return protocol.Append(binary.AppendUvarint(dst, uint64(len(s))), s)
}

// Reader consumes Rest.
type Reader struct {
	Rest []byte
	Err  error
}

// More reports whether there is something left to read.
func (r *Reader) More() bool { return len(r.Rest) > 0 }

// Fail marks the data as damaged.
func (r *Reader) Fail() { r.Rest, r.Err = nil, ErrDamaged }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint reads what binary.AppendUvarint wrote.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Int reads what AppendInt wrote.
func (r *Reader) Int() int64 {
	n := r.Uint()
	if n > math.MaxInt64 {
		r.Fail()
		return 0
	}
	return int64(n)
}

// Bytes reads what AppendBytes wrote. The result is part of the input.
func (r *Reader) Bytes() []byte { return r.Take(r.Uint()) }

// Take reads n bytes.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return nil
	}
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}
