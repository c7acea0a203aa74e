package table

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// A cursor is a leaf's prefix followed by the first bits of a mark. Both follow
// from a key's hash alone, so a cursor keeps its meaning while leaves are
// resized. After a split it repeats some keys, and misses none.
const (
	// CursorBits is the width of a cursor.
	CursorBits = prefixBits + stepBits
	// WholeLeaf, as the number of keys wanted, scans one leaf in one step.
	WholeLeaf = maxCells

	stepBits  = 18
	stepShift = markBits - stepBits
)

// Scan appends the blocks of about want keys from cursor on, and returns the
// next cursor. A scan starts and ends with 0. Keys that are not timed count
// toward want even if they are left out.
func (t *Table) Scan(m *Memory, cursor uint64, want int, timedOnly bool, dst []arena.Ref) ([]arena.Ref, uint64) {
	leaf := t.leaf(cursor >> stepBits)
	from, to := cursor%(1<<stepBits), uint64(1<<stepBits)
	if want < int(leaf.count) {
		to = min(to, from+uint64(want)<<stepBits/uint64(leaf.count))
	}
	return leaf.scan(m, from, to, timedOnly, dst)
}

// scan is one step of a scan, over the marks that begin with the bits in [from, to).
func (l *Leaf) scan(m *Memory, from, to uint64, timedOnly bool, dst []arena.Ref) ([]arena.Ref, uint64) {
	if !timedOnly || l.soonest != 0 {
		dst = l.cells(m).collect(dst, from<<stepShift, to<<stepShift, timedOnly)
	}
	if to < 1<<stepBits {
		return dst, uint64(l.first)<<stepBits | to
	}
	return dst, l.after()
}

// Below appends the blocks of the keys whose hashes' low 24 bits are below limit, which is not 0. It reads no other entry.
func (t *Table) Below(m *Memory, limit uint32, dst []arena.Ref) []arena.Ref {
	for prefix := uint64(0); prefix < 1<<prefixBits; {
		leaf := t.leaf(prefix)
		dst, prefix = leaf.cells(m).collect(dst, 0, uint64(limit), false), leaf.end()
	}
	return dst
}

// Reach returns a bound on the keys that the step of a scan at cursor can return. See Reached.
func (t *Table) Reach(cursor uint64) uint64 { return t.leaf(cursor >> stepBits).end() }

// Reached reports whether a scan may have passed a key's place, given the highest Reach of its steps.
// If not, the scan will return the key, provided that it exists from now on. Neither holds
// once the Table has been empty.
func Reached(reach, hash uint64) bool { return prefixOf(hash) < reach }

func (l *Leaf) after() uint64 { return l.end() % (1 << prefixBits) << stepBits }

// collect appends the cells whose marks are in [from, to).
func (cs cells) collect(dst []arena.Ref, from, to uint64, timedOnly bool) []arena.Ref {
	if from == 0 && to == 1<<markBits && !timedOnly {
		return cs.collectAll(dst)
	}
	i := cs.home(from)
	homes := cs.home(to-1) - i
	for n := range cs.len() {
		c := cs.at(i)
		if c == 0 && n >= homes {
			break
		}
		if c != 0 && from <= c.mark() && c.mark() < to && (!timedOnly || c&timedFlag != 0) {
			dst = append(dst, c.ref())
		}
		i = cs.next(i)
	}
	return dst
}

// collectAll has no branch on whether a cell is empty, which a processor cannot predict.
func (cs cells) collectAll(dst []arena.Ref) []arena.Ref {
	n := len(dst)
	dst = slices.Grow(dst, cs.len())[:n+cs.len()]
	for i := range cs.len() {
		ref := cs.at(i).ref()
		dst[n] = ref
		n += int(-uint64(ref) >> 63) // 1 unless it is 0
	}
	return dst[:n]
}

// Due looks at the leaf at cursor. If any of its entries may be due before now,
// it appends all that are timed, and the caller must Note those that stay.
func (t *Table) Due(m *Memory, cursor uint64, now int64, dst []arena.Ref) ([]arena.Ref, *Leaf, uint64) {
	leaf := t.leaf(cursor >> stepBits)
	if leaf.soonest != 0 && leaf.soonest < now {
		leaf.soonest = 0
		dst = leaf.cells(m).collect(dst, 0, 1<<markBits, true)
	}
	return dst, leaf, leaf.after()
}
