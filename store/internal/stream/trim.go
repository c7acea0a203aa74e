package stream

import (
	"slices"
)

// cut says which of the oldest entries to remove.
type cut struct {
	byID    bool
	minID   id
	maxLen  int64
	roughly bool  // only whole blocks, if the policy is keepRefs
	limit   int64 // the most entries to remove, if positive
	policy  refPolicy
}

// trimming is a cut at work. It goes block by block, and stops where Redis would.
type trimming struct {
	*cut
	stream  *stream
	before  int64 // its length
	skipped bool  // it may have passed over pinned blocks
}

// trim returns the number of entries that it removed.
func (s *stream) trim(c *cut) int64 {
	t := trimming{cut: c, stream: s, before: s.length}
	switch {
	case s.length == 0 || !t.covers(1, s.first):
		return 0
	case c.policy == onlyAcked:
		t.removeAcked()
	default:
		t.removeAll()
	}
	if t.removed() > 0 {
		s.findFirst()
	}
	return t.removed()
}

func (t *trimming) removed() int64 { return t.before - t.stream.length }

// covers reports whether the next n entries, which end at last, are all to go.
func (t *trimming) covers(n int, last id) bool {
	if t.byID {
		return last.less(t.minID)
	}
	return t.stream.length-int64(n) >= t.maxLen
}

// affords reports whether n more entries are within the limit.
func (t *trimming) affords(n int) bool { return t.limit <= 0 || t.removed()+int64(n) <= t.limit }

func (t *trimming) removeAll() {
	s := t.stream
	for s.length > 0 {
		b, _ := s.blocks.Min()
		whole := t.covers(b.live, b.last)
		if !t.affords(b.live) || !whole && t.roughly && t.policy == keepRefs {
			return
		}
		if whole && t.policy == keepRefs {
			s.dropBlock(b)
			continue
		}
		if t.removeCovered(b); !whole {
			return
		}
	}
}

func (t *trimming) removeCovered(b *block) {
	var gone []id // whose references must go too
	for at := b.cursor(); at.next() && t.covers(1, at.id); {
		if !at.isLive() {
			continue
		}
		if t.stream.removeFrom(b, at.entry); t.policy == deleteRefs {
			gone = append(gone, at.id)
		}
	}
	if len(gone) > 0 {
		t.stream.dropRefs(gone)
	}
}

// dropRefs takes the sorted ids off every pending list.
func (s *stream) dropRefs(ids []id) {
	first, last := &pending{id: ids[0]}, ids[len(ids)-1]
	var refs []*pending
	for g := range s.groups.Scan {
		refs = refs[:0]
		g.pending.Ascend(first, func(p *pending) bool {
			if _, found := slices.BinarySearchFunc(ids, p.id, id.compare); found {
				refs = append(refs, p)
			}
			return p.id.less(last)
		})
		for _, p := range refs {
			s.acknowledge(g, p)
		}
	}
}

func (t *trimming) removeAcked() {
	s, widest := t.stream, 0
	for b := t.blockAfter(id{}); b != nil && t.affords(b.live); b = t.blockAfter(b.base) {
		whole := t.covers(b.live, b.last)
		if !s.pinned.has(b) && !t.removeAckedFrom(b) {
			return
		}
		s.pin(b)
		if widest = max(widest, b.live); s.pinned != nil && b.last == s.pinned.upTo && !t.skipped {
			s.pinned.widest = widest // every pinned block has just been seen
		}
		if !whole {
			return
		}
	}
}

// removeAckedFrom passes over the entries that are pending, and stops at the
// first that a group has yet to read. It reports whether it came to the block's end.
func (t *trimming) removeAckedFrom(b *block) bool {
	for at := b.cursor(); at.next(); {
		if !t.covers(1, at.id) {
			return false
		}
		if !at.isLive() {
			continue
		}
		if g := t.stream.groupThatNeeds(at.id); g == nil {
			t.stream.removeFrom(b, at.entry)
		} else if g.last.less(at.id) {
			return false
		}
	}
	return true
}

// blockAfter skips pinned blocks, unless one of them might be what ends the trimming.
func (t *trimming) blockAfter(base id) *block {
	s := t.stream
	if base == maxID {
		return nil
	}
	if s.pinned == nil || t.mightEndAt(s.pinned.widest) {
		return firstFrom(s.blocks, base.next())
	}
	t.skipped = true
	return s.firstUnpinned(base.next())
}

// mightEndAt reports whether a block of n entries is too many for the limit, or for what is left to remove.
func (t *trimming) mightEndAt(n int) bool { return !t.affords(n) || !t.byID && !t.covers(n, id{}) }
