package vm

import "github.com/shoal-cache/shoal/store/internal/script/internal/compile"

var loopParts = [...]string{"initial value", "limit", "step"}

// prepareLoop begins a numeric for loop.
func (vm *VM) prepareLoop(state []Value) {
	for i, part := range loopParts {
		n, ok := vm.ToNumber(state[i])
		if !ok {
			vm.Fault("'for' %s must be a number", part)
		}
		state[i] = Number(n)
	}
	state[0].number -= state[2].number
}

// Walk is an order in which to go through a table. A for loop follows one without calling its iterator.
type Walk uint8

// The walks.
const (
	noWalk    Walk = iota
	EveryKey       // as next does
	EveryItem      // as the iterator of ipairs does
)

// NewIterator is NewFunction for a Func that takes one step of a Walk.
func (vm *VM) NewIterator(fn Func, walk Walk) Value {
	iterator := vm.NewFunction(fn)
	iterator.AsFunction().walk = walk
	return iterator
}

// iterate takes a step of a generic for loop, whose state begins in a slot.
func (vm *VM) iterate(t *Thread, state int, in *compile.Instruction) {
	control, variables := state+2, state+3
	t.top = variables
	if !vm.walk(t.stack[state : variables+int(in.B)]) {
		vm.reserve(t, variables+3)
		copy(t.stack[variables:], t.stack[state:variables])
		t.top += 3
		vm.Call(2, int(in.B))
	}
	if first := t.stack[variables]; !first.IsNil() {
		t.stack[control] = first
		vm.Work(-int(in.C))
		t.frame().pc += int(in.C)
	}
}

// walk sets a loop's variables, which follow its state in r, if its iterator is a Walk that cannot fail.
func (vm *VM) walk(r []Value) bool {
	iterator, table, key, variables := r[0].AsFunction(), r[1].AsTable(), r[2], r[3:]
	if iterator == nil || table == nil || len(variables) > 2 {
		return false
	}
	var value Value
	switch iterator.walk {
	case EveryKey:
		from, known := vm.after(table, key)
		if !known {
			return false
		}
		key, value = vm.nextFrom(table, from)
	case EveryItem:
		if !key.isNumber() {
			return false
		}
		i := int(int32(key.number)) + 1
		if key, value = Number(i), table.At(i); value.IsNil() {
			key = Nil
		}
	default:
		return false
	}
	variables[0] = key
	if len(variables) > 1 {
		variables[1] = value
	}
	return true
}
