package vm

import (
	"fmt"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

// maxResults bounds the arguments and results of a Func together.
const maxResults = 8000

// Call is a running Func's view of the stack. Its arguments are numbered from 1, and what it
// pushes comes after them.
type Call struct {
	*VM
	base int
}

// Top returns the number of the last value.
func (c Call) Top() int { return c.thread.top - c.base }

// SetTop drops values, or adds nils, until there are n.
func (c Call) SetTop(n int) {
	for c.Top() < n {
		c.Push(Nil)
	}
	c.thread.top = c.base + n
}

// Arg returns value n, or nil if there is none.
func (c Call) Arg(n int) Value {
	if t, slot := c.thread, c.base+n-1; slot < t.top {
		return t.stack[slot]
	}
	return Nil
}

// Replace changes value n.
func (c Call) Replace(n int, v Value) { c.thread.stack[c.base+n-1] = v }

// Insert makes v value n, and moves up those from there on.
func (c Call) Insert(n int, v Value) {
	c.Push(Nil)
	values := c.thread.stack[c.base+n-1 : c.thread.top]
	copy(values[1:], values)
	values[0] = v
}

// Return pushes a Func's results, and returns their number.
func (c Call) Return(values ...Value) int {
	for _, v := range values {
		c.Push(v)
	}
	return len(values)
}

// CheckResults refuses to push n more values if Redis would.
func (c Call) CheckResults(n int, refusal string) {
	if c.Top()+n > maxResults {
		c.Fail("%s", refusal)
	}
	c.Work(max(n, 0))
}

// BadArgument refuses argument n.
func (c Call) BadArgument(n int, format string, args ...any) int {
	name, isMethod := c.calledAs()
	problem := fmt.Sprintf(format, args...)
	if isMethod {
		n--
	}
	if isMethod && n == 0 {
		return c.Fail("calling '%s' on bad self (%s)", name, problem)
	}
	return c.Fail("bad argument #%d to '%s' (%s)", n, name, problem)
}

// WrongType refuses argument n for not being of the wanted type.
func (c Call) WrongType(n int, want Type) {
	got := "no value"
	if n <= c.Top() {
		got = c.Arg(n).Type().String()
	}
	c.BadArgument(n, "%s expected, got %s", want, got)
}

// Given reports whether argument n is there and not nil.
func (c Call) Given(n int) bool { return !c.Arg(n).IsNil() }

// AnyArg returns argument n, which must be there.
func (c Call) AnyArg(n int) Value {
	if n > c.Top() {
		c.BadArgument(n, "value expected")
	}
	return c.Arg(n)
}

// StringArg returns argument n as a string.
func (c Call) StringArg(n int) string {
	text, ok := c.Arg(n).Text()
	if !ok {
		c.WrongType(n, TypeString)
	}
	return text
}

// StringArgOr is StringArg for an argument that may be left out.
func (c Call) StringArgOr(n int, otherwise string) string {
	if c.Given(n) {
		return c.StringArg(n)
	}
	return otherwise
}

// NumberArg returns argument n as a number.
func (c Call) NumberArg(n int) float64 {
	arg := c.Arg(n)
	if arg.isNumber() {
		return arg.number
	}
	f, ok := c.ToNumber(arg)
	if !ok {
		c.WrongType(n, TypeNumber)
	}
	return f
}

// IntArg returns argument n as an int of C, which wraps around at 32 bits.
func (c Call) IntArg(n int) int { return int(int32(number.Truncate(c.NumberArg(n)))) }

// IntArgOr is IntArg for an argument that may be left out.
func (c Call) IntArgOr(n, otherwise int) int {
	if c.Given(n) {
		return c.IntArg(n)
	}
	return otherwise
}

// OffsetArg returns argument n as a place in a string, cut to a size that sums cannot overflow.
func (c Call) OffsetArg(n int) int {
	const most = 1 << 60
	return int(min(max(number.Truncate(c.NumberArg(n)), -most), most))
}

// OffsetArgOr is OffsetArg for an argument that may be left out.
func (c Call) OffsetArgOr(n, otherwise int) int {
	if c.Given(n) {
		return c.OffsetArg(n)
	}
	return otherwise
}

// TableArg returns argument n, which must be a table.
func (c Call) TableArg(n int) *Table {
	t := c.Arg(n).AsTable()
	if t == nil {
		c.WrongType(n, TypeTable)
	}
	return t
}

// FunctionArg returns argument n, which must be a function.
func (c Call) FunctionArg(n int) Value {
	if c.Arg(n).AsFunction() == nil {
		c.WrongType(n, TypeFunction)
	}
	return c.Arg(n)
}
