package list

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

const (
	// chunkBytes limits a chunk of more than one element.
	chunkBytes = 8 << 10
	// mergeBytes is the size up to which neighbours are joined. It leaves room, so that they do not split again at once.
	mergeBytes = chunkBytes * 3 / 4
	// An element above bulkyBytes gets only the room it needs, since much of a whole chunk might stay unused.
	bulkyBytes = chunkBytes / 8

	chunkHeader = 64
	chainHeader = 64
)

// A chain is a large list: linked chunks, none of them empty.
type chain struct {
	head, tail *chunk
	count      int
	bytes      int // in all runs
	room       int // on the heap
	followers  []*follower
}

type chunk struct {
	prev, next *chunk
	buf        []byte // the run is buf[start:], with room to grow on both sides
	start      int
	count      int
}

func (c *chunk) run() run { return c.buf[c.start:] }

func (c *chunk) fits(n int) bool { return c != nil && len(c.run())+n <= chunkBytes }

// Size implements core.Object.
func (l *chain) Size() int { return chainHeader + l.room }

// Dump implements core.Object. It appends the whole list as one run.
func (l *chain) Dump(dst []byte) []byte {
	dst = slices.Grow(dst, l.bytes)
	for c := l.head; c != nil; c = c.next {
		dst = append(dst, c.run()...)
	}
	return dst
}

func loadChain(dump []byte) (*chain, error) {
	if run(dump).check() == 0 {
		return nil, wire.ErrDamaged
	}
	return chainOf(dump), nil
}

func chainOf(r run) *chain {
	l := new(chain)
	r.walk(0, false, func(element []byte) bool {
		l.insert(l.count, element)
		return true
	})
	return l
}

// addChunk links an empty chunk after prev, or at the head.
func (l *chain) addChunk(prev *chunk) *chunk {
	c := &chunk{prev: prev, next: l.head}
	if prev != nil {
		c.next = prev.next
	}
	l.join(prev, c)
	l.join(c, c.next)
	l.room += chunkHeader
	return c
}

func (l *chain) dropChunk(c *chunk) {
	l.clearBookmarks(c)
	l.join(c.prev, c.next)
	l.count, l.bytes, l.room = l.count-c.count, l.bytes-len(c.run()), l.room-chunkHeader-cap(c.buf)
}

func (l *chain) join(left, right *chunk) {
	if left == nil {
		l.head = right
	} else {
		left.next = right
	}
	if right == nil {
		l.tail = left
	} else {
		right.prev = left
	}
}

// widen opens a gap of n bytes, for count elements, at an offset in a chunk.
func (l *chain) widen(c *chunk, at, n, count int, leftward bool) (gap []byte) {
	l.clearBookmarks(c)
	old := c.run()
	size := len(old) + n
	switch {
	case at == 0 && c.start >= n:
		c.start -= n
	case !leftward && cap(c.buf)-len(c.buf) >= n:
		c.buf = c.buf[:len(c.buf)+n]
		copy(c.run()[at+n:], old[at:])
	default:
		if cap(c.buf) < size {
			room := chunkBytes
			if n > bulkyBytes {
				room = size
			}
			l.room -= cap(c.buf)
			c.buf = slices.Grow([]byte(nil), room)
			l.room += cap(c.buf)
		}
		if c.start = 0; leftward { // then at is 0, and the next element will probably come here too
			c.start = cap(c.buf) - size
		}
		c.buf = c.buf[:c.start+size]
		copy(c.run(), old[:at])
		copy(c.run()[at+n:], old[at:])
	}
	c.count, l.count, l.bytes = c.count+count, l.count+count, l.bytes+n
	return c.run()[at : at+n]
}

// narrow removes the bytes [from, to) of a chunk, which are count elements.
func (l *chain) narrow(c *chunk, from, to, count int) {
	l.clearBookmarks(c)
	if r := c.run(); from == 0 {
		c.start += to
	} else {
		c.buf = c.buf[:c.start+from+copy(r[from:], r[to:])]
	}
	c.count, l.count, l.bytes = c.count-count, l.count-count, l.bytes-(to-from)
}

// moveTail moves the last count elements of a chunk, which start at an offset, to the end of another.
func (l *chain) moveTail(from *chunk, at, count int, to *chunk) {
	tail := from.run()[at:]
	copy(l.widen(to, len(to.run()), len(tail), count, false), tail)
	l.narrow(from, at, at+len(tail), count)
}

// tidy drops a chunk that has become empty, or joins it with neighbours that are small enough.
func (l *chain) tidy(c *chunk) {
	if c.count == 0 {
		l.dropChunk(c)
	} else {
		l.absorbNext(c)
	}
	l.absorbNext(c.prev)
}

func (l *chain) absorbNext(c *chunk) {
	if c != nil && c.next != nil && len(c.run())+len(c.next.run()) <= mergeBytes {
		l.moveTail(c.next, 0, c.next.count, c)
		l.dropChunk(c.next)
	}
}

// locate returns the chunk that holds an element, and the element's index there.
// The index after the last element belongs to the last chunk.
func (l *chain) locate(index int) (*chunk, int) {
	if index < l.count/2 {
		c := l.head
		for ; index >= c.count; c = c.next {
			index -= c.count
		}
		return c, index
	}
	c := l.tail
	for index -= l.count - c.count; index < 0; index += c.count {
		c = c.prev
	}
	return c, index
}

func (l *chain) insert(index int, element []byte) {
	for _, f := range l.followers {
		f.inserting(index, element)
	}
	n := encodedSize(element)
	if l.count == 0 {
		encode(l.widen(l.addChunk(nil), 0, n, 1, false), element)
		return
	}
	c, i := l.locate(index)
	at := c.run().offset(i, c.count)
	switch {
	case c.fits(n):
		encode(l.widen(c, at, n, 1, i == 0), element)
	case i == 0:
		l.insertBetween(c.prev, c, element)
	case i == c.count:
		l.insertBetween(c, c.next, element)
	default:
		rest := l.addChunk(c)
		l.moveTail(c, at, c.count-i, rest)
		l.insertBetween(c, rest, element)
		l.absorbNext(rest)
		l.absorbNext(c.prev)
	}
}

func (l *chain) insertBetween(left, right *chunk, element []byte) {
	switch n := encodedSize(element); {
	case left.fits(n):
		encode(l.widen(left, len(left.run()), n, 1, false), element)
	case right.fits(n):
		encode(l.widen(right, 0, n, 1, true), element)
	default:
		encode(l.widen(l.addChunk(left), 0, n, 1, left == nil), element)
	}
}

// cut removes n elements, at least one, from an index on.
func (l *chain) cut(index, n int) {
	for _, f := range l.followers {
		f.cutting(index, n)
	}
	c, i := l.locate(index)
	for {
		r, here := c.run(), min(n, c.count-i)
		l.narrow(c, r.offset(i, c.count), r.offset(i+here, c.count), here)
		if n -= here; n == 0 {
			l.tidy(c)
			return
		}
		if c.count == 0 {
			l.dropChunk(c)
		}
		c, i = c.next, 0
	}
}

func (l *chain) walk(index int, backward bool, yield func([]byte) bool) {
	c, i := l.locate(index)
	if backward {
		for at := c.run().offset(i+1, c.count); c.run().walk(at, true, yield) && c.prev != nil; at = len(c.run()) {
			c = c.prev
		}
		return
	}
	for at := c.run().offset(i, c.count); c.run().walk(at, false, yield) && c.next != nil; at = 0 {
		c = c.next
	}
}

func (l *chain) remove(target []byte, limit int, backward bool) (total int) {
	for _, f := range l.followers {
		f.removing(target, limit, backward)
	}
	c := l.head
	if backward {
		c = l.tail
	}
	for c != nil && total < limit {
		size := len(c.run())
		from, to, removed := c.run().remove(target, limit-total, backward)
		l.narrow(c, to, size, removed)
		l.narrow(c, 0, from, 0)
		total += removed
		// Only chunks that are done with are joined, so that none is read twice.
		next, left := c.next, c.prev
		if backward {
			next, left = c.prev, c
		}
		if c.count == 0 {
			l.dropChunk(c)
		} else {
			l.absorbNext(left)
		}
		c = next
	}
	return total
}
