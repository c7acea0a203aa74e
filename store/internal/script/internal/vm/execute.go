package vm

import (
	"github.com/shoal-cache/shoal/store/internal/script/internal/compile"
	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// execute runs Lua until the thread is down to so many frames, or has yielded.
func (vm *VM) execute(t *Thread, floor int) {
	for len(t.frames) > floor && t.status != Suspended {
		f := t.frame()
		// Calls and returns come first: they are most of what sprint leaves.
		switch in := vm.sprint(t, f); in.Op {
		case compile.Call:
			slot := f.base + int(in.A)
			t.endList(in, slot+1)
			vm.begin(t, slot, int(in.C))
		case compile.Return:
			slot := f.base + int(in.A)
			t.endList(in, slot)
			t.closeUpvalues(f.base)
			t.finish(slot, t.top-slot)
		default:
			vm.step(t, f, in)
		}
	}
}

// sprint is the fast path. It runs instructions for as long as they are of the common kind that
// cannot fail, allocate or call, and returns the first that is not, for step to run.
//
// Nothing that it does can move the stack or the frames, so it keeps them in Go's locals. It is one
// long switch because a call for each instruction would cost more than most instructions do.
func (vm *VM) sprint(t *Thread, f *frame) *compile.Instruction {
	proto, pc := f.function.proto, f.pc
	code, r := proto.Code, (*[window]Value)(t.stack[f.base:f.base+window])
	for {
		in := &code[pc]
		pc++
		switch in.Op {
		case compile.Move:
			r[in.A] = r[in.B]
			continue
		case compile.Load:
			r[in.A] = proto.constants[in.C]
			continue
		case compile.LoadBool:
			r[in.A] = Bool(in.Flag)
			continue
		case compile.LoadNil:
			for i := range uint8(in.C) {
				r[in.A+i] = Nil
			}
			continue
		case compile.GetUpvalue:
			r[in.A] = *f.function.upvalues[in.B].value
			continue
		case compile.SetUpvalue:
			*f.function.upvalues[in.B].value = r[in.A]
			continue

		case compile.GetGlobal:
			if place := vm.globals.field(proto.constants[in.C]); place != nil {
				r[in.A] = *place
				continue
			}
		case compile.GetField:
			if place := r[in.B].AsTable().field(proto.constants[in.C]); place != nil {
				r[in.A] = *place
				continue
			}
		case compile.SetField:
			table := r[in.B].AsTable()
			if place := table.field(proto.constants[in.C]); place != nil && !table.frozen {
				*place = r[in.A]
				continue
			}
		case compile.GetIndex:
			if place := r[in.B].AsTable().element(r[uint8(in.C)]); place != nil {
				r[in.A] = *place
				continue
			}
		case compile.SetIndex:
			table := r[in.B].AsTable()
			if place := table.element(r[uint8(in.C)]); place != nil && !table.frozen {
				*place = r[in.A]
				continue
			}

		case compile.Add:
			if x, y := &r[in.B], &r[uint8(in.C)]; x.isNumber() && y.isNumber() {
				r[in.A].setNumber(x.number + y.number)
				continue
			}
		case compile.Sub:
			if x, y := &r[in.B], &r[uint8(in.C)]; x.isNumber() && y.isNumber() {
				r[in.A].setNumber(x.number - y.number)
				continue
			}
		case compile.Mul:
			if x, y := &r[in.B], &r[uint8(in.C)]; x.isNumber() && y.isNumber() {
				r[in.A].setNumber(x.number * y.number)
				continue
			}
		case compile.Div:
			if x, y := &r[in.B], &r[uint8(in.C)]; x.isNumber() && y.isNumber() {
				r[in.A].setNumber(x.number / y.number)
				continue
			}
		case compile.Mod:
			if x, y := &r[in.B], &r[uint8(in.C)]; x.isNumber() && y.isNumber() {
				r[in.A].setNumber(number.Mod(x.number, y.number))
				continue
			}
		case compile.AddConstant:
			if x := &r[in.B]; x.isNumber() {
				r[in.A].setNumber(x.number + proto.constants[in.C].number)
				continue
			}
		case compile.SubConstant:
			if x := &r[in.B]; x.isNumber() {
				r[in.A].setNumber(x.number - proto.constants[in.C].number)
				continue
			}
		case compile.MulConstant:
			if x := &r[in.B]; x.isNumber() {
				r[in.A].setNumber(x.number * proto.constants[in.C].number)
				continue
			}
		case compile.DivConstant:
			if x := &r[in.B]; x.isNumber() {
				r[in.A].setNumber(x.number / proto.constants[in.C].number)
				continue
			}
		case compile.ModConstant:
			if x := &r[in.B]; x.isNumber() {
				r[in.A].setNumber(number.Mod(x.number, proto.constants[in.C].number))
				continue
			}
		case compile.Not:
			r[in.A] = Bool(!r[in.B].IsTrue())
			continue

		case compile.Jump:
			pc += int(in.C)
			continue
		case compile.IfTrue:
			if r[in.A].IsTrue() == in.Flag {
				pc += int(in.C)
			}
			continue
		case compile.IfEqual:
			if x, y := &r[in.A], &r[in.B]; x.isNumber() && y.isNumber() {
				if (x.number == y.number) == in.Flag {
					pc += int(in.C)
				}
				continue
			} else if x.comparesQuickly() {
				if RawEqual(*x, *y) == in.Flag {
					pc += int(in.C)
				}
				continue
			}
		case compile.IfLess:
			if x, y := &r[in.A], &r[in.B]; x.isNumber() && y.isNumber() {
				if (x.number < y.number) == in.Flag {
					pc += int(in.C)
				}
				continue
			}
		case compile.IfLessEqual:
			if x, y := &r[in.A], &r[in.B]; x.isNumber() && y.isNumber() {
				if (x.number <= y.number) == in.Flag {
					pc += int(in.C)
				}
				continue
			}

		// A jump backwards pays for the instructions that it jumps over: C is minus their number.
		case compile.Loop:
			if vm.fuel >= 0 {
				vm.fuel += int(in.C)
				pc += int(in.C)
				continue
			}
		case compile.ForStep:
			if vm.fuel >= 0 {
				limit, step := r[in.A+1].number, r[in.A+2].number
				counter := r[in.A].number + step
				if withinLimit(counter, limit, step) {
					r[in.A].number = counter
					r[in.A+3].setNumber(counter)
					vm.fuel += int(in.C)
					pc += int(in.C)
				}
				continue
			}
		}
		f.pc = pc
		return in
	}
}

func withinLimit(counter, limit, step float64) bool {
	if step > 0 {
		return counter <= limit
	}
	return counter >= limit
}

// setNumber spares the write of a pointer, with its barrier, if v is a number already.
func (v *Value) setNumber(f float64) {
	if !v.isNumber() {
		v.object = isNumber{}
	}
	v.number = f
}

// comparesQuickly reports whether comparing v with any value needs no metamethod, and too little time to count.
func (v *Value) comparesQuickly() bool {
	const short = 16 * bytesPerStep
	switch object := v.object.(type) {
	case *stringObject:
		return len(object.text) <= short
	case *Table:
		return object.meta == nil
	}
	return true
}

// field returns the place of a string key if t is a table and no metamethod has a say, and else nil.
func (t *Table) field(key Value) *Value {
	if t == nil {
		return nil
	}
	if i := t.findString(key.object.(*stringObject)); i >= 0 && !t.entries[i].value.IsNil() {
		return &t.entries[i].value
	}
	return nil
}

// element is field for a key in the array part.
func (t *Table) element(key Value) *Value {
	if t == nil {
		return nil
	}
	if slot := t.slot(key); slot != nil && (t.meta == nil || !slot.IsNil()) {
		return slot
	}
	return nil
}
