package stdlib

import "github.com/shoal-cache/shoal/store/internal/script/internal/vm"

func coroutineLibrary(m *vm.VM) *vm.Table {
	return m.Library(map[string]vm.Func{
		"create": coroutineCreate, "resume": coroutineResume, "yield": vm.Yield, "wrap": coroutineWrap,
		"status": coroutineStatus, "running": coroutineRunning,
	})
}

func coroutineArg(c vm.Call) *vm.Thread {
	co := c.Arg(1).AsThread()
	if co == nil {
		c.BadArgument(1, "coroutine expected")
	}
	return co
}

func newCoroutine(c vm.Call) *vm.Thread {
	if body := c.Arg(1).AsFunction(); body == nil || !body.IsLua() {
		c.BadArgument(1, "Lua function expected")
	}
	return c.NewThread(c.Arg(1))
}

func coroutineCreate(c vm.Call) int { return c.Return(newCoroutine(c).Value()) }

func coroutineResume(c vm.Call) int {
	results, ok := c.Resume(coroutineArg(c), c.Top()-1)
	c.Replace(1, vm.Bool(ok))
	return 1 + results
}

func coroutineWrap(c vm.Call) int {
	co := newCoroutine(c)
	resume := func(c vm.Call) int {
		results, ok := c.Resume(co, c.Top())
		if ok {
			return results
		}
		raised := c.Pop()
		if text, isText := raised.Text(); isText {
			raised = c.String(c.Where(1) + text)
		}
		return c.Raise(raised)
	}
	return c.Return(c.NewFunction(resume, co.Value()))
}

func coroutineStatus(c vm.Call) int { return c.Return(c.String(coroutineArg(c).Status().String())) }

func coroutineRunning(c vm.Call) int {
	if co := c.Coroutine(); co != nil {
		return c.Return(co.Value())
	}
	return c.Return(vm.Nil)
}
