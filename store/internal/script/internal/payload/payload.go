// Package payload writes and reads the payload of FUNCTION DUMP, in the form that Redis gives it:
// each library's source as in an RDB file, the version of that format, and a checksum of it all.
package payload

import (
	"encoding/binary"
	"errors"
	"hash/crc64"
	"iter"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

const (
	// version is the first that had functions, so that every server which has them takes a payload.
	// Any version is read, since a later one can only bring opcodes, which are refused.
	version = 10

	versionSize, checksumSize = 2, 8

	opLibrary = 0xf5

	// A length's first byte has its form in the top two bits, or is one of the last three values.
	formMask   = 0xc0
	form6Bits  = 0x00
	form14Bits = 0x40
	form32Bits = 0x80
	form64Bits = 0x81
	compressed = 0xc3 // in place of a string's length: two lengths and LZF data follow
)

// The errors of Read, in Redis's words.
var (
	ErrChecksum   = errors.New("DUMP payload version or checksum are wrong")
	ErrNotLibrary = errors.New("given type is not a function")
	ErrDamaged    = errors.New("Failed loading library payload") //nolint:staticcheck // Redis's text
)

// ErrTooLong is Read's answer to a source that is past its limit.
var ErrTooLong = errors.New("a library is too long")

var jones = crc64.MakeTable(0x95ac9329ac4bc9b5)

// checksum undoes the inversions that Go's CRC makes before and after, and Redis's does not.
func checksum(data []byte) uint64 { return ^crc64.Update(^uint64(0), jones, data) }

// Make returns the payload of some libraries.
func Make(sources []string) (payload []byte) {
	for _, source := range sources {
		payload = append(appendLength(append(payload, opLibrary), len(source)), source...)
	}
	payload = binary.LittleEndian.AppendUint16(payload, version)
	return binary.LittleEndian.AppendUint64(payload, checksum(payload))
}

func appendLength(dst []byte, n int) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, form14Bits|byte(n>>8), byte(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, form32Bits), uint32(n))
}

// Read yields the source of each library in a payload, none longer than limit. An error ends them.
func Read(payload []byte, limit int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		body, ok := unwrap(payload)
		if !ok {
			yield("", ErrChecksum)
			return
		}
		for r := (&wire.Reader{Rest: body}); r.More(); {
			source, err := readLibrary(r, uint64(limit))
			if !yield(source, err) || err != nil {
				return
			}
		}
	}
}

func unwrap(payload []byte) (body []byte, ok bool) {
	end := len(payload) - checksumSize
	if end < versionSize {
		return nil, false
	}
	sum := binary.LittleEndian.Uint64(payload[end:])
	return payload[:end-versionSize], sum == 0 || sum == checksum(payload[:end]) // 0 stands for none
}

func readLibrary(r *wire.Reader, limit uint64) (source string, err error) {
	if r.Byte() != opLibrary {
		return "", ErrNotLibrary
	}
	var data []byte
	var length uint64
	first := r.Byte()
	if first == compressed {
		packed := readLength(r, r.Byte())
		length = readLength(r, r.Byte())
		data = r.Take(packed)
	} else {
		length = readLength(r, first)
		data = r.Take(length)
	}
	switch {
	case r.Err != nil:
		return "", ErrDamaged
	case length > limit:
		return "", ErrTooLong
	case first == compressed:
		return expand(data, int(length))
	}
	return string(data), nil
}

func readLength(r *wire.Reader, first byte) (n uint64) {
	var more uint64
	switch {
	case first&formMask == form6Bits:
		return uint64(first)
	case first&formMask == form14Bits:
		n, more = uint64(first&^formMask), 1
	case first == form32Bits:
		more = 4
	case first == form64Bits:
		more = 8
	default:
		r.Fail()
	}
	for _, b := range r.Take(more) {
		n = n<<8 | uint64(b)
	}
	return n
}
