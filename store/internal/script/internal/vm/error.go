package vm

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/compile"
)

// register says which register an operand came from, so that an error can name its variable.
type register int

const noRegister register = -1

// Position is where a level of the stack is.
type Position struct {
	Chunk string // @file, =name or the source itself; "" if there is no such level
	Line  int    // -1 outside Lua code
}

var (
	inGo       = Position{"=[C]", -1}
	inTailCall = Position{"=(tail call)", -1}
)

// position returns where a level is: 0 is the running function, and 1 its caller. A frame that
// a tail call has replaced still counts as a level.
func (vm *VM) position(level int) Position {
	for i := len(vm.thread.frames) - 1; i >= 0; i-- {
		f := &vm.thread.frames[i]
		switch {
		case level == 0 && f.function.IsLua():
			proto := f.function.proto
			return Position{proto.program.name, int(proto.Lines[max(f.pc-1, 0)])}
		case level == 0 && f != &vm.main.frames[0]: // that one is Run's, and no part of the script
			return inGo
		case 0 < level && level <= f.tailCalls:
			return inTailCall
		}
		level -= 1 + f.tailCalls
	}
	return Position{}
}

// origin returns where Redis says that a script failed: the running function or, if that is not
// written in Lua, its caller.
func (vm *VM) origin() Position {
	if at := vm.position(0); at != inGo {
		return at
	}
	return vm.position(1)
}

// Where returns what goes before a message that blames a level of the stack.
func (vm *VM) Where(level int) string {
	vm.Work(min(level, len(vm.thread.frames)))
	at := vm.position(level)
	if at.Line <= 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", shortName(at.Chunk), at.Line)
}

// Raise raises an error of any type. Its result is for a return statement.
func (vm *VM) Raise(v Value) int {
	vm.raising, vm.raised = true, v
	panic("a Lua error")
}

// Fail raises a message that blames the caller of the running Func.
func (vm *VM) Fail(format string, args ...any) int { return vm.blame(1, format, args) }

// Fault raises a message that blames the running function itself.
func (vm *VM) Fault(format string, args ...any) int { return vm.blame(0, format, args) }

func (vm *VM) blame(level int, format string, args []any) int {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i], _, _ = strings.Cut(text, "\x00") // Redis formats them as C strings
		}
	}
	return vm.Raise(vm.String(vm.Where(level) + fmt.Sprintf(format, args...)))
}

// operand returns the variable that the current instruction of f finds in a register.
func (f *frame) operand(r register) (compile.Operand, bool) {
	if r == noRegister || !f.function.IsLua() {
		return compile.Operand{}, false
	}
	return f.function.proto.Operand(f.pc-1, compile.Register(r))
}

// calleeRegister returns the register of the function that f is calling, if it is at a call.
func (f *frame) calleeRegister() register {
	if !f.function.IsLua() {
		return noRegister
	}
	if in := f.function.proto.Code[f.pc-1]; in.Op == compile.Call || in.Op == compile.TailCall {
		return register(in.A)
	}
	return noRegister
}

func (vm *VM) wrongOperand(action string, v Value, from register) {
	if variable, ok := vm.thread.frame().operand(from); ok {
		vm.Fault("attempt to %s %s '%s' (a %s value)", action, variable.Kind, variable.Name, v.Type())
	}
	vm.Fault("attempt to %s a %s value", action, v.Type())
}

func (vm *VM) incomparable(a, b Value) {
	x, y := a.Type().String(), b.Type().String()
	if x[2] == y[2] { // Redis tells types apart by this letter, and so takes a thread for a string
		vm.Fault("attempt to compare two %s values", x)
	}
	vm.Fault("attempt to compare %s with %s", x, y)
}

// calledAs returns the name by which the running Func was called, and whether as a method.
func (vm *VM) calledAs() (name string, isMethod bool) {
	frames := vm.thread.frames
	if len(frames) < 2 {
		return "?", false
	}
	caller := &frames[len(frames)-2]
	if variable, ok := caller.operand(caller.calleeRegister()); ok {
		return variable.Name, variable.Kind == compile.KindMethod
	}
	if caller.function.IsLua() && caller.function.proto.Code[caller.pc-1].Op == compile.ForIterate {
		return "(for generator)", false
	}
	return "?", false
}
