package packed

import (
	"encoding/binary"
	"math/bits"

	"github.com/shoal-cache/shoal/protocol"
)

// A listpack is its size (4 bytes), its count (2), the items and a terminator. Each item is followed
// by its size, for reading backward, and begins with one of these. The zeros at their ends hold the top bits of a number.
const (
	lpUint7    = 0b0_0000000
	lpString6  = 0b10_000000
	lpInt13    = 0b110_00000
	lpString12 = 0b1110_0000
	lpString32 = 0xf0
	lpInt16    = 0xf1
	lpInt24    = 0xf2
	lpInt32    = 0xf3
	lpInt64    = 0xf4

	listpackHeader = 6
)

func (c *Cursor) nextInListpack() (it item) {
	before := len(c.rest)
	switch first := c.byte(); {
	case first < lpString6:
		it.number = int64(first)
	case first < lpInt13:
		it.text = c.take(int(first - lpString6))
	case first < lpString12:
		it.number = extendSign(uint64(first-lpInt13)<<8|uint64(c.byte()), 13)
	case first < lpString32:
		it.text = c.take(int(first-lpString12)<<8 | int(c.byte()))
	case first == lpString32:
		it.text = c.take(int(c.unsigned(4)))
	case first <= lpInt32:
		it.number = c.signed(2 + int(first-lpInt16))
	case first == lpInt64:
		it.number = c.signed(8)
	default:
		c.Fail()
	}
	c.checkBackSize(before - len(c.rest))
	return it
}

// checkBackSize reads the size after an item. That is in groups of 7 bits, the highest first.
// Where all bits of several groups are ones, Redis before 8.8 puts a group of zeros before them.
func (c *Cursor) checkBackSize(size int) {
	got := int(c.byte())
	if got == size {
		return
	}
	groups := backGroups(size)
	if got == 0 {
		groups++
	}
	for range groups - 1 {
		got = got<<7 | int(c.byte()&0x7f)
	}
	if got != size {
		c.Fail()
	}
}

func backGroups(size int) int { return (bits.Len(uint(size)) + 6) / 7 }

// IsDisputed reports whether servers differ on the size after a string of this length. Each misreads the other
// form, and may crash on it. A Builder writes that of Redis 8.8.
func IsDisputed(length int) bool {
	const header = 5 // lpString32 and the length
	size := header + length
	return length >= 1<<12 && backGroups(size) != backGroups(size+1)
}

// Builder writes a listpack. Its zero value is ready for Reset.
type Builder struct {
	data  []byte
	count int
}

// Reset begins a listpack, in the room of the last.
func (b *Builder) Reset() { b.data, b.count = append(b.data[:0], make([]byte, listpackHeader)...), 0 }

// Text adds a string. As in Redis, one that spells an integer becomes that.
func (b *Builder) Text(text []byte) {
	if n, isInt := protocol.ParseInt(text); isInt {
		b.Int(n)
		return
	}
	start := len(b.data)
	switch n := len(text); {
	case n < 1<<6:
		b.data = append(b.data, lpString6|byte(n))
	case n < 1<<12:
		b.data = append(b.data, lpString12|byte(n>>8), byte(n))
	default:
		b.data = binary.LittleEndian.AppendUint32(append(b.data, lpString32), uint32(n))
	}
	b.data = protocol.Append(b.data, text)
	b.endItem(start)
}

// Int adds an integer.
func (b *Builder) Int(n int64) {
	start := len(b.data)
	fits := func(bits int) bool { return extendSign(uint64(n), bits) == n }
	wide := func(first byte, size int) {
		b.data = binary.LittleEndian.AppendUint64(append(b.data, first), uint64(n))[:start+1+size]
	}
	switch {
	case n >= 0 && fits(8):
		b.data = append(b.data, lpUint7|byte(n))
	case fits(13):
		b.data = append(b.data, lpInt13|byte(n>>8)&0x1f, byte(n))
	case fits(16):
		wide(lpInt16, 2)
	case fits(24):
		wide(lpInt24, 3)
	case fits(32):
		wide(lpInt32, 4)
	default:
		wide(lpInt64, 8)
	}
	b.endItem(start)
}

func (b *Builder) endItem(start int) {
	size := len(b.data) - start
	groups := backGroups(size)
	b.data = append(b.data, byte(size>>(7*(groups-1))))
	for group := groups - 2; group >= 0; group-- {
		b.data = append(b.data, byte(size>>(7*group))|0x80)
	}
	b.count++
}

// SetFirst replaces the first item. Both must be integers from 0 to 127.
func (b *Builder) SetFirst(n int) { b.data[listpackHeader] = byte(n) }

// Finish returns the listpack, which is valid until Reset.
func (b *Builder) Finish() []byte {
	b.data = append(b.data, terminator)
	binary.LittleEndian.PutUint32(b.data, uint32(len(b.data)))
	binary.LittleEndian.PutUint16(b.data[4:], uint16(min(b.count, 1<<16-1)))
	return b.data
}
