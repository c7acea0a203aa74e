// Package source hands out the bytes of a file or a payload. It keeps their offset and checksum, and can go back to a mark.
package source

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb/internal/crc"
)

// ErrTooFar is the failure of a Source that has been read further from its mark than Keep allows.
var ErrTooFar = errors.New("too far from the mark")

// Source reads in place from a window, which is the whole of a payload or what a bufio.Reader has buffered.
// It waits only for bytes that it is asked for. After its first failure it returns zeros.
type Source struct {
	// Err is io.ErrUnexpectedEOF, ErrTooFar, a failure of the bufio.Reader, or what Fail was given.
	Err error

	window []byte
	at     int           // in window
	base   int64         // the offset of window[0]
	from   *bufio.Reader // nil for a payload
	sum    uint64        // of all that has been discarded from it

	// The bytes since the mark are kept, and then window[marked:at].
	kept      []byte
	marked    int
	keepLimit int  // 0 unless they are being kept
	replaying bool // the window is kept, and the buffered bytes come next
}

// Of returns a Source that reads a payload.
func Of(data []byte) Source { return Source{window: data} }

// From returns a Source that reads a file.
func From(r *bufio.Reader) Source { return Source{from: r} }

// Offset returns how many bytes have been read.
func (s *Source) Offset() int64 { return s.base + int64(s.at) }

// Left returns how many bytes of a payload have not been read.
func (s *Source) Left() int { return len(s.window) - s.at }

// Fail stops the Source, unless it has failed before.
func (s *Source) Fail(err error) {
	if s.Err == nil {
		s.Err, s.window = err, s.window[:s.at]
	}
}

// advance replaces a window that has been used up, and reports whether that worked.
func (s *Source) advance() bool {
	switch {
	case s.Err != nil:
		return false
	case s.from == nil:
		s.Fail(io.ErrUnexpectedEOF)
		return false
	case s.replaying:
		s.replaying, s.base = false, s.Offset()
	case s.keepLimit > 0 && len(s.kept)+s.at-s.marked >= s.keepLimit:
		s.Fail(ErrTooFar)
		return false
	default:
		if s.keepLimit > 0 {
			s.kept = append(s.kept, s.window[s.marked:]...)
		}
		s.Settle()
	}
	s.window, s.at, s.marked = nil, 0, 0
	if _, err := s.from.Peek(1); errors.Is(err, io.EOF) {
		s.Fail(io.ErrUnexpectedEOF)
	} else if err != nil {
		s.Fail(err)
	} else {
		s.window, _ = s.from.Peek(s.from.Buffered())
	}
	return s.Err == nil
}

// Settle takes what has been read of a file out of the bufio.Reader, and returns the checksum of all of it.
func (s *Source) Settle() uint64 {
	s.sum = crc.Update(s.sum, s.window[:s.at])
	_, _ = s.from.Discard(s.at) // they are buffered
	s.base, s.window, s.at = s.Offset(), s.window[s.at:], 0
	return s.sum
}

// Byte reads one byte.
func (s *Source) Byte() byte {
	if s.at == len(s.window) && !s.advance() {
		return 0
	}
	s.at++
	return s.window[s.at-1]
}

// Peek returns the next byte, if it is at hand.
func (s *Source) Peek() (b byte, isThere bool) {
	if s.at == len(s.window) {
		return 0, false
	}
	return s.window[s.at], true
}

// Some reads from one to n bytes, which are valid until the next read.
func (s *Source) Some(n uint64) []byte {
	if s.at == len(s.window) && !s.advance() {
		return nil
	}
	start := s.at
	s.at += int(min(n, uint64(s.Left())))
	return s.window[start:s.at:s.at]
}

// Skip steps over n bytes.
func (s *Source) Skip(n uint64) {
	for n > 0 && s.Err == nil {
		n -= uint64(len(s.Some(n)))
	}
}

// Append reads n bytes. It makes room only for those that have come, since n may be a lie.
func (s *Source) Append(dst []byte, n uint64) []byte {
	for n > 0 && s.Err == nil {
		some := s.Some(n)
		dst, n = protocol.Append(dst, some), n-uint64(len(some))
	}
	return dst
}

// Take reads n bytes, which outlast further reads. They are part of a payload, or else in room.
func (s *Source) Take(n uint64, room *[]byte) []byte {
	if s.from != nil {
		*room = s.Append((*room)[:0], n)
		return *room
	}
	if n > uint64(s.Left()) {
		s.Skip(n)
		return nil
	}
	s.at += int(n)
	return s.window[s.at-int(n) : s.at : s.at]
}

// Little reads a little-endian integer of up to 8 bytes.
func (s *Source) Little(size int) uint64 {
	var b [8]byte
	for n := 0; n < size && s.Err == nil; {
		n += copy(b[n:], s.Some(uint64(size-n)))
	}
	return binary.LittleEndian.Uint64(b[:])
}

// Mark notes the present place in a file.
func (s *Source) Mark() { s.kept, s.marked = s.kept[:0], s.at }

// Keep runs read, which starts at the mark, so that Rewind and AppendKept work afterward. It reports whether
// that read at most limit bytes. If not, it stops it soon after the limit, and rewinds.
func (s *Source) Keep(limit int, read func()) (fits bool) {
	start := s.Offset()
	s.keepLimit = max(limit, 1)
	read()
	s.keepLimit = 0
	if errors.Is(s.Err, ErrTooFar) {
		s.Err = nil
	} else if s.Err != nil || s.Offset()-start <= int64(limit) {
		return s.Err == nil
	}
	s.Rewind()
	return false
}

// AppendKept appends the bytes since the mark.
func (s *Source) AppendKept(dst []byte) []byte {
	return append(protocol.Append(dst, s.kept), s.window[s.marked:s.at]...)
}

// Rewind goes back to the mark.
func (s *Source) Rewind() {
	if s.at = s.marked; len(s.kept) > 0 {
		s.window, s.replaying = s.kept, true
		s.base -= int64(len(s.kept))
	}
}
