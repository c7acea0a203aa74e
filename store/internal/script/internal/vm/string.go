package vm

import (
	"hash/maphash"
	"math"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// stringObject is a string. Strings are not interned, so equal ones may be different objects.
type stringObject struct {
	text string
	hash uint32 // 0 until a table needs it
	mark mark
}

// hashSeed keeps a script from choosing keys that collide. The order of pairs does not depend on it.
var hashSeed = maphash.MakeSeed()

func (s *stringObject) hashCode() uint32 {
	if s.hash == 0 {
		s.hash = uint32(maphash.String(hashSeed, s.text)) | 1<<31
	}
	return s.hash
}

// Constant returns a string that no script is charged for. Nothing writes to it, so VMs can share it.
func Constant(text string) Value {
	s := &stringObject{text: text, mark: shared}
	s.hashCode()
	return Value{object: s}
}

var (
	emptyString = Constant("")
	byteStrings = func() (all [math.MaxUint8 + 1]Value) {
		for c := range all {
			all[c] = Constant(string([]byte{byte(c)}))
		}
		return all
	}()
)

// String returns text as a Lua value. It must not be part of a longer string, which it would keep alive uncounted.
func (vm *VM) String(text string) Value {
	vm.Charge(stringSize + len(text))
	return Value{object: &stringObject{text: text}}
}

// CopyBytes returns a string with the contents of b.
func (vm *VM) CopyBytes(b []byte) Value { return vm.Copy(arena.StringOf(b)) }

// Copy returns a string with the contents of text.
func (vm *VM) Copy(text string) Value {
	switch len(text) {
	case 0:
		return emptyString
	case 1:
		return byteStrings[text[0]]
	}
	v, contents := vm.NewString(len(text))
	copy(contents, text)
	return v
}

// withBytes lets a short string take one allocation instead of two.
type withBytes[Array any] struct {
	stringObject
	bytes Array
}

// NewString returns a string of n bytes, and those bytes, which must be filled in before it is used.
func (vm *VM) NewString(n int) (Value, []byte) {
	vm.Charge(stringSize + n)
	s, contents := vm.reuse.string(n)
	switch { // each size fills a class of Go's allocator
	case s != nil:
		return Value{object: s}, contents
	case n <= 8:
		both := new(withBytes[[8]byte])
		s, contents = &both.stringObject, both.bytes[:n]
	case n <= 24:
		both := new(withBytes[[24]byte])
		s, contents = &both.stringObject, both.bytes[:n]
	case n <= 40:
		both := new(withBytes[[40]byte])
		s, contents = &both.stringObject, both.bytes[:n]
	default:
		s, contents = new(stringObject), make([]byte, n)
	}
	s.text = arena.StringOf(contents)
	return Value{object: s}, contents
}
