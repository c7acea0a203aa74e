package packed

import "math/bits"

// An item of a ziplist is the size of the one before, and then begins with one of these.
// The zeros at the ends of the first two hold the top bits of a length.
const (
	zipString6  = 0b00_000000
	zipString14 = 0b01_000000
	zipString32 = 0x80
	zipInt16    = 0xc0
	zipInt32    = 0xd0
	zipInt64    = 0xe0
	zipInt24    = 0xf0
	zipZero     = 0xf1 // the integers up to 12 follow
	zipInt8     = 0xfe
)

// zipSize reads a size in a ziplist or a zipmap: one byte, or else a mark and four.
func (c *Cursor) zipSize() int {
	const long = 0xfe
	first := c.byte()
	if first == terminator {
		c.Fail()
	}
	if first == long {
		return int(c.unsigned(4))
	}
	return int(first)
}

func (c *Cursor) nextInZiplist() (it item) {
	c.zipSize()
	switch first := c.byte(); {
	case first < zipString14:
		it.text = c.take(int(first - zipString6))
	case first < zipString32:
		it.text = c.take(int(first-zipString14)<<8 | int(c.byte()))
	case first == zipString32:
		it.text = c.take(int(bits.ReverseBytes32(uint32(c.unsigned(4)))))
	case first == zipInt8:
		it.number = c.signed(1)
	case first == zipInt16:
		it.number = c.signed(2)
	case first == zipInt24:
		it.number = c.signed(3)
	case first == zipInt32:
		it.number = c.signed(4)
	case first == zipInt64:
		it.number = c.signed(8)
	case zipZero <= first && first < zipInt8:
		it.number = int64(first - zipZero)
	default:
		c.Fail()
	}
	return it
}

// A zipmap is its count of pairs (1 byte), names and values by turns, and a terminator.
func (c *Cursor) openZipmap() {
	const tooManyToCount = 254
	pairs := int(c.byte())
	if c.count = 2 * pairs; pairs >= tooManyToCount {
		c.count = uncounted
	}
	c.cutTerminator()
}

func (c *Cursor) nextInZipmap() item {
	size, unused := c.zipSize(), 0
	if isValue := c.read%2 == 0; isValue {
		unused = int(c.byte())
	}
	text := c.take(size)
	c.take(unused)
	return item{text: text}
}
