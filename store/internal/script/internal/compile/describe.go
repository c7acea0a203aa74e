package compile

import "github.com/shoal-cache/shoal/store/internal/script/internal/syntax"

// describe notes, for error messages, that the next instruction finds the value of e in r.
func (c *compiler) describe(r Register, e syntax.Expr) {
	switch e := syntax.Bare(e).(type) {
	case syntax.Local:
		c.name(r, KindLocal, e.Name)
	case syntax.Upvalue:
		c.name(r, KindUpvalue, e.Name)
	case *syntax.Global:
		c.name(r, KindGlobal, e.Name)
	case *syntax.Index:
		key, isName := syntax.Bare(e.Key).(syntax.String)
		if !isName {
			key = "?"
		}
		c.name(r, KindField, string(key))
	case *syntax.Binary:
		if decisive := e.Op == syntax.Or; isLogical(e) && guessTruth(e.Left, decisive) != decisive {
			c.describe(r, e.Right)
		}
	}
}

func (c *compiler) name(r Register, kind Kind, name string) {
	c.Operands = append(c.Operands, Operand{At: int32(len(c.Code)), Register: r, Kind: kind, Name: name})
}

// guessTruth returns the truth that Redis assumes for e, where a jump is taken if that is jumpsOn.
//
// Redis finds a name by reading the code as if every jump were taken. So it blames c for a nil
// from "a and b or c", whichever gave it, and no variable for one from "a or c".
func guessTruth(e syntax.Expr, jumpsOn bool) bool {
	if truth, constant := syntax.Truth(e); constant {
		return truth
	}
	switch e := syntax.Bare(e).(type) {
	case *syntax.Unary:
		if e.Op == syntax.Not {
			return !guessTruth(e.Operand, !jumpsOn)
		}
	case *syntax.Binary:
		if !isLogical(e) {
			break
		}
		if decisive := e.Op == syntax.Or; guessTruth(e.Left, decisive) == decisive {
			return decisive
		}
		return guessTruth(e.Right, jumpsOn)
	}
	return jumpsOn
}
