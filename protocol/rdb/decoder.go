package rdb

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/lzf"
	"github.com/shoal-cache/shoal/protocol/rdb/internal/packed"
	"github.com/shoal-cache/shoal/protocol/rdb/internal/source"
)

// maxText limits a string that is held whole. Redis's elements stop at 512 MB, and its nodes at 1 GB.
const maxText = 1<<30 + 1<<20

// errStopped ends the decoding of a payload whose elements are no longer wanted.
var errStopped = errors.New("stopped")

// decoder reads values. After its first failure it returns zeros, so its callers check once per element.
type decoder struct {
	source.Source

	// yield takes the elements. While it is nil, values are stepped over: their strings are neither read nor unpacked.
	yield func(*Element, error) bool
	// drains says that the rest of a value must be stepped over once yield wants no more.
	drains  bool
	element Element

	// Room that serves one element after another.
	name, value, node, compressed []byte
	digits                        [2]packed.Digits
	cursor                        packed.Cursor
}

// failAt stops the decoder with an Error.
func (d *decoder) failAt(offset int64, cause error, format string, args ...any) {
	if d.Err == nil {
		d.Fail(&Error{Offset: offset, Err: fmt.Errorf("%w: %s", cause, fmt.Sprintf(format, args...))})
	}
}

// failure returns why the decoder has stopped, or nil.
func (d *decoder) failure(key []byte) error {
	if d.Err == nil {
		return nil
	}
	failure, located := errors.AsType[*Error](d.Err)
	if !located && errors.Is(d.Err, io.ErrUnexpectedEOF) {
		failure, located = &Error{Offset: d.Offset(), Err: io.ErrUnexpectedEOF}, true
	}
	if !located {
		return d.Err
	}
	failure.Key = key
	return failure
}

func (d *decoder) skipping() bool { return d.yield == nil }

// emit yields d.element.
func (d *decoder) emit() {
	if d.skipping() || d.Err != nil || d.yield(&d.element, nil) {
		return
	}
	if d.yield = nil; !d.drains {
		d.Fail(errStopped)
	}
}

// repeat reads a count, and calls read so many times. Each call must read something.
func (d *decoder) repeat(read func()) {
	for n := d.length(); n > 0 && d.Err == nil; n-- {
		read()
	}
}

func (d *decoder) length() uint64 { return d.lengthFrom(d.Byte()) }

func (d *decoder) lengthFrom(first byte) uint64 {
	switch {
	case first < length14Bits:
		return uint64(first)
	case first < length32Bits:
		return uint64(first-length14Bits)<<8 | uint64(d.Byte())
	case first == length32Bits:
		return uint64(bits.ReverseBytes32(uint32(d.Little(4))))
	case first == length64Bits:
		return bits.ReverseBytes64(d.Little(8))
	}
	d.failAt(d.Offset()-1, ErrDamaged, "no length begins with %#x", first)
	return 0
}

func (d *decoder) milliseconds() int64 { return int64(d.Little(8)) }

// head is what comes before the bytes of a string.
type head struct {
	offset       int64
	stored, size uint64 // how many bytes follow, and how many they stand for
	isCompressed bool
	isInt        bool // no bytes follow
	number       int64
}

func (d *decoder) head() head {
	h := head{offset: d.Offset()}
	switch first := d.Byte(); first {
	case stringInt8:
		h.isInt, h.number = true, int64(int8(d.Byte()))
	case stringInt16:
		h.isInt, h.number = true, int64(int16(d.Little(2)))
	case stringInt32:
		h.isInt, h.number = true, int64(int32(d.Little(4)))
	case stringLZF:
		h.isCompressed, h.stored, h.size = true, d.length(), d.length()
		if h.stored == 0 || h.size/lzf.MaxRatio > h.stored {
			d.failAt(h.offset, ErrDamaged, "%d compressed bytes cannot stand for %d", h.stored, h.size)
		}
	default:
		h.stored = d.lengthFrom(first)
		h.size = h.stored
	}
	return h
}

func (d *decoder) skipText() { d.Skip(d.head().stored) }

// text reads a string of a value, unless that is being stepped over. The result is valid until room is next used.
func (d *decoder) text(room *[]byte) []byte {
	if d.skipping() {
		d.skipText()
		return nil
	}
	if first, isThere := d.Peek(); isThere && first < length14Bits { // most are short and plain
		return d.Take(uint64(d.Byte()), room)
	}
	return d.body(d.head(), room)
}

// body reads the rest of a string.
func (d *decoder) body(h head, room *[]byte) []byte {
	switch {
	case h.isInt:
		*room = strconv.AppendInt((*room)[:0], h.number, 10)
		return *room
	case max(h.size, h.stored) > maxText:
		d.failAt(h.offset, ErrTooLong, "a string claims to have %d bytes", max(h.size, h.stored))
		return nil
	case !h.isCompressed:
		return d.Take(h.stored, room)
	}
	data := d.Take(h.stored, &d.compressed)
	if d.Err != nil {
		return nil
	}
	text, rest, ok := lzf.Expand(slices.Grow((*room)[:0], int(h.size)), data, int(h.size))
	if !ok || len(rest) > 0 || len(text) != int(h.size) {
		d.failCompressed(h)
		return nil
	}
	*room = text
	return text
}

func (d *decoder) failCompressed(h head) {
	d.failAt(h.offset, ErrDamaged, "a compressed string does not expand to its length")
}

// stringValue reads a value of the type String, a long one in parts.
func (d *decoder) stringValue() {
	const longest = 1 << 20
	switch h := d.head(); {
	case d.skipping():
		d.Skip(h.stored)
	case max(h.size, h.stored) <= longest:
		d.element.Value = d.body(h, &d.value)
		d.emit()
	case h.isCompressed:
		d.expandInParts(h, longest/lzf.MaxRatio)
	default:
		for left := h.stored; left > 0 && d.Err == nil; {
			d.element.Value = d.Some(left)
			left -= uint64(len(d.element.Value))
			d.emit()
		}
	}
}

// expandInParts takes so many compressed bytes at a time. Between parts it keeps the
// start of a run that was cut, and as much of the text as a run can refer back to.
func (d *decoder) expandInParts(h head, step uint64) {
	data, text, size := d.compressed[:0], d.value[:0], uint64(0)
	for left := h.stored; left > 0 && d.Err == nil; left -= min(left, step) {
		data = d.Append(data, min(left, step))
		expanded, rest, ok := lzf.Expand(text, data, maxText)
		if !ok {
			d.failCompressed(h)
			return
		}
		d.element.Value = expanded[len(text):]
		size += uint64(len(d.element.Value))
		d.emit()
		data = append(data[:0], rest...)
		text = slices.Delete(expanded, 0, max(len(expanded)-lzf.Window, 0))
	}
	if len(data) > 0 || size != h.size {
		d.failCompressed(h)
	}
}
