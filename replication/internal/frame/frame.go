// Package frame cuts a byte stream, on disk or between peers, into checksummed frames.
//
// A frame is the payload's length, a CRC-32C of that length, a CRC-32C of the
// payload (four little-endian bytes each), and the payload. The length has its
// own checksum so that a damaged one is not taken for a torn end.
package frame

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const (
	// HeaderSize is the number of bytes before a payload.
	HeaderSize = 12
	// MaxPayload is the longest payload that is read.
	MaxPayload = 4 << 20
)

// ErrDamaged reports a frame that fails its checksum or makes no sense.
var ErrDamaged = errors.New("damaged data")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Begin makes room for a header at the end of dst. Append the payload, then Seal.
func Begin(dst []byte) []byte { return append(dst, make([]byte, HeaderSize)...) }

// Seal fills in the header of f, which with the parts that follow it is exactly one frame.
func Seal(f []byte, following ...[]byte) {
	length, sum := len(f)-HeaderSize, crc32.Checksum(f[HeaderSize:], castagnoli)
	for _, part := range following {
		length, sum = length+len(part), crc32.Update(sum, castagnoli, part)
	}
	binary.LittleEndian.PutUint32(f, uint32(length))
	binary.LittleEndian.PutUint32(f[4:], crc32.Checksum(f[:4], castagnoli))
	binary.LittleEndian.PutUint32(f[8:], sum)
}

// Length returns the payload length that a header declares, if the header is sound.
func Length(header []byte) (int, bool) {
	n := binary.LittleEndian.Uint32(header)
	return int(n), n <= MaxPayload && binary.LittleEndian.Uint32(header[4:]) == crc32.Checksum(header[:4], castagnoli)
}

// Read returns the next payload, in buf if it fits. It returns io.EOF between
// frames and io.ErrUnexpectedEOF inside one.
func Read(r io.Reader, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], HeaderSize)[:HeaderSize]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	n, ok := Length(buf)
	if !ok {
		return nil, fmt.Errorf("%w: bad frame header", ErrDamaged)
	}
	sum := binary.LittleEndian.Uint32(buf[8:])
	if cap(buf) < n {
		buf = make([]byte, n)
	}
	buf = buf[:n]
	if _, err := io.ReadFull(r, buf); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	if crc32.Checksum(buf, castagnoli) != sum {
		return nil, fmt.Errorf("%w: checksum mismatch", ErrDamaged)
	}
	return buf, nil
}

// WriteJSON writes v as one frame.
func WriteJSON[T any](w io.Writer, v T) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	f := append(Begin(nil), payload...)
	Seal(f)
	_, err = w.Write(f)
	return err
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](r io.Reader) (v T, err error) {
	payload, err := Read(r, nil)
	if err != nil {
		return v, err
	}
	return v, json.Unmarshal(payload, &v)
}

// Format opens every file and stream, and says how to read the rest.
type Format struct {
	Name    string `json:"format"`
	Version int    `json:"version"`
}

// Expect reads the frame that opens a stream and checks that it names f.
func (f Format) Expect(r io.Reader) error {
	payload, err := Read(r, nil)
	if err != nil {
		return err
	}
	return f.Check(payload)
}

// Check is Expect for a frame that has been read.
func (f Format) Check(payload []byte) error {
	var got Format
	err := json.Unmarshal(payload, &got)
	if err == nil && got != f {
		return fmt.Errorf("found %q version %d, and this build reads %q version %d", got.Name, got.Version, f.Name, f.Version)
	}
	return err
}
