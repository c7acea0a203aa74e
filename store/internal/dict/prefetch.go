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

// splitBy returns the bucket that is split when an entry is added at an index above 0.
func (m *Map[V]) splitBy(index int) *link {
	return &m.entry(index - 1<<(bits.Len(uint(index))-1)).head
}
