package dict

import (
	"sort"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// Number is a value by which entries can be ordered. It is never NaN.
type Number interface{ int64 | float64 }

// Order keeps some or all of a Map's entries sorted by value, and then by key. A rank is a position in it.
//
// An entry must be out of the Order while its value changes, and when the Map deletes it.
type Order[V Number] struct {
	of    *Map[V]
	root  node[V]
	nodes int // but for the root
}

// item is an entry in an Order. It has no pointer to its key, since the garbage
// collector takes half a second to follow ten million of them.
type item[V Number] struct {
	value V
	at    place
}

// NewOrder returns an empty Order. A Map can have only one.
func NewOrder[V Number](of *Map[V]) *Order[V] {
	o := &Order[V]{of: of}
	of.moved = o.repoint
	return o
}

// Size returns the heap bytes that the Order holds.
func (o *Order[V]) Size() int {
	const header = 80
	if o.root.children == nil {
		return header + cap(o.root.items)*itemBytes
	}
	return header + (1+o.nodes)*nodeBytes
}

func (o *Order[V]) key(it item[V]) string { return o.of.text.key(it.at) }

func (o *Order[V]) probeFor(index int) probe[V] {
	e := o.of.entry(index)
	return probe[V]{item[V]{e.value, e.at}, o.of.text.key(e.at)}
}

// Insert adds the Map's entry at an index, which is not in the Order.
func (o *Order[V]) Insert(index int) {
	p := o.probeFor(index)
	o.insert(&p)
}

// Remove takes out the Map's entry at an index, which is in the Order.
func (o *Order[V]) Remove(index int) {
	rank := o.Rank(index)
	o.cut(rank, rank+1)
}

// Rank returns how many entries come before the Map's entry at an index.
func (o *Order[V]) Rank(index int) (rank int) {
	p, n := o.probeFor(index), &o.root
	for n.children != nil {
		i := o.childFor(n, &p)
		rank, n = rank+n.countBefore(i), n.children[i].node
	}
	return rank + n.indexOf(p.at)
}

// Least returns the value of rank 0, or 0 if the Order is empty.
func (o *Order[V]) Least() V {
	if len(o.root.items)+len(o.root.children) == 0 {
		return 0
	}
	return o.root.least().value
}

// SearchValue returns the rank of the first entry whose value has reached a bound.
func (o *Order[V]) SearchValue(reached func(value V) bool) int {
	return o.search(func(it item[V]) bool { return reached(it.value) })
}

// SearchKey is SearchValue for keys. Unless all values are equal, its result depends on the tree's shape.
func (o *Order[V]) SearchKey(reached func(key string) bool) int {
	return o.search(func(it item[V]) bool { return reached(o.key(it)) })
}

func (o *Order[V]) search(reached func(item[V]) bool) (rank int) {
	n := &o.root
	for n.children != nil {
		i := sort.Search(len(n.children)-1, func(i int) bool { return reached(n.children[i+1].first) })
		rank, n = rank+n.countBefore(i), n.children[i].node
	}
	return rank + sort.Search(len(n.items), func(i int) bool { return reached(n.items[i]) })
}

// Pair is an entry as it is read from an Order.
type Pair[V Number] struct {
	Key   string
	Value V
}

// ReadBatch is a good number of entries to Read at once, so that their cache misses overlap.
const ReadBatch = 32

// Read fills dst with the entries from a rank on. There must be enough of them.
func (o *Order[V]) Read(dst []Pair[V], rank int) {
	for len(dst) > 0 {
		leaf, first := o.leafAt(rank)
		items := leaf[first:min(len(leaf), first+len(dst))]
		for i, it := range items {
			dst[i] = Pair[V]{o.key(it), it.value}
		}
		dst, rank = dst[len(items):], rank+len(items)
	}
}

// DeleteRanks removes the entries with the ranks [from, to), from both the Order and its Map.
func (o *Order[V]) DeleteRanks(from, to int) {
	// A deletion may move other records, which are then looked up by comparing keys. So
	// entries leave the Order first: it must hold no place of a dead record.
	var room [ReadBatch]Pair[V]
	for from < to {
		batch := room[:min(to-from, ReadBatch)]
		o.Read(batch, from)
		o.cut(from, from+len(batch))
		for _, p := range batch {
			o.of.Delete(arena.BytesOf(p.Key))
		}
		to -= len(batch)
	}
}

// repoint follows a record that has moved, if its entry is in the Order.
func (o *Order[V]) repoint(value V, from, to place) {
	p, n := probe[V]{item[V]{value, from}, o.of.text.key(from)}, &o.root
	for n.children != nil {
		c := &n.children[o.childFor(n, &p)]
		if c.first.at == from {
			c.first.at = to
		}
		n = c.node
	}
	if i := n.indexOf(from); i >= 0 {
		n.items[i].at = to
	}
}
