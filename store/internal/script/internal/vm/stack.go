package vm

const (
	// maxFrames bounds the nested calls of a thread, and maxSlots the values on its stack.
	maxFrames = 16 << 10
	maxSlots  = 1 << 20
	// handlerReserve is what a handler of xpcall may take beyond those, as it runs on top of the overflow.
	handlerReserve = 1 << 10
	// window is how many registers an instruction can name.
	window = 256
	// maxIdleSlots and maxIdleFrames bound what a VM keeps between runs.
	maxIdleSlots  = 2 << 10
	maxIdleFrames = 256
)

// Thread is a stack of calls: that of the script itself, or of a coroutine.
type Thread struct {
	// stack is as long as has been needed so far. Its capacity is a window more, so that the
	// registers of any frame can be viewed as an array.
	stack []Value
	// top is the end of the values in use. The fast path leaves it behind, and everything that
	// can allocate or call sets it first.
	top    int
	frames []frame
	open   []*upvalue // by slot

	status Status
	depth  int // the VM's, when this coroutine was resumed
	mark   mark
}

// frame is a call that is under way. The stack holds the function, then any extra arguments of
// a variadic one, and then its registers.
type frame struct {
	function  *Function
	slot      int // of the function, and then of its first result
	base      int // of the first register, or of a Func's first argument
	pc        int // of the next instruction
	want      int // how many results the caller takes, or All
	tailCalls int // how many frames this one has replaced
}

// Value returns t as a Lua value.
func (t *Thread) Value() Value { return Value{object: t} }

func (t *Thread) frame() *frame { return &t.frames[len(t.frames)-1] }

// Push puts a value on top of the stack.
func (vm *VM) Push(v Value) {
	t := vm.thread
	if t.top == len(t.stack) {
		vm.extend(t, t.top+1)
	}
	t.stack[t.top] = v
	t.top++
}

// Pop takes the top value off the stack.
func (vm *VM) Pop() Value {
	t := vm.thread
	t.top--
	return t.stack[t.top]
}

// reserve makes sure that the stack has so many slots.
func (vm *VM) reserve(t *Thread, slots int) {
	if slots > len(t.stack) {
		vm.extend(t, slots)
	}
}

func (vm *VM) extend(t *Thread, slots int) {
	if slots+window <= cap(t.stack) {
		t.stack = t.stack[:slots]
		return
	}
	capacity := vm.grown(max(len(t.stack), 16), slots, maxSlots) + window
	vm.Charge(capacity * valueSize)
	stack := make([]Value, slots, capacity)
	copy(stack, t.stack)
	t.stack = stack
	for _, up := range t.open {
		up.value = &stack[up.slot]
	}
}

// grown returns the next size for a stack that needs more room, unless that would overflow it.
func (vm *VM) grown(size, need, limit int) int {
	if vm.handlers > 0 {
		limit += handlerReserve
	}
	if need > limit {
		vm.Fault("stack overflow")
	}
	return min(max(2*size, need), limit)
}

// reserveFrame makes sure that there is room for one more frame.
func (vm *VM) reserveFrame(t *Thread) {
	if n := len(t.frames); n == cap(t.frames) || n >= maxFrames {
		vm.extendFrames(t)
	}
}

func (vm *VM) extendFrames(t *Thread) {
	capacity := vm.grown(max(len(t.frames), 2), len(t.frames)+1, maxFrames)
	if capacity > cap(t.frames) {
		vm.Charge(capacity * frameSize)
		t.frames = append(make([]frame, 0, capacity), t.frames...)
	}
}

// unwind drops the frames above the given number, and the values from a slot up.
func (t *Thread) unwind(frames, slot int) {
	t.closeUpvalues(slot)
	clear(t.frames[frames:])
	t.frames, t.top = t.frames[:frames], slot
}

// reset empties the thread, and lets go of all that it has held.
func (t *Thread) reset() {
	t.unwind(0, 0)
	clear(t.stack)
	t.stack = t.stack[:0]
	if cap(t.stack) > maxIdleSlots || cap(t.frames) > maxIdleFrames {
		t.stack, t.frames, t.open = nil, nil, nil
	}
}
