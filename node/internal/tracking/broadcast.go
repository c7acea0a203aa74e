package tracking

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/shoal-cache/shoal/store"
)

// maxBatch bounds the matches that are kept for one round of notices. One command may change millions of keys.
const maxBatch = 10_000

// match is a change to a key that begins with a prefix in use.
type match struct {
	prefix []byte
	store.Change
}

// Broadcasting reports whether Broadcast might have anyone to tell.
func (t *Table) Broadcasting() bool { return t.broadcasted.Load() != 0 }

// Broadcast tells the clients with prefixes of the changes that one record holds. As
// in Redis, there is one notice for each prefix, with its keys sorted and named once.
func (t *Table) Broadcast(changes iter.Seq[store.Change]) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var batch []match
	for change := range changes {
		if change.Cause == store.Missing {
			continue
		}
		t.prefixes.each(change.Key, func(prefix []byte) { batch = append(batch, match{prefix, change}) })
		if len(batch) >= maxBatch {
			t.tellByPrefix(batch)
			batch = batch[:0]
		}
	}
	t.tellByPrefix(batch)
}

func (t *Table) tellByPrefix(batch []match) {
	slices.SortFunc(batch, func(a, b match) int {
		return cmp.Or(bytes.Compare(a.prefix, b.prefix), bytes.Compare(a.Key, b.Key))
	})
	var keys [][]byte
	for len(batch) > 0 {
		first, n := batch[0], 1
		for n < len(batch) && bytes.Equal(batch[n].prefix, first.prefix) {
			n++
		}
		for c := range t.prefixes.clients[string(first.prefix)] {
			if keys = c.appendStale(keys[:0], batch[:n]); len(keys) > 0 {
				c.Notify(keys, CauseOf(first.In, first.Seq))
			}
		}
		batch = batch[n:]
	}
}

// appendStale appends the keys of which the client must hear, each once. The matches are sorted.
func (c *Client) appendStale(keys [][]byte, matches []match) [][]byte {
	for _, m := range matches {
		if c.hearsOf(m.Change) {
			keys = append(keys, m.Key)
		}
	}
	return slices.CompactFunc(keys, bytes.Equal)
}
