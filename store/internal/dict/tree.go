package dict

import "slices"

// An Order is a B+ tree that counts its items, so that ranks take logarithmic time. No node but the root is empty.

// A leaf's items take 1,024 bytes of the heap, and a node's children 1,280. Few nodes have children.
const (
	maxItems    = 63
	maxChildren = 38
	itemBytes   = 16
	nodeBytes   = 1024 + 48 + 16
)

// A node is a leaf with items, or else has children.
type node[V Number] struct {
	items    []item[V]
	children []child[V]
}

type child[V Number] struct {
	first item[V] // the least below it
	count int     // of the items below it
	*node[V]
}

// probe is an item whose position is sought, with its key at hand.
type probe[V Number] struct {
	item[V]
	key string
}

func (n *node[V]) least() item[V] {
	if n.children == nil {
		return n.items[0]
	}
	return n.children[0].first
}

func (n *node[V]) summary() child[V] {
	c := child[V]{n.least(), len(n.items), n}
	for i := range n.children {
		c.count += n.children[i].count
	}
	return c
}

// childFor returns the index of the child in which an item belongs. Here and
// below, a key is read only to break a tie, since it costs a cache miss.
func (o *Order[V]) childFor(n *node[V], p *probe[V]) int {
	low, high := 1, len(n.children)
	for low < high {
		middle := int(uint(low+high) / 2)
		if first := n.children[middle].first; p.value < first.value || p.value == first.value && p.key < o.key(first) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low - 1
}

// indexFor returns the index at which a new item belongs in a leaf.
func (o *Order[V]) indexFor(n *node[V], p *probe[V]) int {
	low, high := 0, len(n.items)
	for low < high {
		middle := int(uint(low+high) / 2)
		if it := n.items[middle]; it.value < p.value || it.value == p.value && o.key(it) < p.key {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// indexOf returns the index of an item in a leaf, or -1. A scan is quicker than a search that reads keys.
func (n *node[V]) indexOf(at place) int {
	for i := range n.items {
		if n.items[i].at == at {
			return i
		}
	}
	return -1
}

// childAt returns the index of the child that holds a rank, and the rank within it.
func (n *node[V]) childAt(rank int) (i, within int) {
	for ; rank >= n.children[i].count; i++ {
		rank -= n.children[i].count
	}
	return i, rank
}

func (n *node[V]) countBefore(i int) (count int) {
	for j := range n.children[:i] {
		count += n.children[j].count
	}
	return count
}

// leafAt returns the items of the leaf that holds a rank, and the index there.
func (o *Order[V]) leafAt(rank int) (items []item[V], index int) {
	n := &o.root
	for n.children != nil {
		index, rank = n.childAt(rank)
		n = n.children[index].node
	}
	return n.items, rank
}

// insert adds an item that is not in the tree.
func (o *Order[V]) insert(p *probe[V]) {
	if right := o.insertBelow(&o.root, p, true); right != nil {
		left := o.root
		o.root = node[V]{children: append(make([]child[V], 0, maxChildren), left.summary(), right.summary())}
		o.nodes++
	}
}

// insertBelow returns the new right half of a node that it had to split.
func (o *Order[V]) insertBelow(n *node[V], p *probe[V], rightmost bool) (right *node[V]) {
	if n.children == nil {
		i, keep := o.indexFor(n, p), maxItems/2
		if rightmost && i == maxItems {
			keep = maxItems // values that only rise, such as times, leave full leaves behind
		}
		if spilled := insertOrSplit(&n.items, i, p.item, maxItems, keep); spilled != nil {
			o.nodes++
			return &node[V]{items: spilled}
		}
		return nil
	}
	i := o.childFor(n, p)
	c := &n.children[i]
	right = o.insertBelow(c.node, p, rightmost && i == len(n.children)-1)
	if right == nil {
		c.first, c.count = c.least(), c.count+1
		return nil
	}
	*c = c.summary()
	if spilled := insertOrSplit(&n.children, i+1, right.summary(), maxChildren, maxChildren/2); spilled != nil {
		o.nodes++
		return &node[V]{children: spilled}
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

// cut removes the items with the ranks [from, to).
func (o *Order[V]) cut(from, to int) {
	for from < to {
		to -= o.cutBelow(&o.root, from, to-from)
		if len(o.root.children) == 1 {
			o.root = *o.root.children[0].node
			o.nodes--
		}
	}
}

// cutBelow removes as many of count items as lie in one leaf, and returns how many.
func (o *Order[V]) cutBelow(n *node[V], rank, count int) int {
	if n.children == nil {
		count = min(count, len(n.items)-rank)
		n.items = slices.Delete(n.items, rank, rank+count)
		return count
	}
	i, within := n.childAt(rank)
	c := &n.children[i]
	count = o.cutBelow(c.node, within, count)
	if len(c.items) >= maxItems/3 || len(c.children) >= maxChildren/3 {
		c.first, c.count = c.least(), c.count-count
	} else {
		o.rebalance(n, max(i-1, 0))
	}
	return count
}

// rebalance joins or evens out the child with an index and the one after it.
func (o *Order[V]) rebalance(n *node[V], i int) {
	left, right := n.children[i].node, n.children[i+1].node
	share(&left.items, &right.items, maxItems)
	share(&left.children, &right.children, maxChildren)
	if n.children[i] = left.summary(); len(right.items)+len(right.children) > 0 {
		n.children[i+1] = right.summary()
	} else {
		n.children = slices.Delete(n.children, i+1, i+2)
		o.nodes--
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
