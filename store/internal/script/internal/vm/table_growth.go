package vm

import (
	"math"
	"math/bits"
)

// Tables grow by the rule in "The Implementation of Lua 5.0". A new key that is outside the array
// part goes to the hash part. When that is full the table is rebuilt: the array part gets the
// greatest power of two n such that more than half of the keys 1 to n are set, and the hash part
// the least power of two that holds the rest.
//
// The sizes show in the # of a table with holes, so they are kept exactly. Spare memory, which
// saves small tables some steps of growth, is only in the capacity of the slices.

const (
	// maxArrayBits bounds the array part.
	maxArrayBits = 26
	// minCapacity is the least that a part grows to.
	minCapacity = 4
)

// insert adds a key that has no place yet.
func (vm *VM) insert(t *Table, key, value Value) {
	vm.checkKey(key)
	if value.IsNil() && !key.isNumber() { // a number counts towards the size of the array part even so
		return
	}
	if len(t.entries) == int(t.room) {
		vm.rebuild(t, key)
		if slot := t.slot(key); slot != nil {
			*slot = value
			return
		}
	}
	t.add(key, value)
}

func (vm *VM) checkKey(key Value) {
	switch {
	case key.IsNil():
		vm.Fault("table index is nil")
	case math.IsNaN(key.number):
		vm.Fault("table index is NaN")
	}
}

// rebuild makes room for one more key.
func (vm *VM) rebuild(t *Table, key Value) {
	var keys keyCount
	for _, e := range t.entries {
		if !e.value.IsNil() {
			keys.add(e.key)
		}
	}
	cleared := len(t.entries) - keys.total
	if cleared > 0 && cleared >= keys.total { // dropping them is enough, and spares a look at a long array
		vm.resize(t, len(t.array), int(t.room))
		return
	}
	keys.add(key)
	keys.addArray(t.array)
	vm.fuel -= len(t.array)
	length, inArray := keys.bestArray()
	keyed := keys.total - inArray
	if cleared > 0 {
		keyed += keyed / 4 // or a full table that trades one key for another would be rebuilt each time
	}
	vm.resize(t, length, keyed)
}

// keyCount counts a table's keys.
type keyCount struct {
	total, whole int
	// byBits[b] counts the whole keys that are above 2^(b-1), up to 2^b.
	byBits [maxArrayBits + 1]int32
}

func (k *keyCount) add(key Value) {
	k.total++
	if i := int(key.number); float64(i) == key.number && 1 <= i && i <= 1<<maxArrayBits {
		k.whole++
		k.byBits[bits.Len(uint(i-1))]++
	}
}

func (k *keyCount) addArray(array []Value) {
	for b := 0; 1<<b/2 < len(array); b++ {
		set := 0
		for _, v := range array[1<<b/2 : min(1<<b, len(array))] {
			if !v.IsNil() {
				set++
			}
		}
		k.total += set
		if b <= maxArrayBits {
			k.whole += set
			k.byBits[b] += int32(set)
		}
	}
}

// bestArray returns the length for the array part, and how many keys fall in it.
func (k *keyCount) bestArray() (length, inArray int) {
	below := 0
	for b := 0; b <= maxArrayBits && 1<<b/2 < k.whole; b++ {
		below += int(k.byBits[b])
		if below > 1<<b/2 {
			length, inArray = 1<<b, below
		}
	}
	return length, inArray
}

// resize gives the array part a length, and the hash part room for so many keys.
func (vm *VM) resize(t *Table, length, keyed int) {
	room := roomFor(keyed)
	if length == len(t.array) && t.onlyGrows(room) {
		t.room = int32(room)
		return
	}
	// A census must find the old contents, so all is charged before any of them moves.
	capacity := room
	if room > 0 {
		capacity = max(room, minCapacity)
	}
	vm.Charge(hashSize(capacity))
	array, entries := t.array, t.entries
	if length != len(array) {
		vm.resizeArray(t, length)
	}
	t.allocateEntries(room, capacity)

	for i := length; i < len(array); i++ {
		if !array[i].IsNil() {
			t.add(Number(i+1), array[i])
		}
	}
	for _, e := range entries {
		if e.value.IsNil() {
			continue
		}
		if slot := t.slot(e.key); slot != nil {
			*slot = e.value
		} else {
			t.add(e.key, e.value)
		}
	}
}

// onlyGrows reports whether the entries can have the given room as they are.
func (t *Table) onlyGrows(room int) bool {
	return int(t.room) < room && room <= min(cap(t.entries), maxScanned)
}

// allocateEntries gives the table a new, empty hash part, which has been charged for.
func (t *Table) allocateEntries(room, capacity int) {
	if len(t.entries) > 0 { // the caller has yet to move them
		t.entries, t.index = nil, nil
	}
	t.room, t.entries, t.index = int32(room), sized(t.entries, capacity)[:0], t.index[:0]
	if room > maxScanned {
		t.index = sized(t.index, 2*room)
	}
}

// sized returns n zero values, in the unused capacity of a part if they fit.
func sized[T any](part []T, n int) []T {
	if n <= cap(part) {
		return part[:n]
	}
	return make([]T, n)
}

func (vm *VM) resizeArray(t *Table, length int) {
	if len(t.array) < length && length <= cap(t.array) {
		t.array = t.array[:length]
		return
	}
	capacity := max(length, minCapacity)
	vm.Charge(capacity * valueSize)
	array := make([]Value, length, capacity)
	copy(array, t.array)
	t.array = array
}

// roomFor returns the least power of two that is at least n, or 0 for 0.
func roomFor(n int) int {
	if n == 0 {
		return 0
	}
	return 1 << bits.Len(uint(n-1))
}

// constructorSize rounds a count of items up to four significant bits, as Redis's Lua does in
// order to fit it in an instruction.
func constructorSize(n int) int {
	dropped := max(bits.Len(uint(n))-4, 0)
	return (n + 1<<dropped - 1) >> dropped << dropped
}
