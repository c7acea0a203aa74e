// Package dict is the hash table of large collections, and an Order that sorts its entries by value.
//
// Entries lie in a dense array, so one is picked at random by its index, and the
// same operations give the same order in every process. There are as many buckets
// as entries, and each insertion or deletion splits or joins one (linear hashing),
// so no operation ever pays for a rehash and memory follows the size both ways.
//
// An entry has a key, a value of fixed size, and a payload of bytes, which may be empty.
package dict

import (
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

const pageSize = 256

var seed = rand.Uint64()

// A link is an index plus one, or 0 for none.
type link = uint32

type entry[V any] struct {
	value V
	at    place // of its key and payload
	hash  uint32
	next  link // in the key's bucket
	head  link // of the bucket with this entry's index
}

// Map holds up to 2^32-1 keys. V should hold no pointer. The zero Map is empty.
type Map[V any] struct {
	pages [][]entry[V]
	count int
	room  int
	text  text

	followers []*follower[V]
	// moved, if set, tells the Map's Order that a record has moved. Both places can be read meanwhile.
	moved func(value V, from, to place)
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.count }

// Size returns the heap bytes that the Map holds.
func (m *Map[V]) Size() int {
	const header, slice = 112, 24
	return header + slice*cap(m.pages) + m.room*arena.SizeOf[entry[V]]() + m.text.size()
}

func (m *Map[V]) entry(i int) *entry[V] { return &m.pages[i/pageSize][i%pageSize] }

// At returns the entry at an index below Len. The pointer is valid until the Map next gains or loses a key.
func (m *Map[V]) At(i int) (key string, value *V) {
	e := m.entry(i)
	return m.text.key(e.at), &e.value
}

// Whole is At with the payload, which the next Put of that key may overwrite.
func (m *Map[V]) Whole(i int) (key string, payload []byte, value *V) {
	e := m.entry(i)
	r := m.text.read(e.at)
	return r.key, r.payload, &e.value
}

func (m *Map[V]) bucket(hash uint32) *link {
	span := 1 << bits.Len(uint(m.count))
	i := int(hash) & (span - 1)
	if i >= m.count {
		i -= span / 2
	}
	return &m.entry(i).head
}

func (m *Map[V]) find(key string, hash uint32) int {
	if m.count == 0 {
		return -1
	}
	for at := *m.bucket(hash); at != 0; {
		e := m.entry(int(at - 1))
		if e.hash == hash && m.text.key(e.at) == key {
			return int(at - 1)
		}
		at = e.next
	}
	return -1
}

func hashOf(key string) uint32 { return uint32(xxh3.HashStringSeed(key, seed)) }

// Index returns the index of a key, or -1.
func (m *Map[V]) Index(key []byte) int {
	return m.find(arena.StringOf(key), hashOf(arena.StringOf(key)))
}

// Get returns a key's value, or nil.
func (m *Map[V]) Get(key []byte) *V {
	if i := m.Index(key); i >= 0 {
		return &m.entry(i).value
	}
	return nil
}

// Add is Put with no payload.
func (m *Map[V]) Add(key []byte) (index int, added bool) { return m.Put(key, nil) }

// Put gives a key a copy of a payload, and returns its index. A missing key is added at the end, with a zero value.
func (m *Map[V]) Put(key, payload []byte) (index int, added bool) {
	hash := hashOf(arena.StringOf(key))
	if i := m.find(arena.StringOf(key), hash); i >= 0 {
		m.setPayload(m.entry(i), payload)
		return i, false
	}
	if m.count == m.room {
		m.grow()
	}
	index = m.count
	m.count++
	*m.entry(index) = entry[V]{at: m.text.add(arena.StringOf(key), payload), hash: hash}
	if index > 0 {
		m.relink(m.splitBy(index))
	}
	m.link(index)
	return index, true
}

func (m *Map[V]) setPayload(e *entry[V], payload []byte) {
	was := e.at
	old := m.text.read(was)
	if len(old.payload) == len(payload) {
		copy(old.payload, payload)
		return
	}
	m.rewrite(e, old.key, payload)
	m.release(was)
}

func (m *Map[V]) grow() {
	if m.room >= pageSize {
		m.pages, m.room = append(m.pages, make([]entry[V], pageSize)), m.room+pageSize
		return
	}
	m.resizeFirst(min(m.room+m.room/2+4, pageSize))
}

func (m *Map[V]) resizeFirst(room int) {
	page := make([]entry[V], room)
	if m.count > 0 {
		copy(page, m.pages[0])
	}
	m.pages, m.room = [][]entry[V]{page}, room
}

func (m *Map[V]) link(index int) {
	e := m.entry(index)
	head := m.bucket(e.hash)
	e.next, *head = *head, link(index+1)
}

// relink puts the entries of a chain into the buckets where they now belong.
func (m *Map[V]) relink(head *link) {
	at := *head
	for *head = 0; at != 0; {
		index := int(at - 1)
		at = m.entry(index).next
		m.link(index)
	}
}

// linkTo returns the link that leads to an entry.
func (m *Map[V]) linkTo(index int) *link {
	to := m.bucket(m.entry(index).hash)
	for *to != link(index+1) {
		to = &m.entry(int(*to - 1)).next
	}
	return to
}

// Delete removes a key, and reports whether it was there.
func (m *Map[V]) Delete(key []byte) bool {
	i := m.Index(key)
	if i >= 0 {
		m.DeleteAt(i)
	}
	return i >= 0
}

// DeleteAt removes the entry at an index, and moves the last entry there.
func (m *Map[V]) DeleteAt(index int) {
	for _, f := range m.followers {
		f.deleting(index)
	}
	gone, last := m.entry(index), m.entry(m.count-1)
	defer m.release(gone.at)
	*m.linkTo(index) = gone.next
	if gone != last {
		*m.linkTo(m.count - 1) = link(index + 1)
		gone.at, gone.value, gone.hash, gone.next = last.at, last.value, last.hash, last.next
	}
	m.count--
	m.relink(&last.head)
	*last = entry[V]{}
	if n := len(m.pages) - 1; n > 0 && m.room-m.count > pageSize*3/2 {
		m.pages[n] = nil
		m.pages, m.room = m.pages[:n], m.room-pageSize
	} else if m.count < m.room/4 && n == 0 {
		m.resizeFirst(m.room / 2)
	}
}

// All yields the entries by index. No key may be added or removed meanwhile.
func (m *Map[V]) All() iter.Seq2[string, *V] {
	return func(yield func(string, *V) bool) {
		for i := 0; i < m.count && yield(m.At(i)); i++ {
			continue
		}
	}
}

// Scan returns the indexes [from, to) for one step of a scan; from is also the
// next cursor. A scan starts and ends with 0, and misses no key that stays
// throughout: it runs downward, and an entry only ever moves down.
func (m *Map[V]) Scan(cursor uint64, count int) (from, to int) {
	to = m.count
	if cursor != 0 && cursor < uint64(to) {
		to = int(cursor)
	}
	return max(to-count, 0), to
}
