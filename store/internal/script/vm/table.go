package vm

import (
	"iter"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua keeps every whole key up to 2^26 in a table's array, so t[5e7] = 1
// takes 800 MB. Here a key past maxGap that does not extend the array is a sparse
// key in the hash part, until the array reaches it. All access goes through this
// file, but for reads with a constant key that cannot be sparse.

const (
	maxGap       = 64
	textReadOnly = "Attempt to modify a readonly table"
)

type sparse int

func (sparse) String() string       { return "sparse" }
func (sparse) Type() lua.LValueType { return lua.LTNumber }

// arrayIndex returns the place that gopher-lua would give a key in the array, or 0.
func arrayIndex(key Value) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

// NewTable returns a table that is not charged for, with room for some elements and some names.
func NewTable(elements, names int) *Table {
	t := &Table{Metatable: lua.LNil}
	if elements > 0 {
		*tableArray.of(t) = make([]Value, 0, elements)
	}
	if names > 0 {
		*tableNames.of(t) = make(map[string]Value, names)
	}
	return t
}

// NewList returns a table with room for n elements.
func (c Call) NewList(n int) *Table {
	c.Charge(tableSize + n*slotSize)
	return NewTable(n, 0)
}

// Pair returns a table with one field.
func (c Call) Pair(name string, value Value) *Table {
	c.Charge(tableSize + hashSize + entrySize)
	t := NewTable(0, 1)
	t.RawSetString(name, value)
	return t
}

// Get is rawget.
func Get(t *Table, key Value) Value {
	if i := arrayIndex(key); i > 0 {
		return At(t, i)
	}
	return t.RawGetH(key)
}

// At is Get for a whole number.
func At(t *Table, i int) Value {
	switch array := *tableArray.of(t); {
	case i < 1 || i >= lua.MaxArrayIndex:
		return t.RawGetH(lua.LNumber(i))
	case i <= len(array) && array[i-1] != lua.LNil:
		return array[i-1]
	case i > maxGap && *tableKeys.of(t) != nil:
		return t.RawGetH(sparse(i))
	}
	return lua.LNil
}

// Len is the # of a table.
func Len(t *Table) int {
	array := tableArray.of(t)
	for len(*array) > 0 && (*array)[len(*array)-1] == lua.LNil {
		*array = (*array)[:len(*array)-1] // or popping by t[#t] = nil would be quadratic
	}
	return len(*array)
}

func (vm *VM) readOnly(t *Table) bool { return t.Metatable == vm.frozen || t.Metatable == vm.sealed }

func (c Call) checkWritable(t *Table) {
	if c.readOnly(t) {
		c.Raise(lua.LString(textReadOnly))
	}
}

// Set is rawset.
func (c Call) Set(t *Table, key, value Value) {
	if n, ok := value.(lua.LNumber); ok {
		value = n // gopher-lua boxes numbers 32 at a time, and one would keep them all
	}
	if i := arrayIndex(key); i > 0 {
		c.setAt(t, i, value)
		return
	}
	if n, ok := key.(lua.LNumber); ok && math.IsNaN(float64(n)) {
		c.Fail("table index is NaN")
	} else if key == lua.LNil {
		c.Fail("table index is nil")
	}
	c.setHashed(t, key, value)
}

func (c Call) setHashed(t *Table, key, value Value) {
	keys := len(*tableKeys.of(t))
	if keys == 0 && value == lua.LNil {
		return
	}
	if names := tableNames.of(t); *names == nil && key.Type() == lua.LTString {
		*names = map[string]Value{} // gopher-lua would make room for 32
	}
	t.RawSetH(key, value)
	if keys == 0 {
		c.Charge(hashSize + entrySize)
	} else if len(*tableKeys.of(t)) > keys {
		c.Charge(entrySize)
	}
}

// SetAt is Set for a whole number.
func (c Call) SetAt(t *Table, i int, value Value) {
	if i < 1 || i >= lua.MaxArrayIndex {
		c.setHashed(t, lua.LNumber(i), value)
	} else {
		c.setAt(t, i, value)
	}
}

func (c Call) setAt(t *Table, i int, value Value) {
	array := tableArray.of(t)
	switch {
	case i > maxGap && (t.RawGetH(sparse(i)) != lua.LNil || i > len(*array)+1 && value != lua.LNil):
		c.setHashed(t, sparse(i), value)
		return
	case i <= len(*array):
		(*array)[i-1] = value
		return
	case value == lua.LNil:
		return
	}
	for len(*array) < i-1 {
		c.extend(array, lua.LNil)
	}
	for unhash(t, i); value != lua.LNil; value = unhash(t, i) {
		c.extend(array, value)
		i++
	}
}

// unhash removes every trace of a sparse key, and returns its value.
func unhash(t *Table, i int) Value {
	order := *tableOrder.of(t)
	if i <= maxGap || order == nil {
		return lua.LNil
	}
	at, known := order[sparse(i)]
	if !known {
		return lua.LNil
	}
	value := t.RawGetH(sparse(i))
	t.RawSetH(sparse(i), lua.LNil)
	delete(order, sparse(i))
	(*tableKeys.of(t))[at] = lua.LNil
	return value
}

func (c Call) extend(array *[]Value, value Value) {
	if n := len(*array); n == cap(*array) {
		size := max(n+n/2, 4)
		c.Charge(size * slotSize)
		*array = append(make([]Value, 0, size), *array...)
	}
	*array = append(*array, value)
}

// Next is next. It returns a nil key at the end.
func Next(t *Table, key Value) (Value, Value) {
	array := *tableArray.of(t)
	i := arrayIndex(key)
	switch {
	case i > maxGap && isSparse(t, i):
		key = sparse(i)
	case i > 0 || key == lua.LNil:
		for ; i < len(array); i++ {
			if array[i] != lua.LNil {
				return lua.LNumber(i + 1), array[i]
			}
		}
		key = lua.LNil
	}
	keys, from := *tableKeys.of(t), 0
	if key != lua.LNil {
		from = (*tableOrder.of(t))[key] + 1
	}
	for _, key := range keys[min(from, len(keys)):] {
		if value := t.RawGetH(key); value != lua.LNil {
			return visible(key), value
		}
	}
	return lua.LNil, lua.LNil
}

// isSparse reports whether a key is in the hash part, or was before a traversal cleared it.
func isSparse(t *Table, i int) bool {
	_, known := (*tableOrder.of(t))[sparse(i)]
	return known
}

func visible(key Value) Value {
	if i, ok := key.(sparse); ok {
		return lua.LNumber(i)
	}
	return key
}

// All yields a table's keys and values in the order of Next.
func All(t *Table) iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i, value := range *tableArray.of(t) {
			if value != lua.LNil && !yield(lua.LNumber(i+1), value) {
				return
			}
		}
		for _, key := range *tableKeys.of(t) {
			if value := t.RawGetH(key); value != lua.LNil && !yield(visible(key), value) {
				return
			}
		}
	}
}

// Extent returns how many places All looks at, empty ones too.
func Extent(t *Table) int { return len(*tableArray.of(t)) + len(*tableKeys.of(t)) }
