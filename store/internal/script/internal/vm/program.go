package vm

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/compile"
)

const (
	// MaxSource is the length of the longest chunk.
	MaxSource = 512 << 10
	// compileCost is about how much memory compiling takes for each byte of source.
	compileCost = 128
)

// Program is a compiled chunk.
type Program struct {
	main *prototype
	name string // as Lua has it: @file, =name, or the source itself
	size int
	mark mark
}

// prototype is a compiled function, ready to run.
type prototype struct {
	compile.Function
	program   *Program
	constants []Value
	inner     []*prototype
}

// Compile returns a Program that never changes, so that any number of VMs can run it at once.
func Compile(source, name string) (*Program, error) { return newProgram(source, name, shared) }

func newProgram(source, name string, m mark) (*Program, error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("%s: longer than %d bytes", shortName(name), MaxSource)
	}
	f, err := compile.Chunk(source)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", shortName(name), err)
	}
	p := &Program{name: name, size: len(source) + len(name), mark: m}
	p.main = p.link(f)
	return p, nil
}

// link turns a function's constants into Lua values, and adds up its size.
func (p *Program) link(f *compile.Function) *prototype {
	const perFunction, perInstruction, perConstant, perOperand, perShape = 320, 12, 80, 24, 16
	p.size += perFunction + perInstruction*cap(f.Code) + perConstant*len(f.Constants) + perOperand*cap(f.Operands) + perShape*cap(f.Shapes)
	proto := &prototype{Function: *f, program: p, constants: make([]Value, len(f.Constants))}
	proto.Constants, proto.Inner = nil, nil
	for i, constant := range f.Constants {
		switch constant := constant.(type) {
		case float64:
			proto.constants[i] = Number(constant)
		case string:
			s := &stringObject{text: strings.Clone(constant), mark: p.mark} // it may outlive the source
			s.hashCode()
			proto.constants[i] = Value{object: s}
			p.size += len(constant)
		}
	}
	for _, inner := range f.Inner {
		proto.inner = append(proto.inner, p.link(inner))
	}
	return proto
}

// Size returns about how much memory the Program takes.
func (p *Program) Size() int { return p.size }

// Load returns a Program as a function.
func (vm *VM) Load(p *Program) Value {
	vm.Charge(functionSize)
	return Value{object: &Function{proto: p.main}}
}

// LoadString compiles a chunk at the script's expense, and returns it as a function.
func (vm *VM) LoadString(source, name string) (Value, error) {
	vm.Charge(compileCost * min(len(source), MaxSource))
	p, err := newProgram(source, name, 0)
	if err != nil {
		return Nil, err
	}
	vm.Charge(p.size)
	return vm.Load(p), nil
}

// shortName returns a chunk's name as it stands before the line in an error message.
func shortName(name string) string {
	const maxLabel, maxFile, maxText = 59, 52, 43
	if label, ok := strings.CutPrefix(name, "="); ok {
		return label[:min(len(label), maxLabel)]
	}
	if file, ok := strings.CutPrefix(name, "@"); ok {
		if len(file) > maxFile {
			return "..." + file[len(file)-maxFile:]
		}
		return file
	}
	text := name[:min(len(name), maxText)]
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		text = text[:end]
	}
	if len(text) < len(name) {
		text += "..."
	}
	return `[string "` + text + `"]`
}
