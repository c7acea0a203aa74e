package table

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// A cell is 0, or 24 bits of a key's hash (its mark), whether the entry is
// timed, and the entry's Ref. The mark alone decides where a cell belongs, so a
// leaf is resized without reading any entry.
type cell uint64

const (
	markBits  = 24
	markShift = 64 - markBits
	timedFlag = 1 << arena.RefBits
	refMask   = timedFlag - 1

	// maxCells bounds the work of one resize, split or sweep.
	maxCells = 4095
	minCells = 3
	// leafHeader aligns the cells. It holds the leaf's place in the directory.
	leafHeader = 8 - arena.Prefix
)

func markOf(hash uint64) uint64 { return hash & (1<<markBits - 1) }

func (c cell) mark() uint64   { return uint64(c >> markShift) }
func (c cell) ref() arena.Ref { return arena.Ref(c & refMask) }

func newCell(mark uint64, ref arena.Ref, due int64) cell {
	c := cell(mark<<markShift) | cell(ref)
	if due != 0 {
		c |= timedFlag
	}
	return c
}

// cells is an array probed linearly, of which at least one is always empty.
type cells []byte

func (cs cells) len() int             { return len(cs) / 8 }
func (cs cells) at(i int) cell        { return cell(binary.LittleEndian.Uint64(cs[i*8:])) }
func (cs cells) set(i int, c cell)    { binary.LittleEndian.PutUint64(cs[i*8:], uint64(c)) }
func (cs cells) home(mark uint64) int { return int(mark * uint64(cs.len()) >> markBits) }

func (cs cells) next(i int) int {
	if i++; i == cs.len() {
		return 0
	}
	return i
}

func (cs cells) add(c cell) int {
	i := cs.home(c.mark())
	for cs.at(i) != 0 {
		i = cs.next(i)
	}
	cs.set(i, c)
	return i
}

// remove closes the gap, so that there are no tombstones.
func (cs cells) remove(gap int) {
	for i := cs.next(gap); cs.at(i) != 0; i = cs.next(i) {
		home := cs.home(cs.at(i).mark())
		if gap < i && (home <= gap || home > i) || gap > i && home <= gap && home > i {
			cs.set(gap, cs.at(i))
			gap = i
		}
	}
	cs.set(gap, 0)
}

// Leaf indexes the keys whose hashes share their first depth bits.
type Leaf struct {
	block   atomic.Uint64 // number of cells, above their Ref; atomic for Prefetch
	soonest int64         // nothing here is due before this; 0 if nothing is timed
	first   uint32        // lowest prefix of the leaf's hashes
	count   uint16
	depth   uint8
}

func (l *Leaf) ref() arena.Ref { return arena.Ref(l.block.Load() & refMask) }

func (l *Leaf) cells(m *Memory) cells {
	block := l.block.Load()
	if block == 0 {
		return nil
	}
	ref := arena.Ref(block & refMask)
	if !ref.InClass() {
		return m.Bytes(ref)[leafHeader:]
	}
	return m.Glance(ref, leafHeader+8*int(block>>arena.RefBits))[leafHeader:]
}

// Note says that an entry of the leaf is due at the given time, if that is not 0.
func (l *Leaf) Note(due int64) { l.soonest = earlier(l.soonest, due) }

// Soonest returns a time before which nothing here is due, or 0 if nothing ever is.
func (l *Leaf) Soonest() int64 { return l.soonest }

// end returns the first prefix past the leaf.
func (l *Leaf) end() uint64 { return uint64(l.first) + 1<<(prefixBits-l.depth) }

func room(cellCount int) int { return cellCount * 4 / 5 }

// cellsFor returns the least size that has room for count keys. Blocks
// have four sizes to each doubling, all of them classes of the arena.
func cellsFor(count int) int {
	n := minCells + 1
	for room(n-1) < count {
		n += max(1<<(bits.Len(uint(n))-3), 2)
	}
	return n - 1
}

// allocate gives the leaf empty cells for count keys. It frees nothing.
func (l *Leaf) allocate(m *Memory, slot, count int) cells {
	n := cellsFor(count)
	ref, block := m.Alloc(leafHeader+8*n, uint16(slot)|leafOwner)
	clear(block)
	binary.LittleEndian.PutUint32(block, l.first)
	l.block.Store(uint64(n)<<arena.RefBits | uint64(ref))
	m.indexBytes.Add(int64(8*n + 8))
	return block[leafHeader:]
}

func (m *Memory) freeCells(ref arena.Ref, old cells) {
	if ref != 0 {
		m.Free(ref)
		m.indexBytes.Add(-int64(len(old) + 8))
	}
}

func (l *Leaf) resize(m *Memory, slot, count int) {
	ref, old := l.ref(), l.cells(m)
	if count == 0 {
		l.block.Store(0)
		l.soonest = 0
	} else {
		fresh := l.allocate(m, slot, count)
		for i := range old.len() {
			if c := old.at(i); c != 0 {
				fresh.add(c)
			}
		}
	}
	m.freeCells(ref, old)
}
