package vm

import (
	"fmt"
	"strconv"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// Value is any Lua value. The zero Value is nil. Compare two with RawEqual, not with ==.
type Value struct {
	// object is nil, a bool, isNumber, lightNull, *stringObject, *Table, *Function or *Thread.
	// An interface holds each of these without allocating, which it would not do for a float64.
	object any
	number float64
}

type (
	isNumber  struct{}
	lightNull struct{}
)

// The values that need no memory.
var (
	Nil   Value
	True  = Bool(true)
	False = Bool(false)
	// Null is the only userdata. It stands for JSON's null.
	Null = Value{object: lightNull{}}
)

// Bool returns b as a Lua value.
func Bool(b bool) Value { return Value{object: b} }

// Number returns n as a Lua value.
func Number[N int | int32 | int64 | uint64 | byte | float64](n N) Value {
	return Value{isNumber{}, float64(n)}
}

// Type is one of Lua's types.
type Type uint8

// The types.
const (
	TypeNil Type = iota
	TypeBoolean
	TypeNumber
	TypeString
	TypeTable
	TypeFunction
	TypeThread
	TypeUserdata
)

var typeNames = [...]Value{
	Constant("nil"), Constant("boolean"), Constant("number"), Constant("string"),
	Constant("table"), Constant("function"), Constant("thread"), Constant("userdata"),
}

// Name returns what Lua's function type does.
func (t Type) Name() Value { return typeNames[t] }

func (t Type) String() string { return t.Name().String() }

// Type returns the type of v.
func (v Value) Type() Type {
	switch v.object.(type) {
	case nil:
		return TypeNil
	case isNumber:
		return TypeNumber
	case *stringObject:
		return TypeString
	case *Table:
		return TypeTable
	case bool:
		return TypeBoolean
	case *Function:
		return TypeFunction
	case *Thread:
		return TypeThread
	}
	return TypeUserdata
}

// IsNil reports whether v is nil.
func (v Value) IsNil() bool { return v.object == nil }

// IsTrue reports whether v is neither nil nor false.
func (v Value) IsTrue() bool {
	if b, ok := v.object.(bool); ok {
		return b
	}
	return v.object != nil
}

// IsText reports whether v is a string or a number.
func (v Value) IsText() bool {
	_, isString := v.object.(*stringObject)
	return isString || v.isNumber()
}

func (v Value) isNumber() bool {
	_, ok := v.object.(isNumber)
	return ok
}

// AsNumber returns v if it is a number.
func (v Value) AsNumber() (float64, bool) { return v.number, v.isNumber() }

// AsString returns v if it is a string.
func (v Value) AsString() (string, bool) {
	if s, ok := v.object.(*stringObject); ok {
		return s.text, true
	}
	return "", false
}

// AsTable returns v if it is a table, and else nil.
func (v Value) AsTable() *Table {
	t, _ := v.object.(*Table)
	return t
}

// AsFunction returns v if it is a function, and else nil.
func (v Value) AsFunction() *Function {
	f, _ := v.object.(*Function)
	return f
}

// AsThread returns v if it is a coroutine, and else nil.
func (v Value) AsThread() *Thread {
	t, _ := v.object.(*Thread)
	return t
}

// Text converts a string or a number.
func (v Value) Text() (string, bool) {
	if v.isNumber() {
		var scratch [number.MaxLength]byte
		return string(number.Append(scratch[:0], v.number, number.Digits)), true
	}
	return v.AsString()
}

// ToNumber converts a number, or a string that spells one.
func (vm *VM) ToNumber(v Value) (float64, bool) {
	if text, ok := v.AsString(); ok {
		vm.Scan(len(text))
		return number.Parse(text)
	}
	return v.AsNumber()
}

// String is tostring without metamethods.
func (v Value) String() string {
	if text, ok := v.Text(); ok {
		return text
	}
	switch object := v.object.(type) {
	case nil:
		return "nil"
	case bool:
		return strconv.FormatBool(object)
	case lightNull:
		return "userdata: (nil)"
	}
	return fmt.Sprintf("%s: %p", v.Type(), v.object)
}

// RawEqual is == without metamethods.
func RawEqual(a, b Value) bool {
	switch object := a.object.(type) {
	case nil:
		return b.object == nil
	case isNumber:
		return b.isNumber() && a.number == b.number
	case *stringObject:
		other, ok := b.object.(*stringObject)
		return ok && object.text == other.text
	}
	return a.object == b.object
}
