// Package vm is a register machine for Lua 5.1, built to run scripts that nobody vouches for.
//
// A call from Lua to Lua pushes a frame and takes no Go stack. A coroutine is a second stack of
// such frames, not a goroutine. An error is a Go panic, which Protect recovers.
//
// Invariants:
//   - Whatever a script can keep is charged before it is allocated.
//   - Go code keeps what it is building on the Lua stack, where a census finds it.
//   - Every loop that a script controls reaches Meter.Check now and then.
//   - A halted script runs no further instruction, whatever it catches.
//   - A run leaves nothing behind for the next, as long as all shared tables are frozen.
package vm

import (
	"fmt"
	"maps"
	"slices"
)

// VM runs one script at a time. It begins with no library.
type VM struct {
	globals    *Table
	stringMeta *Table

	main   *Thread
	thread *Thread // the one that is running
	// depth counts the calls from Go into Lua that are under way. Each takes Go stack.
	depth int

	raising  bool  // the panic under way is a Lua error
	raised   Value // its value
	handlers int   // of xpcall, that are running
	outside  bool  // the server's own code is running

	budget
	epoch mark   // of the latest census
	reuse *reuse // nil unless ReuseMemory was called
	spare []byte // for the next Buffer
	keeping
}

// New returns a VM.
func New() *VM {
	vm := &VM{globals: &Table{}, main: &Thread{status: Running}, budget: unmetered}
	vm.thread = vm.main
	return vm
}

// Globals returns the table of global variables.
func (vm *VM) Globals() *Table { return vm.globals }

// SetGlobals replaces the table of global variables, for all functions.
func (vm *VM) SetGlobals(globals *Table) { vm.globals = globals }

// SetStringMetatable sets the metatable that all strings share.
func (vm *VM) SetStringMetatable(meta *Table) { vm.stringMeta = meta }

// Library returns a table of functions.
func (vm *VM) Library(funcs map[string]Func) *Table {
	t := vm.NewTable(0, len(funcs))
	for _, name := range slices.Sorted(maps.Keys(funcs)) {
		vm.Define(t, name, vm.NewFunction(funcs[name]))
	}
	return t
}

// Define sets a field, even of a frozen table.
func (vm *VM) Define(t *Table, name string, value Value) { vm.Set(t, Constant(name), value) }

// Failure is how a run went wrong.
type Failure struct {
	Value Value // what was raised, unless Halt is set
	Halt  error // what stopped the script. The VM must not be used again.
	At    Position
}

// Run calls main under a Meter, and returns nil if that succeeds.
func (vm *VM) Run(meter Meter, main Value) (failure *Failure) {
	vm.budget = budget{meter: meter, fuel: checkEvery, allowed: firstAllowance}
	vm.reuse.begin()
	defer func() {
		if !vm.outside {
			failure = vm.explain(recover())
		}
		vm.main.reset()
		vm.mayHaveGained += vm.charged
		vm.budget, vm.depth, vm.raising, vm.raised = unmetered, 0, false, Nil
	}()
	vm.Push(main)
	vm.Call(0, 0)
	return nil
}

// explain turns what a run panicked with into a Failure.
func (vm *VM) explain(cause any) *Failure {
	if cause == nil {
		return nil
	}
	failure := &Failure{At: vm.origin()}
	if h, ok := cause.(halt); ok {
		failure.Halt = h.cause
	} else if vm.raising {
		failure.Value = vm.raised
	} else { // a fault in this package or a library has harmed nothing but this VM
		failure.Halt = fmt.Errorf("ERR Script stopped by a fault in the interpreter: %v", cause)
	}
	return failure
}

// Outside calls Go code whose panics are faults of the server, which Run does not hide.
func (vm *VM) Outside(call func()) {
	vm.outside = true
	call()
	vm.outside = false
}
