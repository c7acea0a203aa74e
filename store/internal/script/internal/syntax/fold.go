package syntax

import (
	"math"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// Truth reports whether e is a constant, and if so whether it counts as true.
func Truth(e Expr) (truth, constant bool) {
	switch e := Bare(e).(type) {
	case Nil:
		return false, true
	case Bool:
		return bool(e), true
	case Number, String:
		return true, true
	}
	return false, false
}

// foldUnary returns the operation's value if its operand is a constant, and else the operation.
func foldUnary(e *Unary) Expr {
	if truth, constant := Truth(e.Operand); constant && e.Op == Not {
		return Bool(!truth)
	}
	if n, ok := Bare(e.Operand).(Number); ok && e.Op == Minus {
		return -n
	}
	return e
}

// foldBinary is foldUnary for two operands.
func foldBinary(e *Binary) Expr {
	if e.Op == And || e.Op == Or {
		if truth, constant := Truth(e.Left); constant && truth == (e.Op == And) {
			return &Paren{e.Right}
		}
		return e
	}
	a, leftIsNumber := Bare(e.Left).(Number)
	b, rightIsNumber := Bare(e.Right).(Number)
	if !leftIsNumber || !rightIsNumber {
		return e
	}
	result := math.NaN()
	switch x, y := float64(a), float64(b); {
	case e.Op == Plus:
		result = x + y
	case e.Op == Minus:
		result = x - y
	case e.Op == Star:
		result = x * y
	case e.Op == Slash && y != 0:
		result = x / y
	case e.Op == Percent:
		result = number.Mod(x, y)
	case e.Op == Caret:
		result = number.Pow(x, y)
	}
	if math.IsNaN(result) { // constants are found by equality, so none may be NaN
		return e
	}
	return Number(result)
}
