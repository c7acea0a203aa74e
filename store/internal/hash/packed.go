package hash

import (
	"encoding/binary"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A packed hash is its number of fields (2 bytes), and then for each field
//
//	2 × name length + has deadline | name | value length | value | [deadline (8)]
//
// where the lengths are varints. A hash that outgrows the limits becomes a table.
const (
	countSize      = 2
	maxPackedCount = 512
	maxPackedBytes = 32 << 10
)

type field struct {
	name, value []byte
	deadline    int64 // 0 is none
}

func varintSize(n int) (size int) {
	for size = 1; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

func (f field) size() int {
	n := varintSize(2*len(f.name)) + len(f.name) + varintSize(len(f.value)) + len(f.value)
	if f.deadline != 0 {
		n += 8
	}
	return n
}

func (f field) appendTo(dst []byte) []byte {
	head := 2 * int64(len(f.name))
	if f.deadline != 0 {
		head++
	}
	dst = wire.AppendBytes(append(wire.AppendInt(dst, head), f.name...), f.value)
	if f.deadline != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(f.deadline))
	}
	return dst
}

// readField trusts nothing.
func readField(r *wire.Reader) (f field) {
	head := r.Uint()
	f.name, f.value = r.Take(head/2), r.Bytes()
	if head%2 == 0 {
		return f
	}
	if b := r.Take(8); b != nil {
		f.deadline = int64(binary.LittleEndian.Uint64(b))
	}
	if f.deadline <= 0 || f.deadline > protocol.MaxFieldDeadline {
		r.Fail()
	}
	return f
}

type packed []byte

func (p packed) count() int {
	if len(p) == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint16(p))
}

func (p packed) varint(at int) (n, next int) {
	if p[at] < 0x80 {
		return int(p[at]), at + 1
	}
	value, size := binary.Uvarint(p[at:])
	return int(value), at + size
}

// at returns the field that starts at an index, and where the next one does.
func (p packed) at(start int) (f field, end int) {
	head, at := p.varint(start)
	f.name = p[at : at+head/2]
	length, at := p.varint(at + head/2)
	f.value, end = p[at:at+length], at+length
	if head%2 != 0 {
		f.deadline, end = int64(binary.LittleEndian.Uint64(p[end:])), end+8
	}
	return f, end
}

// find returns where a field starts and ends, or the end of p twice.
func (p packed) find(name []byte) (start, end int) {
	for start = countSize; start < len(p); start = end {
		head, at := p.varint(start)
		n := head >> 1
		length, value := p.varint(at + n)
		end = value + length + head&1<<3
		// Names tend to differ at their ends.
		if n == len(name) && (n == 0 || p[at+n-1] == name[n-1] && string(p[at:at+n]) == string(name)) {
			return start, end
		}
	}
	return len(p), len(p)
}

func (p packed) has(name []byte) bool {
	start, end := p.find(name)
	return start < end
}

func checkPacked(p []byte) bool {
	if len(p) <= countSize || len(p) > maxPackedBytes || packed(p).count() > maxPackedCount {
		return false
	}
	var names collection.Sieve
	r := wire.Reader{Rest: p[countSize:]}
	for range packed(p).count() {
		start := len(p) - len(r.Rest)
		f := readField(&r)
		if r.Err != nil || names.Repeats(f.name) && packed(p[:start]).has(f.name) {
			return false
		}
	}
	return !r.More()
}
