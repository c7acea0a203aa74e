// Package vm runs Lua 5.1 on gopher-lua, as a sandbox that answers like the
// reference implementation.
//
// gopher-lua gives the parser, the compiler and the instruction loop. It has no
// limit on memory, and one of its instructions or library calls can take any amount
// of memory or time. So Compile turns the instructions that allocate into calls of
// this package's hooks, and the libraries are this package's own.
//
// Invariants:
//   - Whatever a script can keep is charged before or as it is made.
//   - Every loop that a script controls reaches Meter.Check now and then.
//   - A halted script runs no further instruction, whatever it catches.
//   - A run leaves nothing behind for the next: shared tables are frozen.
package vm

import (
	"errors"
	"fmt"
	"time"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxCalls bounds nested calls, and maxSlots the values on the stack.
	maxCalls = 2048
	maxSlots = 128 << 10
	// maxResults bounds the values that a library function returns.
	maxResults = 8000
)

// Value, Table and State are gopher-lua's.
type (
	Value = lua.LValue
	Table = lua.LTable
	State = lua.LState
)

// Func is a function that Lua can call. It finds its arguments on the stack, and
// returns how many results it has pushed.
type Func func(c Call) int

// Call is a running Func, with the thread that called it.
type Call struct {
	*VM
	L    *State
	name string
}

// VM runs one script at a time.
type VM struct {
	main    *State
	globals *Table
	frozen  *Table // the metatable that marks a table as read-only
	sealed  *Table // that of the globals
	// resets undo what a script may change outside its own values.
	resets []func()

	budget
	resumes int  // coroutines that are running, one inside another
	spent   bool // it must not be used again
	outside bool // Go code that is not the sandbox's is running
	crash   any  // what that code panicked with
	// origin is where the latest error was raised.
	origin Position

	protected *lua.LFunction
	chance    uint64
}

// Position is a line of a chunk.
type Position struct {
	Chunk string
	Line  int
}

// Error is how a script failed.
type Error struct {
	Value Value // what was raised, unless Halt is set
	Halt  error // what the Meter stopped it with
	At    Position
}

func (e *Error) Error() string {
	if e.Halt != nil {
		return e.Halt.Error()
	}
	return ToString(e.Value)
}

// New returns a VM with the base, coroutine, math, os, string and table libraries.
func New() *VM {
	main := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCalls,
		RegistrySize: 512, RegistryGrowStep: 4 << 10, RegistryMaxSize: maxSlots,
	})
	vm := &VM{main: main, globals: main.NewTable(), frozen: NewTable(0, 0)}
	main.SetContext(ticker{vm})
	vm.protected = main.NewFunction(vm.runProtected)
	vm.openGlobals()
	vm.openHooks()
	vm.openBase()
	vm.openStrings()
	vm.openTables()
	vm.openMath()
	vm.openCoroutines()
	return vm
}

// openGlobals gives scripts an empty environment, so that every assignment to a
// global reaches __newindex, in front of the real globals.
func (vm *VM) openGlobals() {
	vm.frozen.Metatable = vm.frozen
	vm.sealed = vm.Freeze(vm.Library(map[string]Func{"__index": func(c Call) int {
		return c.Fail("Script attempted to access nonexistent global variable '%s'", ToString(c.L.Get(2)))
	}}))
	vm.globals.Metatable = vm.sealed
	vm.SetGlobal("_G", vm.globals)

	front := vm.Library(map[string]Func{"__newindex": func(c Call) int { return c.Fail(textReadOnly) }})
	front.RawSetString("__index", vm.globals)
	vm.main.Env.Metatable = front
}

// SetGlobal sets a global variable, which scripts cannot.
func (vm *VM) SetGlobal(name string, value Value) { vm.globals.RawSetString(name, value) }

// Function makes a Func a Lua value. Errors in its arguments mention name.
func (vm *VM) Function(name string, fn Func) *lua.LFunction {
	return vm.main.NewFunction(func(l *State) int { return fn(Call{vm, l, name}) })
}

// Library returns a table of functions.
func (vm *VM) Library(funcs map[string]Func) *Table {
	t := NewTable(0, len(funcs))
	for name, fn := range funcs {
		t.RawSetString(name, vm.Function(name, fn))
	}
	return t
}

// Freeze makes a table read-only to scripts, and returns it.
func (vm *VM) Freeze(t *Table) *Table {
	t.Metatable = vm.frozen
	return t
}

// OnReset has undo called after each run.
func (vm *VM) OnReset(undo func()) { vm.resets = append(vm.resets, undo) }

// Reusable reports whether another script may be run.
func (vm *VM) Reusable() bool { return !vm.spent }

// Run calls main under a Meter. Its error, if not nil, is an *Error.
func (vm *VM) Run(meter Meter, main *lua.LFunction) error {
	vm.budget = budget{meter: meter, fuel: checkEvery, allowed: firstAllowance, stepCost: minStepCost}
	vm.main.Push(main)
	raised, failed := vm.protect(vm.main, 0)
	vm.main.SetTop(0)
	if vm.crash != nil {
		panic(vm.crash)
	}
	for _, undo := range vm.resets {
		undo()
	}
	halt := vm.halt
	vm.budget = budget{}
	switch {
	case halt != nil:
		vm.spent = true
		return &Error{Halt: halt, At: vm.origin}
	case failed:
		return &Error{Value: raised, At: vm.origin}
	}
	return nil
}

// Load returns a Program as a function.
func (c Call) Load(p *Program) *lua.LFunction {
	c.stepCost = max(c.stepCost, minStepCost*(1+p.maxUpvalues))
	return c.main.NewFunctionFromProto(p.proto)
}

// Outside calls Go code whose panics are faults of the server, and not errors of the script.
func (vm *VM) Outside(call func()) {
	vm.outside = true
	call()
	vm.outside = false
}

// protect calls the function that lies under nargs arguments. If that fails, it
// takes them off the stack and returns what was raised.
func (vm *VM) protect(l *State, nargs int) (raised Value, failed bool) {
	l.Insert(vm.protected, l.GetTop()-nargs)
	keep := *keepsUpvalues.of(l)
	err := l.PCall(nargs+1, lua.MultRet, nil)
	*keepsUpvalues.of(l) = keep
	if caught, ok := errors.AsType[*lua.ApiError](err); ok {
		return caught.Object, true
	}
	return nil, false
}

// runProtected sees an error before gopher-lua unwinds it. Left alone, that would
// cut every closure off from its variables, even those of the caller of pcall.
func (vm *VM) runProtected(l *State) int {
	base := stackTop(l) - l.GetTop()
	*keepsUpvalues.of(l) = true
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		raised, ok := cause.(*lua.ApiError)
		if !ok {
			vm.spent = true
			raised = &lua.ApiError{Object: lua.LString(fmt.Sprint(cause))}
		}
		if !ok && vm.outside {
			vm.crash, vm.halt = cause, raised
		}
		vm.origin = innermost(l)
		closeUpvalues(l, base)
		// A trace that is set is not built, which takes memory for each tail call made.
		raised.StackTrace = "-"
		panic(raised)
	}()
	l.Call(l.GetTop()-1, lua.MultRet)
	return l.GetTop()
}

// position returns where the function at a level of the stack is, if it is Lua's.
func position(l *State, level int) (at Position, exists bool) {
	frame, exists := l.GetStack(level)
	if !exists {
		return at, false
	}
	if _, err := l.GetInfo("Sl", frame, nil); err == nil && frame.Source != "" {
		at = Position{frame.Source, frame.CurrentLine}
	}
	return at, true
}

// innermost returns where the nearest Lua function is.
func innermost(l *State) Position {
	for level := range maxCalls {
		if at, exists := position(l, level); !exists || at != (Position{}) {
			return at
		}
	}
	return Position{}
}

func (p Position) prefix() string {
	if p == (Position{}) {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", p.Chunk, p.Line)
}

// Raise ends the function with an error of any type. Its result is for a return statement.
func (c Call) Raise(value Value) int {
	c.L.Error(value, 0)
	return 0
}

// Fail raises a message that begins with the caller's position.
func (c Call) Fail(format string, args ...any) int {
	at, _ := position(c.L, 1)
	return c.Raise(c.String(at.prefix() + fmt.Sprintf(format, args...)))
}

// Return pushes a Func's results, and returns their number.
func (c Call) Return(values ...Value) int {
	for _, v := range values {
		c.L.Push(v)
	}
	return len(values)
}

// Apply calls a function, and returns its first result.
func (c Call) Apply(fn Value, args ...Value) Value {
	c.Work(1)
	c.L.Push(fn)
	c.L.Call(c.Return(args...), 1)
	result := c.L.Get(-1)
	c.L.Pop(1)
	return result
}

// ticker is a context only in form: gopher-lua asks for Done before each
// instruction, and offers no other way in.
type ticker struct{ *VM }

var stopped = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (t ticker) Done() <-chan struct{} {
	if t.fuel--; t.fuel < 0 && !t.refuel() {
		return stopped
	}
	return nil
}

func (t ticker) Err() error                { return t.halt }
func (ticker) Deadline() (time.Time, bool) { return time.Time{}, false }
func (ticker) Value(any) any               { return nil }
