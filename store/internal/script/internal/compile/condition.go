package compile

import "github.com/shoal-cache/shoal/store/internal/script/internal/syntax"

// A condition compiles to jumps. The functions here append the positions of those jumps to a
// list, and their caller lands them once it has reached the code that they lead to.

// comparisons says how each operator is tested. The manual defines a > b as b < a.
var comparisons = map[syntax.Token]struct {
	op               Op
	negated, swapped bool
}{
	syntax.Equal:        {op: IfEqual},
	syntax.NotEqual:     {op: IfEqual, negated: true},
	syntax.Less:         {op: IfLess},
	syntax.LessEqual:    {op: IfLessEqual},
	syntax.Greater:      {op: IfLess, swapped: true},
	syntax.GreaterEqual: {op: IfLessEqual, swapped: true},
}

func isLogical(e *syntax.Binary) bool { return e.Op == syntax.And || e.Op == syntax.Or }

// test is jumpIf or keepIf.
type test func(e syntax.Expr, truth bool, jumps []int) []int

// jumpIf jumps if the truth of e is the given one, and else goes on.
func (c *compiler) jumpIf(e syntax.Expr, truth bool, jumps []int) []int {
	if known, constant := syntax.Truth(e); constant {
		if known == truth {
			jumps = append(jumps, c.emit(Instruction{Op: Jump}))
		}
		return jumps
	}
	switch e := syntax.Bare(e).(type) {
	case *syntax.Unary:
		if e.Op == syntax.Not {
			return c.jumpIf(e.Operand, !truth, jumps)
		}
	case *syntax.Binary:
		if isLogical(e) {
			return c.logical(e, truth, jumps, c.jumpIf)
		}
		if _, found := comparisons[e.Op]; found {
			return append(jumps, c.compare(e, truth))
		}
	}
	scratch := c.free
	r := c.operand(e)
	c.free = scratch
	return append(jumps, c.emit(Instruction{Op: IfTrue, A: r, Flag: truth}))
}

// keepIf is jumpIf that, when it jumps, has put the value of e in the first free register.
func (c *compiler) keepIf(e syntax.Expr, truth bool, jumps []int) []int {
	if e, ok := syntax.Bare(e).(*syntax.Binary); ok && isLogical(e) {
		return c.logical(e, truth, jumps, c.keepIf)
	}
	c.free = c.push(e)
	return append(jumps, c.emit(Instruction{Op: IfTrue, A: c.free, Flag: truth}))
}

// logical applies a test to "and" or "or".
//
// "a or b" is true as soon as either side is, so both take the caller's jump. It is false only
// if both are, so a true a skips b, and only b takes the jump. "and" is the mirror image.
func (c *compiler) logical(e *syntax.Binary, truth bool, jumps []int, apply test) []int {
	c.descend()
	if decisive := e.Op == syntax.Or; truth == decisive {
		jumps = apply(e.Left, truth, jumps)
		jumps = apply(e.Right, truth, jumps)
	} else {
		skip := c.jumpIf(e.Left, decisive, nil)
		jumps = apply(e.Right, truth, jumps)
		c.land(skip...)
	}
	c.ascend()
	return jumps
}

// compare adds a jump that is taken if the comparison's result is the given one.
func (c *compiler) compare(e *syntax.Binary, result bool) int {
	how, scratch := comparisons[e.Op], c.free
	left := c.operand(e.Left)
	right := c.operand(e.Right)
	if how.swapped {
		left, right = right, left
	}
	c.free = scratch
	return c.emitAt(e.Line, Instruction{Op: how.op, A: left, B: right, Flag: result != how.negated})
}
