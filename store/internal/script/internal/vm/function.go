package vm

import (
	"fmt"
	"slices"
)

// Func is a function in Go that Lua can call. It finds its arguments on the stack, and returns
// how many values on top of the stack are its results.
type Func func(c Call) int

// Function is a closure of a Lua function, or a Func.
type Function struct {
	proto    *prototype
	native   Func
	upvalues []*upvalue
	mark     mark
	walk     Walk
}

// upvalue is a local variable that closures share. While the local is in scope the upvalue is
// open, and points at its register. Closing it moves the value into the upvalue itself.
type upvalue struct {
	value  *Value
	closed Value
	thread *Thread // whose stack it points into, while it is open
	slot   int32
	mark   mark
}

// NewFunction returns a Func as a Lua value. It must be told which Lua values fn holds on to, so that they are counted.
func (vm *VM) NewFunction(fn Func, held ...Value) Value {
	vm.Charge(functionSize + len(held)*upvalueSize)
	f := &Function{native: fn}
	for _, v := range held {
		up := &upvalue{closed: v}
		up.value = &up.closed
		f.upvalues = append(f.upvalues, up)
	}
	return Value{object: f}
}

// IsLua reports whether f is written in Lua.
func (f *Function) IsLua() bool { return f.proto != nil }

// Dump returns bytes that are the same for closures of the same code. Nothing loads them.
func (f *Function) Dump(out *Buffer) { f.proto.dump(out) }

func (p *prototype) dump(out *Buffer) {
	for _, in := range p.Code {
		out.Add(fmt.Sprint(in))
	}
	for _, constant := range p.constants {
		out.AddText(constant)
		out.AddByte(0)
	}
	for _, inner := range p.inner {
		inner.dump(out)
	}
}

// newClosure makes a closure of a function that is defined in the one that f is running.
func (vm *VM) newClosure(f *frame, proto *prototype) Value {
	vm.Charge(functionSize + len(proto.Captures)*upvalueSize)
	closure := &Function{proto: proto, upvalues: make([]*upvalue, len(proto.Captures))}
	for i, capture := range proto.Captures {
		if capture.IsLocal {
			closure.upvalues[i] = vm.thread.capture(f.base + int(capture.Index))
		} else {
			closure.upvalues[i] = f.function.upvalues[capture.Index]
		}
	}
	return Value{object: closure}
}

// capture returns the open upvalue for a slot of the stack.
func (t *Thread) capture(slot int) *upvalue {
	i := len(t.open)
	for ; i > 0 && int(t.open[i-1].slot) >= slot; i-- {
		if up := t.open[i-1]; int(up.slot) == slot {
			return up
		}
	}
	up := &upvalue{value: &t.stack[slot], thread: t, slot: int32(slot)}
	t.open = slices.Insert(t.open, i, up)
	return up
}

// closeUpvalues closes those from a slot of the stack up.
func (t *Thread) closeUpvalues(from int) {
	for last := len(t.open) - 1; last >= 0 && int(t.open[last].slot) >= from; last-- {
		up := t.open[last]
		up.closed = *up.value
		up.value, up.thread = &up.closed, nil
		t.open[last] = nil
		t.open = t.open[:last]
	}
}
