package compile

import "github.com/shoal-cache/shoal/store/internal/script/internal/syntax"

// listBatch is how many items of a constructor wait in registers before they are stored.
const listBatch = 50

var (
	unaryOps      = map[syntax.Token]Op{syntax.Minus: Negate, syntax.Not: Not, syntax.Hash: Length}
	arithmeticOps = map[syntax.Token]Op{
		syntax.Plus: Add, syntax.Minus: Sub, syntax.Star: Mul, syntax.Slash: Div, syntax.Percent: Mod, syntax.Caret: Pow,
	}
)

// push puts the value of e in the next free register, and reserves that.
func (c *compiler) push(e syntax.Expr) Register {
	c.evaluate(e, c.free)
	return c.reserve(1)
}

// operand returns a register that holds the value of e: a local's own, or else a new temporary.
func (c *compiler) operand(e syntax.Expr) Register {
	if local, ok := syntax.Bare(e).(syntax.Local); ok {
		return c.registerOf(local.Variable)
	}
	return c.push(e)
}

// evaluate puts the value of e in target, and leaves no temporary reserved.
//
// The target may be a local that e itself reads, as in "x = y and x". So only the last
// instruction writes it, and whatever needs several steps is built in the first free register.
func (c *compiler) evaluate(e syntax.Expr, target Register) {
	c.descend()
	scratch := c.free
	switch e := syntax.Bare(e).(type) {
	case syntax.Nil:
		c.emit(Instruction{Op: LoadNil, A: target, C: 1})
	case syntax.Bool:
		c.emit(Instruction{Op: LoadBool, A: target, Flag: bool(e)})
	case syntax.Number:
		c.emit(Instruction{Op: Load, A: target, C: c.constant(float64(e))})
	case syntax.String:
		c.emit(Instruction{Op: Load, A: target, C: c.constant(string(e))})
	case syntax.Vararg:
		c.emit(Instruction{Op: Vararg, A: target, C: 1})
	case syntax.Local:
		c.move(target, c.registerOf(e.Variable))
	case syntax.Upvalue:
		c.emit(Instruction{Op: GetUpvalue, A: target, B: uint8(e.Index)})
	case *syntax.Global:
		c.emitAt(e.Line, Instruction{Op: GetGlobal, A: target, C: c.constant(e.Name)})
	case *syntax.Index:
		c.access(c.locate(e, c.operand), GetIndex, GetField, target, e.Line)
	case *syntax.Function:
		c.emitAt(e.Line, Instruction{Op: Closure, A: target, C: c.closure(e)})
	case *syntax.Unary:
		r := c.operand(e.Operand)
		c.describe(r, e.Operand)
		c.emitAt(e.Line, Instruction{Op: unaryOps[e.Op], A: target, B: r})
	case *syntax.Binary:
		c.binary(e, target)
	case *syntax.Call:
		c.call(e, Call, 1)
		c.move(target, scratch)
	case *syntax.Table:
		c.table(e)
		c.move(target, scratch)
	}
	c.free = scratch
	c.ascend()
}

func (c *compiler) move(to, from Register) {
	if to != from {
		c.emit(Instruction{Op: Move, A: to, B: from})
	}
}

// place is a field of a table, whose table and key have been evaluated.
type place struct {
	source syntax.Expr // of the table
	table  Register
	key    int32 // a constant if named, else a register
	named  bool
}

// locate evaluates the table and the key of e, each with the given function.
func (c *compiler) locate(e *syntax.Index, hold func(syntax.Expr) Register) place {
	p := place{source: e.Object, table: hold(e.Object)}
	p.key, p.named = c.key(e.Key, hold)
	return p
}

func (c *compiler) key(e syntax.Expr, hold func(syntax.Expr) Register) (key int32, named bool) {
	if name, ok := syntax.Bare(e).(syntax.String); ok {
		return c.constant(string(name)), true
	}
	return int32(hold(e)), false
}

// access reads or writes a place, with whichever of two operations suits its key.
func (c *compiler) access(p place, byRegister, byName Op, value Register, line int) {
	op := byRegister
	if p.named {
		op = byName
	}
	c.describe(p.table, p.source)
	c.emitAt(line, Instruction{Op: op, A: value, B: p.table, C: p.key})
}

func (c *compiler) binary(e *syntax.Binary, target Register) {
	switch op, isArithmetic := arithmeticOps[e.Op]; {
	case isArithmetic:
		c.arithmetic(e, op, target)
	case e.Op == syntax.DotDot:
		c.concat(e, target)
	case isLogical(e):
		done := c.keepIf(e.Left, e.Op == syntax.Or, nil)
		result := c.push(e.Right)
		c.land(done...)
		c.move(target, result)
	default:
		holds := c.compare(e, true)
		c.emit(Instruction{Op: LoadBool, A: target})
		done := c.emit(Instruction{Op: Jump})
		c.land(holds)
		c.emit(Instruction{Op: LoadBool, A: target, Flag: true})
		c.land(done)
	}
}

func (c *compiler) arithmetic(e *syntax.Binary, op Op, target Register) {
	in := Instruction{Op: op, A: target}
	_, leftIsNumber := syntax.Bare(e.Left).(syntax.Number)
	if !leftIsNumber {
		in.B = c.operand(e.Left)
	}
	right, rightIsNumber := syntax.Bare(e.Right).(syntax.Number)
	if rightIsNumber {
		in.Op, in.C = op-Add+AddConstant, c.constant(float64(right))
	} else {
		in.C = int32(c.operand(e.Right))
	}
	if leftIsNumber { // it can wait, and so takes no register while the other side is computed
		in.B = c.operand(e.Left)
	}
	c.describe(in.B, e.Left)
	if !rightIsNumber {
		c.describe(Register(in.C), e.Right)
	}
	c.emitAt(e.Line, in)
}

// concat joins a whole chain with one instruction, which saves making the strings in between.
func (c *compiler) concat(e *syntax.Binary, target Register) {
	parts := []syntax.Expr{e.Left}
	for {
		rest, ok := syntax.Bare(e.Right).(*syntax.Binary)
		if !ok || rest.Op != syntax.DotDot {
			break
		}
		parts, e = append(parts, rest.Left), rest
	}
	parts = append(parts, e.Right)
	first := c.free
	for _, part := range parts {
		c.push(part)
	}
	for i, part := range parts {
		c.describe(first+Register(i), part)
	}
	c.emitAt(e.Line, Instruction{Op: Concat, A: target, B: first, C: int32(c.free - 1)})
}

// call leaves its results from the first free register on, and does not reserve them.
func (c *compiler) call(e *syntax.Call, op Op, results int) {
	callee := c.free
	if e.Method == "" {
		c.push(e.Callee)
	} else {
		object := c.operand(e.Callee)
		c.describe(object, e.Callee)
		c.emitAt(e.MethodLine, Instruction{Op: GetMethod, A: callee, B: object, C: c.constant(e.Method)})
		c.free = callee
		c.reserve(2)
	}
	open := c.pushList(e.Args)
	if e.Method == "" {
		c.describe(callee, e.Callee)
	} else {
		c.name(callee, KindMethod, e.Method)
	}
	c.emitAt(e.Line, Instruction{Op: op, A: callee, B: c.free - callee - 1, Flag: open, C: int32(results)})
	c.free = callee
}

// spread leaves count values of e from the first free register on, if e is a call or "...".
// It does not reserve them.
func (c *compiler) spread(e syntax.Expr, count int) bool {
	switch e := e.(type) {
	case *syntax.Call:
		c.call(e, Call, count)
	case syntax.Vararg:
		c.emit(Instruction{Op: Vararg, A: c.free, C: int32(count)})
	default:
		return false
	}
	return true
}

// pushList pushes all values of a list. It is open if their number is known only at run time.
func (c *compiler) pushList(list []syntax.Expr) (open bool) {
	for i, e := range list {
		if i == len(list)-1 && c.spread(e, All) {
			return true
		}
		c.push(e)
	}
	return false
}

// pushExactly pushes count values of a list: it drops those beyond, or adds nils.
func (c *compiler) pushExactly(list []syntax.Expr, count int) {
	first := c.free
	missing := count - len(list)
	for i, e := range list {
		if i == len(list)-1 && missing > 0 && c.spread(e, missing+1) {
			missing = 0
		} else {
			c.push(e)
		}
	}
	if missing > 0 {
		c.emit(Instruction{Op: LoadNil, A: c.free, C: int32(missing)})
	}
	c.free = first
	c.reserve(count)
}

// table builds a table in the first free register.
func (c *compiler) table(e *syntax.Table) {
	table, shapeIndex := c.reserve(1), len(c.Shapes)
	c.Shapes = append(c.Shapes, Shape{})
	c.emitAt(e.Line, Instruction{Op: NewTable, A: table, C: int32(shapeIndex)})

	var shape Shape
	waiting, open := 0, false // the items that are in registers
	store := func() {
		c.emit(Instruction{Op: SetList, A: table, B: uint8(waiting), Flag: open, C: int32(shape.Listed - waiting)})
		waiting, c.free = 0, table+1
	}
	for i, field := range e.Fields {
		if waiting == listBatch {
			store()
		}
		switch {
		case field.Key != nil:
			c.keyedField(table, field)
			shape.Keyed++
		case i == len(e.Fields)-1 && c.spread(field.Value, All):
			open = true
		default:
			c.push(field.Value)
			shape.Listed++
			waiting++
		}
	}
	if waiting > 0 || open {
		store()
	}
	c.Shapes[shapeIndex] = shape
}

func (c *compiler) keyedField(table Register, field syntax.Field) {
	scratch := c.free
	p := place{table: table}
	p.key, p.named = c.key(field.Key, c.operand)
	c.access(p, SetIndex, SetField, c.operand(field.Value), field.Line)
	c.free = scratch
}
