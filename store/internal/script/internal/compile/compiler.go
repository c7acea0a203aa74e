package compile

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/script/internal/syntax"
)

const (
	maxRegisters = 250
	// maxDepth bounds the compiler's recursion. The parser bounds nesting, but it reads a
	// chain such as a+b+c in a loop, and each link makes the tree one deeper.
	maxDepth = 5000
)

// compiler compiles one function.
type compiler struct {
	*Function
	constants map[any]int32
	upvalues  []*syntax.Variable

	locals []*syntax.Variable // by register; nil for the hidden state of a for loop
	free   Register           // the lowest that holds neither a local nor a temporary
	loop   *loop
	line   int // given to the instructions that are emitted
	depth  int
}

// Chunk compiles source. Its error is a *syntax.Error.
func Chunk(source string) (f *Function, err error) {
	tree, err := syntax.Parse(source)
	if err != nil {
		return nil, err
	}
	defer syntax.Catch(&err)
	return function(tree, 0), nil
}

func function(tree *syntax.Function, depth int) *Function {
	c := compiler{
		Function:  &Function{Params: len(tree.Params), Variadic: tree.Variadic},
		constants: map[any]int32{}, upvalues: tree.Upvalues, line: tree.Line, depth: depth,
	}
	c.reserve(len(tree.Params))
	c.locals = slices.Clone(tree.Params)
	if tree.Arg != nil {
		c.NeedsArg = !tree.UsesVararg
		if c.NeedsArg {
			c.reserve(1)
		} else {
			c.push(syntax.Nil{})
		}
		c.locals = append(c.locals, tree.Arg)
	}
	c.statements(tree.Body)
	c.emit(Instruction{Op: Return})
	return c.Function
}

func (c *compiler) closure(tree *syntax.Function) int32 {
	inner := function(tree, c.depth)
	for _, v := range tree.Upvalues {
		capture := Capture{IsLocal: true, Index: c.registerOf(v)}
		if index := slices.Index(c.upvalues, v); index >= 0 {
			capture = Capture{Index: uint8(index)}
		}
		inner.Captures = append(inner.Captures, capture)
	}
	c.Inner = append(c.Inner, inner)
	return int32(len(c.Inner) - 1)
}

func (c *compiler) fail(message string) { panic(&syntax.Error{Line: c.line, Message: message}) }

func (c *compiler) descend() {
	c.depth++
	if c.depth > maxDepth {
		c.fail(syntax.TooDeep)
	}
}

func (c *compiler) ascend() { c.depth-- }

// reserve takes the next n registers, and returns the first.
func (c *compiler) reserve(n int) Register {
	first, end := c.free, int(c.free)+n
	if end > maxRegisters {
		c.fail("function or expression too complex")
	}
	c.free, c.Registers = Register(end), max(c.Registers, end)
	return first
}

func (c *compiler) registerOf(v *syntax.Variable) Register {
	return Register(slices.Index(c.locals, v))
}

// constant returns the index of a float64 or a string. As in Redis, 0 and -0 share the one that came first.
func (c *compiler) constant(value any) int32 {
	index, known := c.constants[value]
	if !known {
		index = int32(len(c.Constants))
		c.constants[value] = index
		c.Constants = append(c.Constants, value)
	}
	return index
}

// emit adds an instruction, and returns its position.
func (c *compiler) emit(in Instruction) int {
	c.Code = append(c.Code, in)
	c.Lines = append(c.Lines, int32(c.line))
	return len(c.Code) - 1
}

// emitAt is emit for an instruction that can fail.
func (c *compiler) emitAt(line int, in Instruction) int {
	c.line = line
	return c.emit(in)
}

// jumpBack adds a jump to an earlier position.
func (c *compiler) jumpBack(line int, in Instruction, to int) {
	in.C = int32(to - len(c.Code) - 1)
	c.emitAt(line, in)
}

// land makes the jumps at the given positions lead to the next instruction.
func (c *compiler) land(jumps ...int) {
	for _, at := range jumps {
		c.Code[at].C = int32(len(c.Code) - at - 1)
	}
}
