package zset

import (
	"slices"
	"sort"
	"strings"
)

// Both kinds of node fill the allocator's blocks of 1536 bytes.
const (
	maxEntries  = 63
	maxChildren = 38
	entryBytes  = 24
	nodeBytes   = 1536 + 48
)

// Entry is a member with its score.
type Entry struct {
	Member string
	Score  float64
}

// Compare orders entries by score, and then by member.
func Compare(a, b Entry) int {
	switch {
	case a.Score < b.Score:
		return -1
	case a.Score > b.Score:
		return 1
	}
	return strings.Compare(a.Member, b.Member)
}

func (e Entry) before(other Entry) bool {
	return e.Score < other.Score || e.Score == other.Score && e.Member < other.Member
}

// tree is a B+ tree that counts its entries, so that ranks take logarithmic time.
// No node but the root is empty. The zero tree is ready to use.
type tree struct {
	root  node
	nodes int // but for the root
}

// A node is a leaf with entries, or else has children.
type node struct {
	entries  []Entry
	children []child
}

type child struct {
	first Entry // the least below it
	count int   // of the entries below it
	*node
}

func (t *tree) size() int {
	if t.root.children == nil {
		return cap(t.root.entries) * entryBytes
	}
	return (1 + t.nodes) * nodeBytes
}

func (n *node) least() Entry {
	if n.children == nil {
		return n.entries[0]
	}
	return n.children[0].first
}

func (n *node) summary() child {
	c := child{n.least(), len(n.entries), n}
	for i := range n.children {
		c.count += n.children[i].count
	}
	return c
}

// childFor returns the index of the child in which an entry belongs.
func (n *node) childFor(e Entry) int {
	low, high := 1, len(n.children)
	for low < high {
		if middle := int(uint(low+high) / 2); e.before(n.children[middle].first) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low - 1
}

// placeFor returns the index that an entry has in a leaf, or would have.
func (n *node) placeFor(e Entry) int {
	low, high := 0, len(n.entries)
	for low < high {
		if middle := int(uint(low+high) / 2); n.entries[middle].before(e) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// childAt returns the index of the child that holds a rank, and the rank within it.
func (n *node) childAt(rank int) (i, within int) {
	for ; rank >= n.children[i].count; i++ {
		rank -= n.children[i].count
	}
	return i, rank
}

func (n *node) countBefore(i int) (count int) {
	for j := range n.children[:i] {
		count += n.children[j].count
	}
	return count
}

// rank returns how many entries come before e.
func (t *tree) rank(e Entry) (rank int) {
	n := &t.root
	for n.children != nil {
		i := n.childFor(e)
		rank, n = rank+n.countBefore(i), n.children[i].node
	}
	return rank + n.placeFor(e)
}

// repoint replaces an entry, wherever it is kept, by an equal one whose bytes lie elsewhere.
func (t *tree) repoint(e Entry) {
	n := &t.root
	for n.children != nil {
		c := &n.children[n.childFor(e)]
		if c.first == e {
			c.first.Member = e.Member
		}
		n = c.node
	}
	n.entries[n.placeFor(e)].Member = e.Member
}

// search returns the rank of the first entry that has reached a bound.
func (t *tree) search(b bound) (rank int) {
	n := &t.root
	for n.children != nil {
		i := sort.Search(len(n.children)-1, func(i int) bool { return b.reached(n.children[i+1].first) })
		rank, n = rank+n.countBefore(i), n.children[i].node
	}
	return rank + sort.Search(len(n.entries), func(i int) bool { return b.reached(n.entries[i]) })
}

// leafAt returns the entries of the leaf that holds a rank, and the index there.
func (t *tree) leafAt(rank int) (entries []Entry, index int) {
	n := &t.root
	for n.children != nil {
		index, rank = n.childAt(rank)
		n = n.children[index].node
	}
	return n.entries, rank
}

// walk yields the entries with the ranks [from, to).
func (t *tree) walk(from, to int, backward bool, yield func(Entry) bool) {
	for backward && from < to {
		for entries, i := t.leafAt(to - 1); i >= 0 && from < to; i, to = i-1, to-1 {
			if !yield(entries[i]) {
				return
			}
		}
	}
	for from < to {
		for entries, i := t.leafAt(from); i < len(entries) && from < to; i, from = i+1, from+1 {
			if !yield(entries[i]) {
				return
			}
		}
	}
}

// insert adds an entry that is not in the tree.
func (t *tree) insert(e Entry) {
	if right := t.insertBelow(&t.root, e, true); right != nil {
		left := t.root
		t.root = node{children: append(make([]child, 0, maxChildren), left.summary(), right.summary())}
		t.nodes++
	}
}

// insertBelow returns the new right half of a node that it had to split.
func (t *tree) insertBelow(n *node, e Entry, rightmost bool) (right *node) {
	if n.children == nil {
		i, keep := n.placeFor(e), maxEntries/2
		if rightmost && i == maxEntries {
			keep = maxEntries // scores that only rise, such as times, leave full leaves behind
		}
		if spilled := insertOrSplit(&n.entries, i, e, maxEntries, keep); spilled != nil {
			t.nodes++
			return &node{entries: spilled}
		}
		return nil
	}
	i := n.childFor(e)
	c := &n.children[i]
	right = t.insertBelow(c.node, e, rightmost && i == len(n.children)-1)
	if right == nil {
		c.first, c.count = c.least(), c.count+1
		return nil
	}
	*c = c.summary()
	if spilled := insertOrSplit(&n.children, i+1, right.summary(), maxChildren, maxChildren/2); spilled != nil {
		t.nodes++
		return &node{children: spilled}
	}
	return nil
}

// insertOrSplit inserts an item. If there are most items already, all but keep of
// them first move to a new slice, which it returns.
func insertOrSplit[T any](items *[]T, i int, item T, most, keep int) (spilled []T) {
	s := *items
	if len(s) < most {
		if len(s) == cap(s) {
			s = append(make([]T, 0, min(2*len(s)+1, most)), s...)
		}
		*items = slices.Insert(s, i, item)
		return nil
	}
	spilled = append(make([]T, 0, most), s[keep:]...)
	if *items = slices.Delete(s, keep, most); i >= keep {
		return slices.Insert(spilled, i-keep, item)
	}
	*items = slices.Insert(*items, i, item)
	return spilled
}

// cut removes the entries with the ranks [from, to).
func (t *tree) cut(from, to int) {
	for from < to {
		to -= t.cutBelow(&t.root, from, to-from)
		if len(t.root.children) == 1 {
			t.root = *t.root.children[0].node
			t.nodes--
		}
	}
}

// cutBelow removes as many of count entries as lie in one leaf, and returns how many.
func (t *tree) cutBelow(n *node, rank, count int) int {
	if n.children == nil {
		count = min(count, len(n.entries)-rank)
		n.entries = slices.Delete(n.entries, rank, rank+count)
		return count
	}
	i, within := n.childAt(rank)
	c := &n.children[i]
	count = t.cutBelow(c.node, within, count)
	if len(c.entries) >= maxEntries/3 || len(c.children) >= maxChildren/3 {
		c.first, c.count = c.least(), c.count-count
	} else {
		t.rebalance(n, max(i-1, 0))
	}
	return count
}

// rebalance joins or evens out the child with an index and the one after it.
func (t *tree) rebalance(n *node, i int) {
	left, right := n.children[i].node, n.children[i+1].node
	share(&left.entries, &right.entries, maxEntries)
	share(&left.children, &right.children, maxChildren)
	if n.children[i] = left.summary(); len(right.entries)+len(right.children) > 0 {
		n.children[i+1] = right.summary()
	} else {
		n.children = slices.Delete(n.children, i+1, i+2)
		t.nodes--
	}
}

// share moves all items to the left if they fit, and else half of them to each side.
func share[T any](left, right *[]T, most int) {
	l, r := *left, *right
	keep := len(l) + len(r)
	if keep > most {
		keep /= 2
	}
	if n := keep - len(l); n > 0 {
		*left = append(*left, r[:n]...)
		*right = slices.Delete(r, 0, n)
	} else if n < 0 {
		*right = slices.Insert(r, 0, l[keep:]...)
		*left = slices.Delete(l, keep, len(l))
	}
}
