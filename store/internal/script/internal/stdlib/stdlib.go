// Package stdlib is the part of Lua 5.1's standard library that Redis gives to scripts: nothing
// in it reaches files, the network or other scripts' values.
package stdlib

import (
	"time"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

var started = time.Now()

// Open gives a VM the libraries, and makes its globals read-only. The Random that it returns must
// be attached for each run.
func Open(m *vm.VM) *Random {
	random := new(Random)
	openBase(m)
	for name, library := range map[string]*vm.Table{
		"string": stringLibrary(m), "table": tableLibrary(m), "math": mathLibrary(m, random), "coroutine": coroutineLibrary(m),
		"os": m.Library(map[string]vm.Func{"clock": osClock}),
	} {
		m.Define(m.Globals(), name, library.Freeze().Value())
	}
	m.Globals().SetMetatable(m.Library(map[string]vm.Func{"__index": missingGlobal}).Freeze())
	m.Globals().Freeze()
	return random
}

func missingGlobal(c vm.Call) int {
	name, ok := c.Arg(2).Text()
	if !ok {
		return c.Fail("Second argument to luaProtectedTableError must be a string or number")
	}
	return c.Fail("Script attempted to access nonexistent global variable '%s'", name)
}

func osClock(c vm.Call) int { return c.Return(vm.Number(time.Since(started).Seconds())) }
