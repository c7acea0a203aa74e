package rdb

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb/internal/crc"
	"github.com/shoal-cache/shoal/protocol/rdb/internal/source"
)

// A payload is the code of a form, a value, the version and the checksum of all that.
const versionSize, checksumSize = 2, 8

// seal ends the payload that begins at an index.
func seal(dst []byte, start, version int) []byte {
	dst = binary.LittleEndian.AppendUint16(dst, uint16(version))
	return binary.LittleEndian.AppendUint64(dst, crc.Update(0, dst[start:]))
}

// unseal checks a payload's checksum, and returns what comes before its version.
func unseal(payload []byte) (body []byte, version int, err error) {
	end := len(payload) - checksumSize
	if end < versionSize {
		return nil, 0, &Error{Err: ErrChecksum}
	}
	if !matches(binary.LittleEndian.Uint64(payload[end:]), crc.Update(0, payload[:end])) {
		return nil, 0, &Error{Offset: int64(end), Err: ErrChecksum}
	}
	end -= versionSize
	return payload[:end], int(binary.LittleEndian.Uint16(payload[end:])), nil
}

// matches reports whether a stored checksum is right. A server that computes none stores 0.
func matches(stored, computed uint64) bool { return stored == computed || stored == 0 }

// payloadValue is a payload whose start has been read.
type payloadValue struct {
	body    []byte
	version int
	start   uint64 // of the value in body
	form    form
	layout
}

func openPayload(payload []byte) (v payloadValue, err error) {
	if v.body, v.version, err = unseal(payload); err != nil {
		return v, err
	}
	if !isKnown(v.version) {
		return v, &Error{Offset: int64(len(v.body)), Err: fmt.Errorf("%w %d", ErrVersion, v.version)}
	}
	if len(v.body) > 0 { // the usual start needs no decoder
		f := formOf(v.body[0], v.version)
		if l := layouts[f]; l != nil && l.Type != Other {
			v.form, v.layout, v.start = f, *l, 1
			return v, nil
		}
	}
	d := borrowDecoder(v.body)
	defer d.release()
	code := d.Byte()
	if code == opKeyMetadata && v.version != valkey9 {
		d.skipKeyMetadata()
		code = d.Byte()
	}
	if v.form, v.layout = d.form(code, v.version); v.Type == Other {
		d.failAt(0, ErrUnsupported, "%s", d.typeName(v.form))
	}
	v.start = uint64(d.Offset())
	return v, d.failure(nil)
}

func (v payloadValue) elements(yield func(*Element, error) bool) {
	d := borrowDecoder(v.body)
	defer d.release()
	d.Skip(v.start)
	d.yield = yield
	if d.read(v.form, v.layout); d.Left() > 0 {
		d.failAt(d.Offset(), ErrDamaged, "bytes follow the value")
	}
	if !d.skipping() && d.Err != nil {
		yield(nil, d.failure(nil))
	}
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func borrowDecoder(data []byte) *decoder {
	d := decoders.Get().(*decoder)
	d.Source = source.Of(data)
	return d
}

// release keeps the decoder's room, unless that is large, and nothing of the payload.
func (d *decoder) release() {
	const mostRoom = 256 << 10
	if cap(d.name)+cap(d.value)+cap(d.node)+cap(d.compressed) <= mostRoom {
		*d = decoder{name: d.name, value: d.value, node: d.node, compressed: d.compressed}
		decoders.Put(d)
	}
}

// ParsePayload checks the version and checksum of a payload, and returns its value, which can be ranged over many times.
// A value of the type Other is an error.
func ParsePayload(payload []byte) (Type, Elements, error) {
	v, err := openPayload(payload)
	if err != nil {
		return Other, nil, err
	}
	return v.Type, v.elements, nil
}

// ShortString is ParsePayload for a string of up to limit bytes, and makes no garbage. The text is a part of
// the payload, or else in room. It returns false for any other payload, and for one that is not sound.
func ShortString(payload []byte, limit int, room *[]byte) (text []byte, ok bool) {
	if len(payload) == 0 || form(payload[0]) != formString {
		return nil, false
	}
	body, version, err := unseal(payload)
	if err != nil || !isKnown(version) {
		return nil, false
	}
	d := decoder{Source: source.Of(body)}
	d.Byte()
	h := d.head()
	if h.size > uint64(limit) {
		return nil, false
	}
	text = d.body(h, room)
	return text, d.Err == nil && d.Left() == 0
}

// AppendPayload appends the payload of a value, in the oldest form that holds it. It ranges over the value
// twice, first to count the elements and choose the form, and must be given the same elements both times.
func AppendPayload(dst []byte, t Type, value Elements) ([]byte, error) {
	shape, err := survey(t, value)
	if err != nil {
		return dst, err
	}
	o := output{buf: append(dst, byte(shape.form))}
	if err := o.encode(t, shape, value); err != nil {
		return dst, err
	}
	return seal(o.buf, len(dst), shape.form.version()), nil
}

// AppendStringPayload is AppendPayload for a string that is at hand in one piece. It makes no garbage.
func AppendStringPayload(dst, value []byte) []byte {
	head := appendLength(append(dst, byte(formString)), uint64(len(value)))
	return seal(protocol.Append(head, value), len(dst), formString.version())
}
