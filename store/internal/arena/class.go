package arena

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"sync/atomic"
)

// Classes rise by 8 bytes up to 256, then by 16 steps to each doubling, up to a
// megabyte: rounding costs 2% on average.
const (
	linearClasses = 32
	classCount    = linearClasses + 12*16
	maxSmall      = 1<<20 - Prefix
	minBlock      = 16 // room for a hole's links

	noOwner = 0xFFFF // marks a hole
	// A hole names its neighbours in the list by index plus one, at these offsets.
	prevLink, nextLink = 4, 10
)

func classOf(n int) int {
	last := max(n+Prefix, minBlock) - 1
	if last < 8*linearClasses {
		return last >> 3
	}
	shift := bits.Len(uint(last)) - 5
	return (shift-3)*16 + last>>shift
}

func classSize(id int) int {
	if id < linearClasses {
		return (id + 1) * 8
	}
	return (id%16 + 17) << (id/16 + 2)
}

// class is the array of all blocks of one size.
type class struct {
	spare      atomic.Int64 // this class's share of Arena.waste
	unpromoted atomic.Bool  // it may have grown by a huge page

	mu       sync.Mutex
	chunks   []*chunk
	perChunk int
	top      int // blocks and holes lie below this index
	touched  int // memory is resident below this index; top <= touched
	holes    int
	hole     int // head of the list of holes
	_        [40]byte
}

func (c *class) block(index int) (Ref, []byte) {
	ch := c.chunks[index/c.perChunk]
	offset := (index - ch.first) * ch.size
	return Ref(ch.id<<offsetBits | offset>>3), ch.mem[offset : offset+ch.size]
}

// take returns a hole, or else extends the array. It returns the zero Ref if it cannot.
func (a *Arena) take(c *class, id int) (Ref, []byte) {
	size := classSize(id)
	if c.holes > 0 || c.top < c.touched {
		c.spare.Add(-int64(size))
		a.waste.Add(-int64(size))
	}
	if c.holes > 0 {
		return c.unlinkHole(c.hole - 1)
	}
	if c.top == len(c.chunks)*c.perChunk && !a.addChunk(c, size) {
		return 0, nil
	}
	c.top++
	c.touched = max(c.touched, c.top)
	if c.top*size%hugePage < size {
		c.unpromoted.Store(true)
	}
	return c.block(c.top - 1)
}

// discard forgets all blocks, so that a Compact under way finds nothing more to do.
func (c *class) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.top, c.touched, c.holes, c.hole = 0, 0, 0, 0
	c.spare.Store(0)
	c.unpromoted.Store(false)
}

func (c *class) pushHole(index int) {
	_, block := c.block(index)
	binary.LittleEndian.PutUint16(block, noOwner)
	setLink(block[prevLink:], 0)
	setLink(block[nextLink:], c.hole)
	if c.hole != 0 {
		_, head := c.block(c.hole - 1)
		setLink(head[prevLink:], index+1)
	}
	c.hole = index + 1
	c.holes++
}

func (c *class) unlinkHole(index int) (Ref, []byte) {
	ref, block := c.block(index)
	prev, next := link(block[prevLink:]), link(block[nextLink:])
	if c.hole == index+1 {
		// The head's back link is never read, which spares a cache miss here.
		c.hole = next
	} else {
		_, before := c.block(prev - 1)
		setLink(before[nextLink:], next)
		if next != 0 {
			_, after := c.block(next - 1)
			setLink(after[prevLink:], prev)
		}
	}
	c.holes--
	return ref, block
}

func link(b []byte) int {
	return int(binary.LittleEndian.Uint32(b)) | int(binary.LittleEndian.Uint16(b[4:]))<<32
}

func setLink(b []byte, to int) {
	binary.LittleEndian.PutUint32(b, uint32(to))
	binary.LittleEndian.PutUint16(b[4:], uint16(to>>32))
}
