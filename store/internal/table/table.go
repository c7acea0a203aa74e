// Package table indexes the entries of one slot, in arena memory.
//
// A Table is one Leaf until that is full. From then on a directory picks a leaf
// by the first bits of the hash, and a full leaf splits in two (extendible
// hashing), so that no step handles more than a few thousand keys.
//
// Invariants:
//   - The caller holds the slot's lock for everything but the prefetch methods.
//   - Leaves shrink but never merge until the Table is empty, which is what
//     lets a scan return every key that is there throughout.
//   - A leaf's soonest time is never later than any time of its entries.
package table

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/arena"
)

const (
	prefixBits = 20 // the deepest a directory goes: three billion keys in one slot
	// leafOwner is added to the slot to own a block of cells, not an entry.
	leafOwner = 2 * slots.Count // above the virtual slots of databases too
)

var seed = rand.Uint64()

// Hash returns the hash by which a key is found. It differs between processes.
//
// It is XXH3, because cespare/xxhash takes a seed only through its streaming Digest, which
// costs a pipelined SET over 3% more. Measured with redis-benchmark -P 64 -c 16 -d 100 -r 100000
// against one node on one core, as the median change in the node's CPU time per command over
// alternating rounds. Single rounds differed by some 10%.
//
//	rounds           GET     SET
//	27 of 300,000    +4.4%   +7.0%
//	60 of  80,000    +0.4%   +4.1%
func Hash(key []byte) uint64 { return xxh3.HashSeed(key, seed) }

// SlotOf returns the slot whose lock guards the blocks of an arena owner.
func SlotOf(owner uint16) int { return int(owner % leafOwner) }

// Memory is the arena that the Tables of a store share.
type Memory struct {
	arena.Arena
	indexBytes atomic.Int64
}

// IndexBytes returns the part of Used that is not entries.
func (m *Memory) IndexBytes() int64 { return m.indexBytes.Load() }

// Table is the index of one slot. The zero Table is empty.
type Table struct {
	root Leaf
	dir  atomic.Pointer[directory]
}

type directory struct {
	leaves []atomic.Pointer[Leaf]
	depth  uint8
	count  int
}

// Len returns the number of keys.
func (t *Table) Len() int {
	if dir := t.dir.Load(); dir != nil {
		return dir.count
	}
	return int(t.root.count)
}

func (t *Table) leaf(prefix uint64) *Leaf {
	if dir := t.dir.Load(); dir != nil {
		return dir.leaves[prefix>>(prefixBits-dir.depth)].Load()
	}
	return &t.root
}

func prefixOf(hash uint64) uint64 { return hash >> (64 - prefixBits) }

// Place is where a key was found. It is valid until the Table next changes.
type Place struct {
	leaf *Leaf
	cell *[8]byte
	at   int
}

func (p Place) load() cell { return cell(binary.LittleEndian.Uint64(p.cell[:])) }

// Ref returns the block of the entry.
func (p Place) Ref() arena.Ref { return p.load().ref() }

// Update points the key to a block, which is due at the given time or never (0).
func (p Place) Update(ref arena.Ref, due int64) {
	if c := newCell(p.load().mark(), ref, due); c != p.load() {
		binary.LittleEndian.PutUint64(p.cell[:], uint64(c))
	}
	if due != 0 {
		p.leaf.Note(due)
	}
}

// Find returns a key's entry, or nil.
func (t *Table) Find(m *Memory, hash uint64, key []byte) (Entry, Place) {
	leaf := t.leaf(prefixOf(hash))
	cs, mark := leaf.cells(m), markOf(hash)
	if cs == nil {
		return nil, Place{}
	}
	for i := cs.home(mark); ; i = cs.next(i) {
		c := cs.at(i)
		if c == 0 {
			return nil, Place{}
		}
		if c.mark() == mark {
			if e := Entry(m.Bytes(c.ref())); bytes.Equal(e.Key(), key) {
				return e, Place{leaf, (*[8]byte)(cs[i*8:]), i}
			}
		}
	}
}

// FindRef returns the place of the key with this hash, if it lies in block ref.
func (t *Table) FindRef(m *Memory, hash uint64, ref arena.Ref) (Place, bool) {
	leaf := t.leaf(prefixOf(hash))
	if cs := leaf.cells(m); cs != nil {
		for i := cs.home(markOf(hash)); cs.at(i) != 0; i = cs.next(i) {
			if cs.at(i).ref() == ref {
				return Place{leaf, (*[8]byte)(cs[i*8:]), i}, true
			}
		}
	}
	return Place{}, false
}

// Insert adds a key that is not in the Table, unless there are too many.
func (t *Table) Insert(m *Memory, slot int, hash uint64, ref arena.Ref, due int64) (p Place, ok bool) {
	leaf := t.leaf(prefixOf(hash))
	for int(leaf.count) == room(maxCells) {
		if leaf.depth == prefixBits {
			return Place{}, false
		}
		t.split(m, slot, leaf)
		leaf = t.leaf(prefixOf(hash))
	}
	if count := int(leaf.count); count == room(leaf.cells(m).len()) {
		leaf.resize(m, slot, count+1)
	}
	cs := leaf.cells(m)
	at := cs.add(newCell(markOf(hash), ref, due))
	leaf.count++
	leaf.Note(due)
	if dir := t.dir.Load(); dir != nil {
		dir.count++
	}
	return Place{leaf, (*[8]byte)(cs[at*8:]), at}, true
}

// Remove takes a key out. Its entry is the caller's to free.
func (t *Table) Remove(m *Memory, slot int, p Place) {
	cs := p.leaf.cells(m)
	cs.remove(p.at)
	p.leaf.count--
	if count := int(p.leaf.count); count*3 < cs.len() {
		p.leaf.resize(m, slot, count+count/4)
	}
	if dir := t.dir.Load(); dir != nil {
		if dir.count--; dir.count == 0 {
			t.Forget()
		}
	}
}

// Forget empties the Table and frees nothing.
func (t *Table) Forget() {
	if t.root.block.Load() != 0 {
		t.root.block.Store(0)
	}
	if t.dir.Load() != nil {
		t.dir.Store(nil)
	}
	t.root.count, t.root.soonest = 0, 0
}

// Clear empties the Table, passing each entry's block to free.
func (t *Table) Clear(m *Memory, free func(arena.Ref)) {
	for prefix := uint64(0); prefix < 1<<prefixBits; {
		leaf := t.leaf(prefix)
		cs := leaf.cells(m)
		for i := range cs.len() {
			if c := cs.at(i); c != 0 {
				free(c.ref())
			}
		}
		m.freeCells(leaf.ref(), cs)
		prefix = leaf.end()
	}
	t.Forget()
}

// Transplant copies the Table and its entries to another Memory, and passes each new entry to copied.
// The leaves stay as they are, so cursors keep their meaning. It frees nothing.
func (t *Table) Transplant(from, to *Memory, slot int, copied func(Entry)) {
	for prefix := uint64(0); prefix < 1<<prefixBits; {
		leaf := t.leaf(prefix)
		old := leaf.cells(from)
		if prefix = leaf.end(); old == nil {
			continue
		}
		fresh := leaf.allocate(to, slot, int(leaf.count))
		for i := range old.len() {
			if c := old.at(i); c != 0 {
				entry := from.Bytes(c.ref())
				ref, block := to.Alloc(len(entry), uint16(slot))
				copy(block, entry)
				fresh.add(c&^refMask | cell(ref))
				copied(block)
			}
		}
	}
}

// Moved follows a block that the arena has moved.
func (t *Table) Moved(m *Memory, owner uint16, from, to arena.Ref) {
	block := m.Bytes(to)
	if owner >= leafOwner {
		leaf := t.leaf(uint64(binary.LittleEndian.Uint32(block)))
		leaf.block.Store(leaf.block.Load()&^refMask | uint64(to))
		return
	}
	e := Entry(block)
	place, found := t.FindRef(m, Hash(e.Key()), from)
	if !found {
		panic("table: a block belongs to no key")
	}
	place.Update(to, e.Times().Due())
}

func (t *Table) split(m *Memory, slot int, full *Leaf) {
	old := full.cells(m)
	depth := full.depth + 1
	var halves [2]*Leaf
	var parts [2][]cell
	for i := range old.len() {
		m.Prefetch(old.at(i).ref(), 1)
	}
	for i := range old.len() {
		if c := old.at(i); c != 0 {
			side := Hash(Entry(m.Bytes(c.ref())).Key()) >> (64 - depth) & 1
			parts[side] = append(parts[side], c)
		}
	}
	for side, part := range parts {
		half := &Leaf{soonest: full.soonest, depth: depth, count: uint16(len(part))}
		half.first = full.first + uint32(side)<<(prefixBits-depth)
		if halves[side] = half; len(part) == 0 {
			continue
		}
		fresh := half.allocate(m, slot, len(part))
		for _, c := range part {
			fresh.add(c)
		}
	}
	dir := t.deepen(depth)
	for _, half := range halves {
		shift := prefixBits - dir.depth
		for i := uint64(half.first) >> shift; i < half.end()>>shift; i++ {
			dir.leaves[i].Store(half)
		}
	}
	m.freeCells(full.ref(), old)
	full.block.Store(0)
}

// deepen returns the directory, doubled if it is not yet as deep as depth.
func (t *Table) deepen(depth uint8) *directory {
	if dir := t.dir.Load(); dir != nil && dir.depth >= depth {
		return dir
	}
	dir := &directory{leaves: make([]atomic.Pointer[Leaf], 1<<depth), depth: depth, count: t.Len()}
	for i := range dir.leaves {
		dir.leaves[i].Store(t.leaf(uint64(i) << (prefixBits - depth)))
	}
	t.dir.Store(dir)
	return dir
}

// PrefetchCell starts loading the cell where a hash is looked up first.
func (t *Table) PrefetchCell(m *Memory, hash uint64) {
	if cs := t.glance(m, hash); cs != nil {
		at := 8 * cs.home(markOf(hash))
		arena.PrefetchByte(&cs[at])
		arena.PrefetchByte(&cs[min(at+24, len(cs)-1)])
	}
}

// PrefetchScan starts loading the cells of a small Table.
func (t *Table) PrefetchScan(m *Memory) {
	const lines = 12
	if ref := t.root.ref(); ref != 0 {
		m.Prefetch(ref, lines)
	}
}

// PrefetchEntry starts loading the entry that a hash most likely leads to, and reports whether there is one.
func (t *Table) PrefetchEntry(m *Memory, hash uint64) bool {
	const probes, lines = 16, 4
	cs, mark := t.glance(m, hash), markOf(hash)
	if cs == nil {
		return false
	}
	for i, n := cs.home(mark), 0; n < probes && cs.at(i) != 0; i, n = cs.next(i), n+1 {
		if c := cs.at(i); c.mark() == mark {
			m.Prefetch(c.ref(), lines)
			return true
		}
	}
	return false
}

// glance returns what may be the cells for a hash. Without the lock they may be
// stale, or even belong to the Memory before or after a flush.
func (t *Table) glance(m *Memory, hash uint64) cells {
	block := t.leaf(prefixOf(hash)).block.Load()
	ref, n := arena.Ref(block&refMask), leafHeader+8*int(block>>arena.RefBits)
	if !m.Mapped(ref, n) {
		return nil
	}
	return m.Glance(ref, n)[leafHeader:]
}
