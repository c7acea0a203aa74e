package vm

import "github.com/shoal-cache/shoal/store/internal/script/internal/compile"

const (
	// All, as a number of results, means as many as there are.
	All = compile.All
	// maxDepth bounds the calls from Go into Lua that are under way, and with them Go's stack.
	maxDepth = 200
	// callWork is about how many instructions a call is worth.
	callWork = 8

	textTooDeep = "C stack overflow"
)

var keyArgCount = Constant("n")

// Call calls the function that lies under so many arguments on the stack, and leaves the wanted
// number of results in their place.
func (vm *VM) Call(args, want int) {
	if vm.depth >= maxDepth {
		vm.Fault(textTooDeep)
	}
	vm.depth++
	t := vm.thread
	floor := len(t.frames)
	vm.begin(t, t.top-args-1, want)
	vm.execute(t, floor)
	vm.depth--
}

// Apply calls a function, and returns its first result.
func (vm *VM) Apply(function Value, args ...Value) Value {
	vm.Push(function)
	for _, arg := range args {
		vm.Push(arg)
	}
	vm.Call(len(args), 1)
	return vm.Pop()
}

// begin calls the function in a slot, with the arguments from there to the top. A Func runs to
// its end. A Lua function only gets its frame, for execute to run.
func (vm *VM) begin(t *Thread, slot, want int) {
	function := t.stack[slot].AsFunction()
	if function == nil {
		function = vm.callHandler(t, slot)
	}
	vm.reserveFrame(t)
	if function.IsLua() {
		vm.enter(t, function, slot, want)
		return
	}
	vm.Work(callWork + t.top - slot)
	t.pushFrame(function, slot, slot+1, want)
	results := function.native(Call{vm, slot + 1})
	if t.status != Suspended { // else it has yielded, and the next Resume brings its results
		t.finish(t.top-results, results)
	}
}

func (t *Thread) pushFrame(function *Function, slot, base, want int) {
	t.frames = t.frames[:len(t.frames)+1]
	f := t.frame()
	f.function, f.slot, f.base, f.pc, f.want, f.tailCalls = function, slot, base, 0, want, 0
}

// callHandler puts the __call of the value in a slot before it, and returns that.
func (vm *VM) callHandler(t *Thread, slot int) *Function {
	handler := vm.Metamethod(t.stack[slot], metaCall)
	if handler.AsFunction() == nil {
		vm.wrongOperand("call", t.stack[slot], t.frame().calleeRegister())
	}
	vm.Push(Nil)
	copy(t.stack[slot+1:t.top], t.stack[slot:])
	t.stack[slot] = handler
	return handler.AsFunction()
}

// enter pushes the frame of a Lua function.
func (vm *VM) enter(t *Thread, function *Function, slot, want int) {
	proto, base := function.proto, slot+1
	// A function with no loop is paid for here, as if all of it ran.
	vm.Work(callWork + len(proto.Code) + t.top - base)
	for t.top < base+proto.Params {
		vm.Push(Nil)
	}
	if proto.Variadic {
		base = vm.setAsideExtras(t, proto, base)
	}
	vm.reserve(t, base+proto.Registers)
	t.pushFrame(function, slot, base, want)
}

// setAsideExtras leaves the arguments of a variadic function where they are, and copies the named
// ones above them. It returns the base that the frame then has.
func (vm *VM) setAsideExtras(t *Thread, proto *prototype, args int) (base int) {
	base = t.top
	for i := range proto.Params {
		vm.Push(t.stack[args+i])
	}
	if proto.NeedsArg {
		count := base - args - proto.Params
		list := vm.NewTable(count, 1)
		copy(list.array, t.stack[base-count:base])
		list.add(keyArgCount, Number(count))
		vm.Push(list.Value())
	}
	return base
}

// finish pops a frame, and moves its results, which begin in a slot, to where the caller wants them.
func (t *Thread) finish(from, count int) {
	f := t.frame()
	to, want := f.slot, f.want
	f.function = nil
	t.frames = t.frames[:len(t.frames)-1]
	if want == All {
		want = count
	}
	for i := range want {
		if i < count {
			t.stack[to+i] = t.stack[from+i]
		} else {
			t.stack[to+i] = Nil
		}
	}
	t.top = to + want
}

// tailCall is begin for a call whose results are those of the running function. A Lua function
// takes over that one's frame, so that such calls can go on for ever.
func (vm *VM) tailCall(t *Thread, slot int) {
	frames := len(t.frames)
	vm.begin(t, slot, All)
	if len(t.frames) == frames || t.status == Suspended {
		return
	}
	old, callee := &t.frames[frames-1], t.frame()
	t.closeUpvalues(old.base)
	shift := slot - old.slot
	copy(t.stack[old.slot:], t.stack[slot:t.top])
	t.top -= shift
	old.function, old.base, old.pc = callee.function, callee.base-shift, 0
	old.tailCalls++
	callee.function = nil
	t.frames = t.frames[:frames]
}
