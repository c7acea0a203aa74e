package vm

import lua "github.com/yuin/gopher-lua"

const (
	// maxThreadCalls and maxThreadSlots are maxCalls and maxSlots for a coroutine.
	maxThreadCalls = 200
	maxThreadSlots = 10 << 10
	// maxResumes bounds how many coroutines run one inside another, and with it Go's stack.
	maxResumes = 32
)

// coroutines guard gopher-lua's functions, which switch between threads.
type coroutines struct{ create, resume, yield lua.LGFunction }

func (vm *VM) openCoroutines() {
	vm.main.Push(vm.main.NewFunction(lua.OpenCoroutine))
	vm.main.Call(0, 1)
	stock := vm.main.CheckTable(-1)
	vm.main.SetTop(0)
	vm.main.Env.RawSetString(lua.CoroutineLibName, lua.LNil)
	of := func(name string) lua.LGFunction { return stock.RawGetString(name).(*lua.LFunction).GFunction }

	co := coroutines{of("create"), of("resume"), of("yield")}
	library := vm.Library(map[string]Func{"create": co.guardedCreate, "resume": co.guardedResume, "yield": co.guardedYield, "wrap": co.wrap})
	library.RawSetString("running", stock.RawGetString("running"))
	library.RawSetString("status", stock.RawGetString("status"))
	vm.SetGlobal("coroutine", vm.Freeze(library))
}

func (co coroutines) guardedCreate(c Call) int {
	if c.functionArg(1).IsG {
		return c.BadArgument(1, "Lua function expected")
	}
	c.Charge(threadSize)
	c.spent = true // a thread may be left in any state
	c.L.Options.CallStackSize, c.L.Options.RegistryMaxSize = maxThreadCalls, maxThreadSlots
	co.create(c.L)
	c.L.Get(-1).(*State).SetContext(ticker{c.VM})
	return 1
}

func (co coroutines) guardedResume(c Call) int {
	thread := argOf[*State](c, 1, "coroutine")
	switch {
	case thread.Dead:
		return c.Return(lua.LFalse, lua.LString("cannot resume dead coroutine"))
	case thread.Parent != nil:
		return c.Return(lua.LFalse, lua.LString("cannot resume non-suspended coroutine"))
	case c.resumes == maxResumes:
		return c.Return(lua.LFalse, lua.LString("C stack overflow"))
	}
	c.resumes++
	defer func() { c.resumes-- }()
	results := co.resume(c.L)
	if c.outside { // the thread has swallowed a panic
		panic(c.L.Get(-1))
	}
	return results
}

func (co coroutines) guardedYield(c Call) int {
	for level := 1; ; level++ {
		switch at, exists := position(c.L, level); {
		case c.L.Parent == nil, exists && at == Position{}:
			return c.Raise(lua.LString("attempt to yield across metamethod/C-call boundary"))
		case !exists || level > maxThreadCalls:
			return co.yield(c.L)
		}
	}
}

func (co coroutines) wrap(c Call) int {
	co.guardedCreate(c)
	vm := c.VM
	return c.Return(c.L.NewClosure(func(l *State) int {
		c := Call{vm, l, "wrap"}
		l.Insert(l.Get(lua.UpvalueIndex(1)), 1)
		results := co.guardedResume(c)
		if l.Get(-results) == lua.LFalse {
			return c.Raise(l.Get(-1))
		}
		return results - 1
	}, c.L.Get(-1)))
}
