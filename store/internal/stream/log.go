package stream

import (
	"bytes"
	"slices"

	"github.com/tidwall/btree"
)

// What the parts of a stream take on the heap, with their share of their trees.
const (
	streamSize   = 344
	blockSize    = 96
	groupSize    = 384
	consumerSize = 264
	pendingSize  = 104
)

// stream is the value of a key. Unlike other collections it may be empty.
type stream struct {
	blocks *btree.BTreeG[*block] // by base; each has a live entry
	tail   *block                // the last of them, or nil
	groups *btree.BTreeG[*group] // by name

	length     int64
	added      int64 // entries ever added
	first      id    // of the first entry, or zero
	last       id    // new entries come after it
	maxDeleted id    // the greatest that XDEL removed
	size       int
	followers  followers

	pinned    *pinned   // nil until trimming with ACKED finds such a block
	slowGroup *group    // the last that groupThatNeeds found, which is likely to be the next too
	receipts  *receipts // nil until the stream is first used idempotently
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func byBase(a, b *block) bool { return a.base.less(b.base) }

func newStream() *stream {
	return &stream{
		blocks: newTree(byBase),
		groups: newTree(func(a, b *group) bool { return a.name < b.name }),
		size:   streamSize,
	}
}

// Size implements core.Object.
func (s *stream) Size() int { return s.size + s.pinned.size() + s.receipts.size() }

func (s *stream) addBlock(b *block) {
	s.blocks.Load(b)
	s.tail = b
	s.followers.tailChanged(b)
	s.length += int64(b.live)
	s.size += blockSize + cap(b.data)
}

func (s *stream) dropBlock(b *block) {
	s.followers.blockDropped(b)
	s.blocks.Delete(b)
	s.pinned.forget(b)
	if b == s.tail {
		s.tail, _ = s.blocks.Max()
	}
	s.length -= int64(b.live)
	s.size -= blockSize + cap(b.data)
}

// add appends an entry, whose id must be after s.last.
func (s *stream) add(at id, pairs [][]byte) {
	if s.tail == nil || !s.tail.hasRoom(pairs) {
		s.startBlock(at, pairs)
	}
	s.addToTail(at, pairs)
}

// startBlock adds an empty block for the entry that comes next.
func (s *stream) startBlock(at id, pairs [][]byte) {
	full := s.tail
	if full != nil && cap(full.data) > len(full.data)*9/8 {
		s.size -= cap(full.data)
		full.data = bytes.Clone(full.data)
		s.size += cap(full.data)
	}
	s.addBlock(newBlock(at, pairs, full))
}

func (s *stream) addToTail(at id, pairs [][]byte) {
	s.size -= cap(s.tail.data)
	s.tail.add(at, pairs)
	s.followers.tailChanged(s.tail)
	s.size += cap(s.tail.data)
	if s.length == 0 {
		s.first = at
	}
	s.last = at
	s.length++
	s.added = increment(s.added)
}

// blockAt returns the last block that starts at or before an id, or nil.
func (s *stream) blockAt(at id) (found *block) {
	if s.tail == nil || !at.less(s.tail.base) {
		return s.tail
	}
	s.blocks.Descend(&block{base: at}, func(b *block) bool {
		found = b
		return false
	})
	return found
}

// find returns an entry with its block, which is nil if there is no such entry.
func (s *stream) find(at id) (entry, *block) {
	if b := s.blockAt(at); b != nil {
		for c := b.cursor(); c.next() && !at.less(c.id); {
			if c.id == at && c.isLive() {
				return c.entry, b
			}
		}
	}
	return entry{}, nil
}

// ascend visits the entries from start to end, until visit returns false.
func (s *stream) ascend(start, end id, visit func(entry) bool) {
	from := s.blockAt(start)
	if from == nil {
		from, _ = s.blocks.Min()
	}
	s.blocks.Ascend(from, func(b *block) bool {
		for c := b.cursor(); c.next(); {
			if end.less(c.id) || c.isLive() && !c.id.less(start) && !visit(c.entry) {
				return false
			}
		}
		return true
	})
}

// descend is ascend from end down to start.
func (s *stream) descend(start, end id, visit func(entry) bool) {
	s.blocks.Descend(&block{base: end}, func(b *block) bool {
		entries := make([]entry, 0, blockEntries)
		for c := b.cursor(); c.next() && !end.less(c.id); {
			entries = append(entries, c.entry)
		}
		for _, e := range slices.Backward(entries) {
			if e.id.less(start) || e.isLive() && !visit(e) {
				return false
			}
		}
		return true
	})
}

// top returns the id of the last entry, or zero.
func (s *stream) top() (top id) {
	if s.tail != nil {
		for c := s.tail.cursor(); c.next(); {
			if c.isLive() {
				top = c.id
			}
		}
	}
	return top
}

func (s *stream) findFirst() {
	s.first = id{}
	s.ascend(id{}, maxID, func(e entry) bool {
		s.first = e.id
		return false
	})
}

func (s *stream) removeFrom(b *block, e entry) {
	s.followers.entryRemoved(b, e.id)
	*e.flags |= removed
	s.length--
	if b.live--; b.live == 0 {
		s.dropBlock(b)
	}
}

// remove does XDEL's work for one id, and reports whether there was such an entry.
func (s *stream) remove(at id) bool {
	e, b := s.find(at)
	if b == nil {
		return false
	}
	s.removeFrom(b, e)
	if s.maxDeleted.less(at) {
		s.maxDeleted = at
	}
	if at == s.first {
		s.findFirst()
	}
	return true
}

// setLast lowers or raises the id after which new entries come, but not below top.
// Removed entries after it are cut off, so that the ids in the blocks keep rising.
func (s *stream) setLast(last id) {
	if last.less(s.last) {
		s.reopenAll()
		s.requeueAfter(last)
	}
	s.last = last
	b := s.tail
	if b == nil || !last.less(b.last) {
		return
	}
	c, end := b.cursor(), 0
	for b.total = 0; c.next() && !last.less(c.id); b.total++ {
		b.last, end = c.id, len(b.data)-len(c.rest.Rest)
	}
	b.data = b.data[:end]
	s.followers.tailChanged(b)
}
