package vm

// Lua 5.1 cannot yield across a call from Go, such as pcall or a metamethod. So a coroutine that
// yields has nothing on Go's stack: execute just returns, and is called again by the next Resume.

// Status is the state of a coroutine.
type Status uint8

// The states.
const (
	Suspended Status = iota
	Running
	Normal // it has resumed another
	Dead
)

func (s Status) String() string { return [...]string{"suspended", "running", "normal", "dead"}[s] }

// Status returns the state of t.
func (t *Thread) Status() Status { return t.status }

// NewThread returns a coroutine that will run a Lua function.
func (vm *VM) NewThread(body Value) *Thread {
	vm.Charge(threadSize + valueSize)
	return &Thread{stack: []Value{body}, top: 1}
}

// Coroutine returns the running coroutine, or nil if that is the script itself.
func (vm *VM) Coroutine() *Thread {
	if vm.thread == vm.main {
		return nil
	}
	return vm.thread
}

// Resume hands so many values from the top of the stack to a coroutine, and runs it. It leaves in
// their place what that yields or returns, or else its error, and returns how many values that is.
func (vm *VM) Resume(co *Thread, args int) (results int, ok bool) {
	caller := vm.thread
	if refusal := vm.refuseResume(co); refusal != "" {
		caller.top -= args
		vm.Push(vm.String(refusal))
		return 1, false
	}
	vm.transfer(caller, co, args)

	vm.depth++
	vm.thread, caller.status, co.status, co.depth = co, Normal, Running, vm.depth
	raised, failed := vm.try(func() { vm.proceed(co, args) })
	vm.thread, caller.status = caller, Running
	vm.depth--

	if co.status == Suspended {
		results = co.top - co.frame().base
		vm.transfer(co, caller, results)
		return results, true
	}
	co.status = Dead
	if failed {
		co.unwind(0, 0)
		vm.Push(raised)
		results = 1
	} else {
		results = co.top
		vm.transfer(co, caller, results)
	}
	co.stack, co.frames = nil, nil
	return results, !failed
}

func (vm *VM) refuseResume(co *Thread) string {
	switch {
	case co.status != Suspended:
		return "cannot resume " + co.status.String() + " coroutine"
	case vm.depth >= maxDepth:
		return textTooDeep
	}
	return ""
}

// proceed starts a coroutine, or continues it with the results of its yield.
func (vm *VM) proceed(co *Thread, args int) {
	if len(co.frames) == 0 {
		vm.begin(co, 0, All)
	} else {
		co.finish(co.top-args, args)
	}
	vm.execute(co, 0)
}

// transfer moves so many values from the top of one stack to another.
func (vm *VM) transfer(from, to *Thread, count int) {
	vm.Work(count)
	vm.extend(to, max(len(to.stack), to.top+count)) // also if it is long enough: a new stack lacks its window
	from.top -= count
	to.top += copy(to.stack[to.top:], from.stack[from.top:from.top+count])
}

// Yield is the Func that suspends the running coroutine, and hands its arguments to Resume.
func Yield(c Call) int {
	if c.Coroutine() == nil || c.depth != c.thread.depth {
		return c.Fault("attempt to yield across metamethod/C-call boundary")
	}
	c.thread.status = Suspended
	return 0
}
