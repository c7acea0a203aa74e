package vm

import (
	"reflect"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// This file alone reaches what gopher-lua keeps private: the true size of a table,
// a thread's whole stack, and its open upvalues. Each field is found by name and
// checked when the program starts, so an upgrade that moves one fails every test.

// field is a field of type T in the struct S.
type field[S, T any] uintptr

func (f field[S, T]) of(s *S) *T { return arena.FieldAt[T](s, uintptr(f)) }

// registry stands for gopher-lua's type of that name, which holds a thread's stack.
type registry struct{ _ uintptr }

var registryType = lookUp(reflect.TypeFor[State](), "reg").Type.Elem()

var (
	tableArray = fieldOf[Table, []Value]("array")
	tableKeys  = fieldOf[Table, []Value]("keys") // of the hash part, with those that were removed
	tableNames = fieldOf[Table, map[string]Value]("strdict")
	tableOrder = fieldOf[Table, map[Value]int]("k2i")

	stackOf     = field[State, *registry](lookUp(reflect.TypeFor[State](), "reg").Offset)
	stackValues = field[registry, []Value](offset[[]Value](registryType, "array"))
	stackSize   = field[registry, int](offset[int](registryType, "top"))

	keepsUpvalues = fieldOf[State, bool]("hasErrorFunc")
	openUpvalues  = fieldOf[State, *lua.Upvalue]("uvcache") // in rising order of index
	upvalueNext   = fieldOf[lua.Upvalue, *lua.Upvalue]("next")
	upvalueIndex  = fieldOf[lua.Upvalue, int]("index")
	upvalueStack  = field[lua.Upvalue, *registry](lookUp(reflect.TypeFor[lua.Upvalue](), "reg").Offset)
)

func lookUp(in reflect.Type, name string) reflect.StructField {
	f, found := in.FieldByName(name)
	if !found {
		panic("vm: gopher-lua's " + in.Name() + " has no field " + name)
	}
	return f
}

func offset[T any](in reflect.Type, name string) uintptr {
	f := lookUp(in, name)
	if f.Type != reflect.TypeFor[T]() {
		panic("vm: the type of gopher-lua's " + in.Name() + "." + name + " has changed")
	}
	return f.Offset
}

func fieldOf[S, T any](name string) field[S, T] {
	return field[S, T](offset[T](reflect.TypeFor[S](), name))
}

func stackTop(l *State) int { return *stackSize.of(*stackOf.of(l)) }

// closeUpvalues detaches the variables from index base of the stack on.
func closeUpvalues(l *State, base int) {
	link := openUpvalues.of(l)
	for *link != nil && *upvalueIndex.of(*link) < base {
		link = upvalueNext.of(*link)
	}
	for up := *link; up != nil; up = *upvalueNext.of(up) {
		up.Close()
	}
	*link = nil
}
