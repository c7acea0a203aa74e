package vm

var errorInHandler = Constant("error in error handling")

// try runs do, and returns the Lua error that ended it, if one did. The frames of the failed
// calls are then still there.
func (vm *VM) try(do func()) (raised Value, failed bool) {
	depth := vm.depth
	defer func() {
		if vm.raising { // any other panic goes on
			_ = recover()
			raised, failed = vm.raised, true
			vm.raising, vm.raised, vm.depth = false, Nil, depth
		}
	}()
	do()
	return Nil, false
}

// Protect is Call for all results, but that it catches an error. It then takes the function and
// its arguments off the stack, and returns what was raised.
func (vm *VM) Protect(args int) (raised Value, failed bool) { return vm.protect(args, nil) }

// ProtectWith is Protect with a handler, which is given the error before the stack is unwound,
// and returns the one to report.
func (vm *VM) ProtectWith(handler Value, args int) (raised Value, failed bool) {
	return vm.protect(args, &handler)
}

func (vm *VM) protect(args int, handler *Value) (raised Value, failed bool) {
	t := vm.thread
	frames, slot := len(t.frames), t.top-args-1
	raised, failed = vm.try(func() { vm.Call(args, All) })
	if !failed {
		return Nil, false
	}
	if handler != nil {
		raised = vm.handle(*handler, raised)
	}
	t.unwind(frames, slot)
	return raised, true
}

// handle gives an error to a handler. If that fails it is given its own error, and so on.
func (vm *VM) handle(handler, raised Value) Value {
	if handler.AsFunction() == nil {
		return errorInHandler
	}
	vm.handlers++
	defer func() { vm.handlers-- }()
	for range maxDepth {
		var result Value
		again, failed := vm.try(func() { result = vm.Apply(handler, raised) })
		if !failed {
			return result
		}
		raised = again
	}
	return errorInHandler
}
