package list

import (
	"encoding/binary"
	"iter"

	"github.com/shoal-cache/shoal/store/internal/core"
)

const (
	// A packed list is its count, in countSize bytes, and a run of up to maxPacked bytes.
	countSize = 2
	maxPacked = chunkBytes
	// A chain that shrinks to repackBytes is packed again.
	repackBytes = maxPacked / 2
)

// List is an open key that holds a list or is missing.
type List struct {
	it    *core.Item
	chain *chain // nil if packed or missing
}

// Of returns the list in an Item that holds no other type.
func Of(it *core.Item) List {
	c, _ := it.Object().(*chain)
	return List{it, c}
}

func open(tx *core.Tx, key []byte) (List, error) {
	it, err := tx.Open(key, core.List)
	if err != nil {
		return List{}, err
	}
	return Of(it), nil
}

func (l *List) packed() (r run, count int) {
	if b := l.it.Bytes(); b != nil {
		return b[countSize:], int(binary.LittleEndian.Uint16(b))
	}
	return nil, 0
}

func checkPacked(b []byte) bool {
	if len(b) <= countSize || len(b) > countSize+maxPacked {
		return false
	}
	count := run(b[countSize:]).check()
	return count > 0 && count == int(binary.LittleEndian.Uint16(b))
}

// splice replaces bytes of the packed run with a gap, and sets the count.
func (l *List) splice(from, to, n, count int) (gap []byte) {
	if l.it.Exists() {
		gap = l.it.Splice(core.List, countSize+from, countSize+to, n)
	} else {
		gap = l.it.Splice(core.List, 0, 0, countSize+n)[countSize:]
	}
	binary.LittleEndian.PutUint16(l.it.Bytes(), uint16(count))
	return gap
}

// Len returns the number of elements.
func (l *List) Len() int {
	if l.chain != nil {
		return l.chain.count
	}
	_, count := l.packed()
	return count
}

// Walk yields the elements from an index below Len to the tail, or back to the
// head. They are valid until the list changes.
func (l *List) Walk(index int, backward bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { l.walk(index, backward, yield) }
}

func (l *List) walk(index int, backward bool, yield func([]byte) bool) {
	if l.chain != nil {
		l.chain.walk(index, backward, yield)
		return
	}
	if backward {
		index++
	}
	r, count := l.packed()
	r.walk(r.offset(index, count), backward, yield)
}

func (l *List) at(index int) []byte {
	for element := range l.Walk(index, false) {
		return element
	}
	panic("list: index out of range")
}

// insert copies an element, which must not be part of this list, to an index.
func (l *List) insert(index int, element []byte) {
	if l.chain == nil {
		r, count := l.packed()
		if n := encodedSize(element); len(r)+n <= maxPacked {
			at := r.offset(index, count)
			encode(l.splice(at, at, n, count+1), element)
			return
		}
		l.chain = chainOf(r)
		l.it.SetObject(core.List, l.chain)
	}
	l.chain.insert(index, element)
}

func (l *List) push(right bool, element []byte) {
	if right {
		l.insert(l.Len(), element)
	} else {
		l.insert(0, element)
	}
}

// cut removes the elements [from, to). The key stays, even if none is left.
func (l *List) cut(from, to int) {
	switch r, count := l.packed(); {
	case from == to:
	case l.chain != nil:
		l.chain.cut(from, to-from)
	default:
		l.splice(r.offset(from, count), r.offset(to, count), 0, count-(to-from))
	}
}

// remove takes out up to limit elements that equal target, and returns how many.
func (l *List) remove(target []byte, limit int, backward bool) int {
	if l.chain != nil {
		return l.chain.remove(target, limit, backward)
	}
	r, count := l.packed()
	from, to, removed := r.remove(target, limit, backward)
	if removed > 0 && backward {
		l.splice(0, from, 0, count-removed)
	} else if removed > 0 {
		l.splice(to, len(r), 0, count-removed)
	}
	return removed
}

// changed ends a change: it sends the event, and deletes or packs a list that has shrunk enough.
func (l *List) changed(event string) {
	l.it.Changed(core.ListEvent, event)
	if c := l.chain; l.Len() == 0 {
		l.it.Drop()
	} else if c != nil && c.bytes <= repackBytes {
		l.it.SetBytes(core.List, c.Dump(binary.LittleEndian.AppendUint16(nil, uint16(c.count))))
		l.chain = nil
	}
}

// Store replaces whatever a key holds with a list of at least one element, none of which is part of the old value.
func Store(it *core.Item, elements [][]byte) {
	it.PutBytes(core.List, make([]byte, countSize), 0)
	l := Of(it)
	for i, element := range elements {
		l.insert(i, element)
	}
}
