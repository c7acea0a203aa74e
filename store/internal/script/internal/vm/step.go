package vm

import "github.com/shoal-cache/shoal/store/internal/script/internal/compile"

// step runs an instruction that sprint has left, other than a call or a return.
//
// A call or an allocation may move the stack and the frames. So registers are addressed by
// their slots, and f is not used after either.
func (vm *VM) step(t *Thread, f *frame, in *compile.Instruction) {
	a := f.base + int(in.A)
	switch in.Op {
	case compile.TailCall:
		t.endList(in, a+1)
		vm.tailCall(t, a)
	case compile.SetList:
		t.endList(in, a+1)
		vm.setList(t.stack[a].AsTable(), int(in.C), t.stack[a+1:t.top])
	case compile.Vararg:
		vm.vararg(t, f, a, int(in.C))
	case compile.Close:
		t.closeUpvalues(a)
	case compile.Loop, compile.ForStep:
		vm.refuel()
		f.pc-- // sprint can run it now
	case compile.ForPrepare:
		t.top = a + 3
		vm.prepareLoop(t.stack[a : a+3])
		f.pc += int(in.C)
	case compile.ForIterate:
		vm.iterate(t, a, in)
	case compile.IfEqual, compile.IfLess, compile.IfLessEqual:
		t.top = f.base + f.function.proto.Registers
		if vm.compare(in.Op, t.stack[a], t.stack[f.base+int(in.B)]) == in.Flag {
			t.frame().pc += int(in.C)
		}
	case compile.SetGlobal, compile.SetField, compile.SetIndex:
		t.top = f.base + f.function.proto.Registers
		vm.assign(t.stack[f.base:], f.function.proto, in)
	default:
		t.top = f.base + f.function.proto.Registers
		result := vm.evaluate(t, f, in)
		t.stack[a] = result
	}
}

// endList sets the top to the end of an instruction's list, which begins in the given slot.
func (t *Thread) endList(in *compile.Instruction, first int) {
	if !in.Flag {
		t.top = first + int(in.B)
	}
}

// evaluate returns what an instruction puts in R[A].
func (vm *VM) evaluate(t *Thread, f *frame, in *compile.Instruction) Value {
	proto, r := f.function.proto, t.stack[f.base:]
	b, c := register(in.B), register(in.C)
	switch in.Op {
	case compile.GetGlobal:
		return vm.index(vm.globals.Value(), proto.constants[c], noRegister)
	case compile.GetField:
		return vm.index(r[b], proto.constants[c], b)
	case compile.GetIndex:
		return vm.index(r[b], r[c], b)
	case compile.GetMethod:
		r[in.A+1] = r[b]
		return vm.index(r[b], proto.constants[c], b)
	case compile.NewTable:
		shape := proto.Shapes[c]
		return vm.NewTable(constructorSize(shape.Listed), shape.Keyed).Value()
	case compile.Closure:
		return vm.newClosure(f, proto.inner[c])
	case compile.Length:
		return vm.length(r[b], b)
	case compile.Concat:
		return vm.concat(t, f.base, b, c)
	case compile.Negate:
		return vm.arithmetic(in.Op, r[b], r[b], b, b)
	case compile.Add, compile.Sub, compile.Mul, compile.Div, compile.Mod, compile.Pow:
		return vm.arithmetic(in.Op, r[b], r[c], b, c)
	}
	return vm.arithmetic(in.Op-compile.AddConstant+compile.Add, r[b], proto.constants[c], b, noRegister)
}

func (vm *VM) assign(r []Value, proto *prototype, in *compile.Instruction) {
	switch in.Op {
	case compile.SetGlobal:
		vm.setIndex(vm.globals.Value(), proto.constants[in.C], r[in.A], noRegister)
	case compile.SetField:
		vm.setIndex(r[in.B], proto.constants[in.C], r[in.A], register(in.B))
	default:
		vm.setIndex(r[in.B], r[in.C], r[in.A], register(in.B))
	}
}

// setList stores items of a constructor after those that it has stored already.
func (vm *VM) setList(table *Table, stored int, items []Value) {
	if length := stored + len(items); length > len(table.array) {
		vm.resize(table, length, int(table.room))
	}
	copy(table.array[stored:], items)
}

// vararg copies the wanted number of extra arguments to a slot.
func (vm *VM) vararg(t *Thread, f *frame, to, want int) {
	from := f.slot + 1 + f.function.proto.Params
	count := f.base - from
	if want == All {
		want = count
		t.top = to
		vm.Work(count)
		vm.reserve(t, to+count)
		t.top += count
	}
	copied := copy(t.stack[to:to+want], t.stack[from:from+count])
	clear(t.stack[to+copied : to+want])
}
