package dict

import (
	"math/bits"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

const (
	prefetchBatch = 16
	// prefetchDepth is how far a chain is followed. Few are longer.
	prefetchDepth = 3
)

// prefetch starts loading what adding these keys will read: their buckets, and those that will be split.
func (m *Map[V]) prefetch(keys [][]byte) {
	if m.count < pageSize {
		return
	}
	var room [2 * prefetchBatch]*link
	links := room[:0]
	for i, key := range keys {
		links = append(links, m.bucket(hashOf(arena.StringOf(key))), m.splitBy(m.count+i))
	}
	for _, l := range links {
		arena.PrefetchValue(l)
	}
	for range prefetchDepth {
		deeper := links[:0]
		for _, l := range links {
			if *l != 0 {
				e := m.entry(int(*l - 1))
				arena.PrefetchValue(e)
				deeper = append(deeper, &e.next)
			}
		}
		links = deeper
	}
}

// PrefetchKeys starts loading what looking these keys up will read.
func (m *Map[V]) PrefetchKeys(keys [][]byte) {
	if m.count < pageSize {
		return
	}
	type search struct {
		next *link
		hash uint32
	}
	var room [2 * prefetchBatch]search
	searches := room[:0]
	for _, key := range keys[:min(len(keys), len(room))] {
		hash := hashOf(arena.StringOf(key))
		searches = append(searches, search{m.bucket(hash), hash})
		arena.PrefetchValue(m.bucket(hash))
	}
	// Each round takes every search one entry down its chain.
	for len(searches) > 0 {
		for _, s := range searches {
			if *s.next != 0 {
				e := m.entry(int(*s.next - 1))
				arena.PrefetchValue(&e.at)
				arena.PrefetchValue(&e.next)
			}
		}
		left := searches[:0]
		for _, s := range searches {
			if *s.next == 0 {
				continue
			}
			if e := m.entry(int(*s.next - 1)); e.hash == s.hash {
				m.text.prefetch(e.at)
			} else {
				left = append(left, search{&e.next, s.hash})
			}
		}
		searches = left
	}
}

func (t *text) prefetch(at place) {
	const usualRecord = 40
	b := t.chunks[at.chunk].bytes[at.offset:]
	arena.PrefetchByte(&b[0])
	arena.PrefetchByte(&b[min(usualRecord, len(b)-1)])
}

// splitBy returns the bucket that is split when an entry is added at an index above 0.
func (m *Map[V]) splitBy(index int) *link {
	return &m.entry(index - 1<<(bits.Len(uint(index))-1)).head
}
