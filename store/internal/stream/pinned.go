package stream

import "github.com/tidwall/btree"

// What pinned takes on the heap, and each block in its tree.
const (
	pinnedSize   = 160
	reopenedSize = 16
)

// pinned remembers the blocks in which trimming with ACKED has left only pending entries.
// Without it, each XADD would pass over all of them again. It changes no result, so it is not copied.
type pinned struct {
	upTo     id                    // every block that ends at or before it is pinned,
	reopened *btree.BTreeG[*block] // but for these, in which an entry has been acknowledged since
	widest   int                   // no pinned block has more entries
}

func (p *pinned) size() int {
	if p == nil {
		return 0
	}
	return pinnedSize + p.reopened.Len()*reopenedSize
}

func (p *pinned) has(b *block) bool {
	if p == nil || p.upTo.less(b.last) {
		return false
	}
	_, reopened := p.reopened.Get(b)
	return !reopened
}

func (p *pinned) forget(b *block) {
	if p != nil {
		p.reopened.Delete(b)
	}
}

// pin says that a block has only pending entries left, or none, and so have all before it.
func (s *stream) pin(b *block) {
	if b.live == 0 {
		return
	}
	if s.pinned == nil {
		s.pinned = &pinned{reopened: newTree(byBase)}
	}
	if s.pinned.upTo.less(b.last) {
		s.pinned.upTo = b.last
	}
	s.pinned.reopened.Delete(b)
	s.pinned.widest = max(s.pinned.widest, b.live)
}

// reopen is called when an entry ceases to be pending in a group.
func (s *stream) reopen(at id) {
	if s.pinned == nil || s.pinned.upTo.less(at) {
		return
	}
	if b := s.blockAt(at); b != nil {
		s.pinned.reopened.Set(b)
	}
}

func (s *stream) reopenAll() { s.pinned = nil }

// firstUnpinned returns the first such block that starts at or after an id, or nil.
func (s *stream) firstUnpinned(from id) *block {
	upTo := s.pinned.upTo
	if b := firstFrom(s.pinned.reopened, from); b != nil && !upTo.less(b.base) {
		return b
	}
	if b := s.blockAt(upTo); b != nil && from.less(b.base) {
		from = b.base // it may have grown past upTo
	}
	return firstFrom(s.blocks, from)
}

func firstFrom(blocks *btree.BTreeG[*block], from id) (found *block) {
	blocks.Ascend(&block{base: from}, func(b *block) bool {
		found = b
		return false
	})
	return found
}
