package vm

import (
	"github.com/shoal-cache/shoal/store/internal/script/internal/compile"
	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// This file is section 2.8 of the manual: what each operator does with any operands.

// maxChain bounds how many tables an __index or a __newindex leads through.
const maxChain = 100

var (
	metaIndex    = Constant("__index")
	metaNewIndex = Constant("__newindex")
	metaCall     = Constant("__call")
	metaConcat   = Constant("__concat")
	metaEqual    = Constant("__eq")
	metaLess     = Constant("__lt")
	metaAtMost   = Constant("__le")
	metaMode     = Constant("__mode")

	metaArithmetic = [...]Value{
		compile.Add: Constant("__add"), compile.Sub: Constant("__sub"), compile.Mul: Constant("__mul"),
		compile.Div: Constant("__div"), compile.Mod: Constant("__mod"), compile.Pow: Constant("__pow"),
		compile.Negate: Constant("__unm"),
	}
)

// Metatable returns the metatable of v, or nil.
func (vm *VM) Metatable(v Value) *Table {
	switch object := v.object.(type) {
	case *Table:
		return object.meta
	case *stringObject:
		return vm.stringMeta
	}
	return nil
}

// Metamethod returns a field of the metatable of v. Its name must be a string.
func (vm *VM) Metamethod(v, name Value) Value {
	if place := vm.Metatable(v).field(name); place != nil {
		return *place
	}
	return Nil
}

// eitherMetamethod returns the handler of a binary operator.
func (vm *VM) eitherMetamethod(a, b, name Value) Value {
	if handler := vm.Metamethod(a, name); !handler.IsNil() {
		return handler
	}
	return vm.Metamethod(b, name)
}

// sharedMetamethod returns the handler of a comparison, which both operands must have.
func (vm *VM) sharedMetamethod(a, b, name Value) Value {
	if handler := vm.Metamethod(a, name); RawEqual(handler, vm.Metamethod(b, name)) {
		return handler
	}
	return Nil
}

// Index returns object[key].
func (vm *VM) Index(object, key Value) Value { return vm.index(object, key, noRegister) }

func (vm *VM) index(object, key Value, from register) Value {
	for range maxChain {
		table := object.AsTable()
		if table != nil {
			vm.Weigh(key)
			if value := table.Get(key); !value.IsNil() || table.meta == nil {
				return value
			}
		}
		handler := vm.Metamethod(object, metaIndex)
		switch {
		case handler.AsFunction() != nil:
			return vm.Apply(handler, object, key)
		case !handler.IsNil():
			object, from = handler, noRegister
		case table != nil:
			return Nil
		default:
			vm.wrongOperand("index", object, from)
		}
	}
	vm.Fault("loop in gettable")
	return Nil
}

func (vm *VM) setIndex(object, key, value Value, from register) {
	for range maxChain {
		handler := vm.Metamethod(object, metaNewIndex)
		if table := object.AsTable(); table != nil {
			vm.CheckWritable(table)
			vm.Weigh(key)
			if handler.IsNil() || !table.Get(key).IsNil() {
				vm.Set(table, key, value)
				return
			}
			vm.checkKey(key)
		}
		switch {
		case handler.IsNil():
			vm.wrongOperand("index", object, from)
		case handler.AsFunction() != nil:
			vm.Apply(handler, object, key, value)
			return
		}
		object, from = handler, noRegister
	}
	vm.Fault("loop in settable")
}

func (vm *VM) arithmetic(op compile.Op, a, b Value, fromA, fromB register) Value {
	x, aIsNumber := vm.ToNumber(a)
	y, bIsNumber := vm.ToNumber(b)
	if aIsNumber && bIsNumber {
		return Number(compute(op, x, y))
	}
	handler := vm.eitherMetamethod(a, b, metaArithmetic[op])
	if handler.IsNil() {
		if aIsNumber {
			a, fromA = b, fromB
		}
		vm.wrongOperand("perform arithmetic on", a, fromA)
	}
	return vm.Apply(handler, a, b)
}

func compute(op compile.Op, x, y float64) float64 {
	switch op {
	case compile.Add:
		return x + y
	case compile.Sub:
		return x - y
	case compile.Mul:
		return x * y
	case compile.Div:
		return x / y
	case compile.Mod:
		return number.Mod(x, y)
	case compile.Pow:
		return number.Pow(x, y)
	}
	return -x
}

// length is #. Lua 5.1 asks no table for its __len.
func (vm *VM) length(v Value, from register) Value {
	if table := v.AsTable(); table != nil {
		return Number(vm.Len(table))
	}
	text, ok := v.AsString()
	if !ok {
		vm.wrongOperand("get length of", v, from)
	}
	return Number(len(text))
}

// concat joins the registers from first to last. It works from the right, and takes as many
// strings and numbers at once as stand together.
func (vm *VM) concat(t *Thread, base int, first, last register) Value {
	for last > first {
		r := t.stack[base:]
		from := last - 1
		var joined Value
		if r[from].IsText() && r[last].IsText() {
			for from > first && r[from-1].IsText() {
				from--
			}
			joined = vm.join(r[from : last+1])
		} else {
			joined = vm.concatPair(r[from], r[last], from)
		}
		t.stack[base+int(from)] = joined
		last = from
	}
	return t.stack[base+int(first)]
}

func (vm *VM) concatPair(a, b Value, fromA register) Value {
	handler := vm.eitherMetamethod(a, b, metaConcat)
	if handler.IsNil() {
		if a.IsText() {
			a, fromA = b, fromA+1
		}
		vm.wrongOperand("concatenate", a, fromA)
	}
	return vm.Apply(handler, a, b)
}

func (vm *VM) join(parts []Value) Value {
	size := 0
	for _, part := range parts {
		if text, ok := part.AsString(); ok {
			size += len(text)
		} else {
			size += number.MaxLength
		}
	}
	out := vm.NewBuffer()
	out.Grow(size)
	for _, part := range parts {
		out.AddText(part)
	}
	joined := out.Value()
	out.Release() // only a halt can skip this
	return joined
}

func (vm *VM) compare(op compile.Op, a, b Value) bool {
	switch op {
	case compile.IfEqual:
		return vm.equal(a, b)
	case compile.IfLess:
		return vm.Less(a, b)
	}
	return vm.atMost(a, b)
}

func (vm *VM) equal(a, b Value) bool {
	vm.Weigh(a)
	if RawEqual(a, b) {
		return true
	}
	if a.AsTable() == nil || b.AsTable() == nil {
		return false
	}
	handler := vm.sharedMetamethod(a, b, metaEqual)
	return !handler.IsNil() && vm.Apply(handler, a, b).IsTrue()
}

// Less returns a < b.
func (vm *VM) Less(a, b Value) bool {
	if a.isNumber() && b.isNumber() {
		return a.number < b.number
	}
	if x, y, ok := vm.bothStrings(a, b); ok {
		return x < y
	}
	handler := vm.sharedMetamethod(a, b, metaLess)
	if handler.IsNil() {
		vm.incomparable(a, b)
	}
	return vm.Apply(handler, a, b).IsTrue()
}

// atMost returns a <= b, for operands that are not both numbers.
func (vm *VM) atMost(a, b Value) bool {
	if x, y, ok := vm.bothStrings(a, b); ok {
		return x <= y
	}
	if handler := vm.sharedMetamethod(a, b, metaAtMost); !handler.IsNil() {
		return vm.Apply(handler, a, b).IsTrue()
	}
	handler := vm.sharedMetamethod(a, b, metaLess)
	if handler.IsNil() {
		vm.incomparable(a, b)
	}
	return !vm.Apply(handler, b, a).IsTrue()
}

func (vm *VM) bothStrings(a, b Value) (x, y string, ok bool) {
	x, aIsString := a.AsString()
	y, bIsString := b.AsString()
	vm.Scan(min(len(x), len(y)))
	return x, y, aIsString && bIsString
}
