package vm

import (
	"hash/maphash"
	"iter"
	"math"
)

// maxScanned is the most entries that a table searches one by one, with no index.
const maxScanned = 8

// Table is a Lua table. It has an array part for the keys 1 to n, and a hash part for the rest.
type Table struct {
	array []Value
	// entries is the hash part, in the order of insertion. A key that is set to nil stays
	// until the table is rebuilt, so that a traversal can go on from it.
	entries []entry
	// index finds entries by linear probing. It holds their positions plus one, and is at most half full.
	index []uint32
	meta  *Table

	room   int32 // how many entries there may be before the table is rebuilt: 0 or a power of two
	mark   mark
	frozen bool
}

type entry struct{ key, value Value }

// NewTable returns a table with room for so many elements of a list, and so many other keys.
func (vm *VM) NewTable(listed, keyed int) *Table {
	room := roomFor(keyed)
	vm.Charge(tableSize + listed*valueSize + hashSize(room))
	t := vm.reuse.table()
	t.array = sized(t.array, listed)
	if room > 0 {
		t.allocateEntries(room, room)
	}
	return t
}

// NewList returns a table for n elements, of the size that appending them one by one would give it.
func (vm *VM) NewList(n int) *Table { return vm.NewTable(roomFor(n), 0) }

// Pair returns a table with one field.
func (vm *VM) Pair(key, value Value) *Table {
	t := vm.NewTable(0, 1)
	t.add(key, value)
	return t
}

// Value returns t as a Lua value.
func (t *Table) Value() Value { return Value{object: t} }

// Freeze makes t read-only to scripts, and returns it.
func (t *Table) Freeze() *Table {
	t.frozen = true
	return t
}

// SetMetatable sets or, with nil, removes the metatable.
func (t *Table) SetMetatable(meta *Table) { t.meta = meta }

// slot returns the place of a key in the array part, or nil.
func (t *Table) slot(key Value) *Value {
	if i := int(key.number); float64(i) == key.number && uint(i-1) < uint(len(t.array)) {
		return &t.array[i-1] // anything but a number has a number of 0, and so does not get here
	}
	return nil
}

func hashOf(key Value) uint32 {
	switch object := key.object.(type) {
	case *stringObject:
		return object.hashCode()
	case isNumber:
		return uint32(maphash.Comparable(hashSeed, key.number))
	}
	return uint32(maphash.Comparable(hashSeed, key.object))
}

// find returns the position of a key among the entries, or -1.
func (t *Table) find(key Value) int {
	if s, ok := key.object.(*stringObject); ok {
		return t.findString(s)
	}
	if len(t.index) == 0 {
		for i := range t.entries {
			if RawEqual(key, t.entries[i].key) {
				return i
			}
		}
		return -1
	}
	mask := uint32(len(t.index) - 1)
	for h := hashOf(key) & mask; t.index[h] != 0; h = (h + 1) & mask {
		if i := int(t.index[h] - 1); RawEqual(key, t.entries[i].key) {
			return i
		}
	}
	return -1
}

// findString is find for the most common kind of key.
func (t *Table) findString(key *stringObject) int {
	if len(t.index) == 0 {
		for i := range t.entries {
			if s, ok := t.entries[i].key.object.(*stringObject); ok && (s == key || s.text == key.text) {
				return i
			}
		}
		return -1
	}
	hash, mask := key.hashCode(), uint32(len(t.index)-1)
	for h := hash & mask; t.index[h] != 0; h = (h + 1) & mask {
		i := int(t.index[h] - 1)
		if s, ok := t.entries[i].key.object.(*stringObject); ok && s.hash == hash && s.text == key.text {
			return i
		}
	}
	return -1
}

// add appends a new key to the entries, which have room for it.
func (t *Table) add(key, value Value) {
	t.entries = append(t.entries, entry{key, value})
	if len(t.index) == 0 {
		return
	}
	mask := uint32(len(t.index) - 1)
	h := hashOf(key) & mask
	for t.index[h] != 0 {
		h = (h + 1) & mask
	}
	t.index[h] = uint32(len(t.entries))
}

// place returns where the value of a key is kept, or nil if the key has no place yet.
func (t *Table) place(key Value) *Value {
	if slot := t.slot(key); slot != nil {
		return slot
	}
	if i := t.find(key); i >= 0 {
		return &t.entries[i].value
	}
	return nil
}

// Get is rawget.
func (t *Table) Get(key Value) Value {
	if place := t.place(key); place != nil {
		return *place
	}
	return Nil
}

// At is Get for a whole number.
func (t *Table) At(i int) Value {
	if uint(i-1) < uint(len(t.array)) {
		return t.array[i-1]
	}
	return t.Get(Number(i))
}

// Set is rawset, but that it does not ask whether the table is frozen.
func (vm *VM) Set(t *Table, key, value Value) {
	if place := t.place(key); place != nil && !key.IsNil() {
		*place = value
	} else {
		vm.insert(t, key, value)
	}
}

// SetAt is Set for a whole number.
func (vm *VM) SetAt(t *Table, i int, value Value) { vm.Set(t, Number(i), value) }

// CheckWritable raises an error if t is frozen.
func (vm *VM) CheckWritable(t *Table) {
	if t.frozen {
		vm.Fault("Attempt to modify a readonly table")
	}
}

// Array returns the array part, whose elements may be changed. It is valid until the next Set.
func (t *Table) Array() []Value { return t.array }

// Len is the # of a table: an n for which t[n] is set and t[n+1] is not. A table with holes has
// several, and this bisection finds the one that Redis does.
func (vm *VM) Len(t *Table) int {
	array := t.array
	if len(array) > 0 && array[len(array)-1].IsNil() {
		return bisect(0, len(array), func(i int) bool { return array[i-1].IsNil() })
	}
	if len(t.entries) == 0 {
		return len(array)
	}
	set, unset := len(array), len(array)+1
	for ; !t.At(unset).IsNil(); set, unset = unset, unset*2 {
		if unset > math.MaxInt32/2 { // the keys were chosen to make the doubling overflow
			return vm.Prefix(t)
		}
	}
	return bisect(set, unset, func(i int) bool { return t.At(i).IsNil() })
}

// bisect narrows a key that is set, or 0, and a greater one that is not, down to neighbours.
func bisect(set, unset int, isUnset func(int) bool) int {
	for unset-set > 1 {
		if middle := (set + unset) >> 1; isUnset(middle) {
			unset = middle
		} else {
			set = middle
		}
	}
	return set
}

// Prefix returns how many elements come before the first nil.
func (vm *VM) Prefix(t *Table) int {
	n := 0
	for !t.At(n + 1).IsNil() {
		n++
	}
	vm.Work(n)
	return n
}

// HasEntries reports whether t may have keys outside its array part.
func (t *Table) HasEntries() bool { return len(t.entries) > 0 }

// Next is next. It returns a nil key at the end.
func (vm *VM) Next(t *Table, key Value) (Value, Value) {
	from, known := vm.after(t, key)
	if !known {
		vm.Fault("invalid key to 'next'")
	}
	return vm.nextFrom(t, from)
}

// after returns the position that follows a key, in the array part and the entries counted as one.
func (vm *VM) after(t *Table, key Value) (position int, known bool) {
	if key.IsNil() || t.slot(key) != nil {
		return int(key.number), true
	}
	vm.Weigh(key)
	i := t.find(key)
	return len(t.array) + i + 1, i >= 0
}

// nextFrom returns the first key that is set from a position on, with its value.
func (vm *VM) nextFrom(t *Table, from int) (Value, Value) {
	for i := from; i < len(t.array); i++ {
		if value := t.array[i]; !value.IsNil() {
			return Number(i + 1), value
		}
		vm.fuel--
	}
	for _, e := range t.entries[max(from-len(t.array), 0):] {
		if !e.value.IsNil() {
			return e.key, e.value
		}
		vm.fuel--
	}
	return Nil, Nil
}

// All yields the keys and values in the order of Next. The table must not change meanwhile.
func (t *Table) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i, value := range t.array {
			if !value.IsNil() && !yield(Number(i+1), value) {
				return
			}
		}
		for _, e := range t.entries {
			if !e.value.IsNil() && !yield(e.key, e.value) {
				return
			}
		}
	}
}

// Extent returns how many places All looks at, empty ones too.
func (t *Table) Extent() int { return len(t.array) + len(t.entries) }
