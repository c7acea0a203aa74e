// Package resp encodes commands and decodes RESP2 and RESP3 replies.
//
// Invariants:
//   - No input makes a Reader panic.
//   - Memory grows with the bytes received, not with the lengths they announce.
package resp

import "strconv"

// Kind is the type of a Value.
type Kind uint8

// Simple, bulk and verbatim strings, doubles and big numbers are all Text.
// Booleans are Int. Sets are Array, and so are maps, as key, value, key, value.
const (
	Null Kind = iota
	Text
	Int
	Error
	Array
	Push
)

// Value is one reply.
type Value struct {
	Kind  Kind
	Int   int64
	Bytes []byte // of Text and Error; never nil for those
	Elems []Value
}

// String returns the text of a Text or an Error, and "" for other kinds.
func (v Value) String() string { return string(v.Bytes) }

// At returns element i, or a Null if there is none.
func (v Value) At(i int) Value {
	if i >= len(v.Elems) {
		return Value{}
	}
	return v.Elems[i]
}

// Field returns what a map holds under name, or a Null.
func (v Value) Field(name string) Value {
	for i := 0; i+1 < len(v.Elems); i += 2 {
		if string(v.Elems[i].Bytes) == name {
			return v.Elems[i+1]
		}
	}
	return Value{}
}

// Framing is enough room for the framing of a command or of one argument.
const Framing = 12

// Command encodes a command.
func Command(args ...string) []byte { return AppendCommand(make([]byte, 0, Size(args)), args) }

// Size is enough room for a command.
func Size(args []string) int {
	size := Framing
	for _, arg := range args {
		size += len(arg) + Framing
	}
	return size
}

// AppendCommand adds a command to wire.
func AppendCommand(wire []byte, args []string) []byte {
	wire = AppendCount(wire, len(args))
	for _, arg := range args {
		wire = AppendArg(wire, arg)
	}
	return wire
}

// AppendCount starts a command of n arguments, its name included.
func AppendCount(wire []byte, n int) []byte { return appendHeader(wire, '*', n) }

// AppendArg adds an argument to a command.
func AppendArg[T string | []byte](wire []byte, arg T) []byte {
	wire = append(appendHeader(wire, '$', len(arg)), arg...)
	return append(wire, '\r', '\n')
}

func appendHeader(wire []byte, prefix byte, n int) []byte {
	return append(strconv.AppendInt(append(wire, prefix), int64(n), 10), '\r', '\n')
}
