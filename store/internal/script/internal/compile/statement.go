package compile

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/script/internal/syntax"
)

// forState is how many hidden registers a for loop has, below its variables.
const forState = 3

// loop is the innermost loop around the statement that is being compiled.
type loop struct {
	outer  *loop
	locals int // how many are declared outside it
	breaks []int
}

func (c *compiler) statements(body []syntax.Stmt) {
	for _, s := range body {
		c.statement(s)
		c.free = Register(len(c.locals))
	}
}

// block compiles statements in a scope of their own, which begins with the given variables.
func (c *compiler) block(body []syntax.Stmt, variables ...*syntax.Variable) {
	outside := len(c.locals)
	c.reserve(len(variables))
	c.locals = append(c.locals, variables...)
	c.statements(body)
	c.closeFrom(outside)
	c.forgetFrom(outside)
}

// closeFrom ends the life of the locals from the given one on. Each pass through a block has
// its own locals, so closures that have captured them must stop sharing the registers.
func (c *compiler) closeFrom(first int) {
	if slices.ContainsFunc(c.locals[first:], func(v *syntax.Variable) bool { return v != nil && v.Captured }) {
		c.emit(Instruction{Op: Close, A: Register(first)})
	}
}

func (c *compiler) forgetFrom(first int) { c.locals, c.free = c.locals[:first], Register(first) }

func (c *compiler) statement(s syntax.Stmt) {
	switch s := s.(type) {
	case *syntax.Call:
		c.call(s, Call, 0)
	case *syntax.Declare:
		c.pushExactly(s.Values, len(s.Variables))
		c.locals = append(c.locals, s.Variables...)
	case *syntax.Assign:
		c.assign(s)
	case *syntax.Do:
		c.block(s.Body)
	case *syntax.If:
		c.conditional(s)
	case *syntax.Return:
		c.returning(s.Values)
	case syntax.Break:
		c.closeFrom(c.loop.locals)
		c.loop.breaks = append(c.loop.breaks, c.emit(Instruction{Op: Jump}))
	default:
		c.anyLoop(s)
	}
}

func (c *compiler) assign(s *syntax.Assign) {
	single := len(s.Targets) == 1 && len(s.Values) == 1
	if local, ok := s.Targets[0].(syntax.Local); ok && single {
		c.evaluate(s.Values[0], c.registerOf(local.Variable))
		return
	}
	places := make([]place, len(s.Targets))
	for i, target := range s.Targets {
		if index, ok := target.(*syntax.Index); ok {
			places[i] = c.locate(index, func(e syntax.Expr) Register { return c.operandBefore(e, s.Targets[i+1:]) })
		}
	}
	if single {
		c.store(s.Targets[0], places[0], c.operand(s.Values[0]), s.Line)
		return
	}
	first := c.free
	c.pushExactly(s.Values, len(s.Targets))
	for i, target := range slices.Backward(s.Targets) { // the manual leaves the order open, and this is Redis's
		c.store(target, places[i], first+Register(i), s.Line)
	}
}

// operandBefore is operand for a value that is needed after the given targets have been
// assigned. In "t[i], i = 1, 2" the key is the old i, so that must be copied.
func (c *compiler) operandBefore(e syntax.Expr, assigned []syntax.Expr) Register {
	if local, ok := syntax.Bare(e).(syntax.Local); ok && slices.Contains(assigned, syntax.Expr(local)) {
		return c.push(e)
	}
	return c.operand(e)
}

// store assigns to a target. The place is that of an Index.
func (c *compiler) store(target syntax.Expr, p place, value Register, line int) {
	switch target := target.(type) {
	case syntax.Local:
		c.move(c.registerOf(target.Variable), value)
	case syntax.Upvalue:
		c.emit(Instruction{Op: SetUpvalue, A: value, B: uint8(target.Index)})
	case *syntax.Global:
		c.emitAt(line, Instruction{Op: SetGlobal, A: value, C: c.constant(target.Name)})
	case *syntax.Index:
		c.access(p, SetIndex, SetField, value, line)
	}
}

func (c *compiler) returning(values []syntax.Expr) {
	first := c.free
	if len(values) == 1 {
		switch e := values[0].(type) {
		case *syntax.Call:
			c.call(e, TailCall, All)
			c.emit(Instruction{Op: Return, A: first, Flag: true})
			return
		case syntax.Local:
			c.emit(Instruction{Op: Return, A: c.registerOf(e.Variable), B: 1})
			return
		}
	}
	open := c.pushList(values)
	c.emit(Instruction{Op: Return, A: first, B: c.free - first, Flag: open})
}

func (c *compiler) conditional(s *syntax.If) {
	var done []int
	for i, clause := range s.Clauses {
		otherwise := c.jumpIf(clause.Condition, false, nil)
		c.block(clause.Body)
		if i < len(s.Clauses)-1 || len(s.Else) > 0 {
			done = append(done, c.emit(Instruction{Op: Jump}))
		}
		c.land(otherwise...)
	}
	c.block(s.Else)
	c.land(done...)
}

func (c *compiler) anyLoop(s syntax.Stmt) {
	c.loop = &loop{outer: c.loop, locals: len(c.locals)}
	switch s := s.(type) {
	case *syntax.While:
		c.while(s)
	case *syntax.Repeat:
		c.repeat(s)
	case *syntax.NumericFor:
		c.numericFor(s)
	case *syntax.GenericFor:
		c.genericFor(s)
	}
	c.land(c.loop.breaks...)
	c.forgetFrom(c.loop.locals)
	c.loop = c.loop.outer
}

func (c *compiler) while(s *syntax.While) {
	start := len(c.Code)
	done := c.jumpIf(s.Condition, false, nil)
	c.block(s.Body)
	c.jumpBack(s.Line, Instruction{Op: Loop}, start)
	c.land(done...)
}

// repeat closes the body's locals on both ways out of the condition, which may use them.
func (c *compiler) repeat(s *syntax.Repeat) {
	start := len(c.Code)
	c.statements(s.Body)
	done := c.jumpIf(s.Condition, true, nil)
	c.closeFrom(c.loop.locals)
	c.jumpBack(s.Line, Instruction{Op: Loop}, start)
	c.land(done...)
	c.closeFrom(c.loop.locals)
}

func (c *compiler) numericFor(s *syntax.NumericFor) {
	state := c.push(s.Start)
	c.push(s.Limit)
	c.push(s.Step)
	c.forBody(ForPrepare, Instruction{Op: ForStep, A: state}, s.Line, s.Body, s.Variable)
}

func (c *compiler) genericFor(s *syntax.GenericFor) {
	state := c.free
	c.pushExactly(s.Values, forState)
	c.forBody(Jump, Instruction{Op: ForIterate, A: state, B: uint8(len(s.Variables))}, s.Line, s.Body, s.Variables...)
}

// forBody compiles a loop that is entered at its last instruction, the step.
func (c *compiler) forBody(enter Op, step Instruction, line int, body []syntax.Stmt, variables ...*syntax.Variable) {
	c.locals = append(c.locals, make([]*syntax.Variable, forState)...)
	entry := c.emitAt(line, Instruction{Op: enter, A: step.A})
	c.block(body, variables...)
	c.land(entry)
	c.jumpBack(line, step, entry+1)
}
