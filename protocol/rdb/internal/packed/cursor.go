// Package packed reads the strings into which Redis packs many small items, and writes listpacks.
package packed

import (
	"encoding/binary"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
)

// Format is a way to pack items.
type Format uint8

// The formats. Redis 7 replaced the ziplist with the listpack, as 2.6 had the zipmap with the ziplist.
const (
	Listpack Format = iota + 1
	Ziplist
	Zipmap
	Intset
)

func (f Format) String() string {
	return [...]string{Listpack: "listpack", Ziplist: "ziplist", Zipmap: "zipmap", Intset: "intset"}[f]
}

const (
	terminator = 0xff
	uncounted  = -1
)

// Digits is room for an integer as text.
type Digits [20]byte

// Cursor walks over the items. It trusts nothing, and returns zeros after its first failure.
type Cursor struct {
	format Format
	rest   []byte // without the terminator
	failed bool
	count  int // what the header promises, or uncounted
	read   int
	width  int // of an intset's integers
}

// item is a string, or else an integer.
type item struct {
	text   []byte
	number int64
}

// Open reads the header.
func Open(format Format, data []byte) Cursor {
	c := Cursor{format: format, rest: data}
	switch format {
	case Listpack:
		c.openList(0)
	case Ziplist:
		c.openList(4) // the offset of its last item
	case Zipmap:
		c.openZipmap()
	case Intset:
		c.openIntset()
	}
	return c
}

// openList reads the total size, steps over so many bytes, and reads the count.
func (c *Cursor) openList(unused int) {
	const tooManyToCount = 1<<16 - 1
	if size := len(c.rest); c.unsigned(4) != uint64(size) {
		c.Fail()
	}
	c.take(unused)
	if c.count = int(c.unsigned(2)); c.count == tooManyToCount {
		c.count = uncounted
	}
	c.cutTerminator()
}

func (c *Cursor) openIntset() {
	c.width, c.count = int(c.unsigned(4)), int(c.unsigned(4))
	if c.width != 2 && c.width != 4 && c.width != 8 {
		c.Fail()
	}
}

func (c *Cursor) cutTerminator() {
	if last := len(c.rest) - 1; last >= 0 && c.rest[last] == terminator {
		c.rest = c.rest[:last]
	} else {
		c.Fail()
	}
}

// More reports whether there is another item.
func (c *Cursor) More() bool { return len(c.rest) > 0 }

// MostItems returns how many more items there can be in a listpack.
func (c *Cursor) MostItems() int { return len(c.rest) / 2 }

// Fail marks the data as damaged.
func (c *Cursor) Fail() { c.rest, c.failed = nil, true }

// Failed reports whether the data has been found damaged.
func (c *Cursor) Failed() bool { return c.failed }

// Complete reports whether all items have been read, and were as many as the header says.
func (c *Cursor) Complete() bool {
	return !c.failed && !c.More() && (c.count == uncounted || c.count == c.read)
}

// Text reads an item as a string, which is part of the data or of room.
func (c *Cursor) Text(room *Digits) []byte {
	it := c.next()
	if it.text != nil {
		return it.text
	}
	return strconv.AppendInt(room[:0], it.number, 10)
}

// Int reads an item that must be an integer.
func (c *Cursor) Int() int64 {
	it := c.next()
	if it.text == nil {
		return it.number
	}
	n, ok := protocol.ParseInt(it.text)
	if !ok {
		c.Fail()
	}
	return n
}

// Float reads an item that must be a number.
func (c *Cursor) Float() float64 {
	it := c.next()
	if it.text == nil {
		return float64(it.number)
	}
	f, err := strconv.ParseFloat(string(it.text), 64)
	if err != nil {
		c.Fail()
	}
	return f
}

func (c *Cursor) next() item {
	c.read++
	switch c.format {
	case Listpack:
		return c.nextInListpack()
	case Ziplist:
		return c.nextInZiplist()
	case Zipmap:
		return c.nextInZipmap()
	}
	return item{number: c.signed(c.width)}
}

func (c *Cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.Fail()
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

func (c *Cursor) byte() byte {
	if b := c.take(1); b != nil {
		return b[0]
	}
	return 0
}

// unsigned reads a little-endian integer of up to 8 bytes.
func (c *Cursor) unsigned(size int) uint64 {
	var b [8]byte
	copy(b[:], c.take(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (c *Cursor) signed(size int) int64 { return extendSign(c.unsigned(size), 8*size) }

func extendSign(n uint64, bits int) int64 { return int64(n<<(64-bits)) >> (64 - bits) }
