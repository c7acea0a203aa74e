package stdlib

import (
	"math"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

func stringLibrary(m *vm.VM) *vm.Table {
	library := m.Library(map[string]vm.Func{
		"byte": stringByte, "char": stringChar, "rep": stringRep, "sub": stringSub, "format": stringFormat,
		"find": stringFind, "match": stringMatch, "gmatch": stringGMatch, "gsub": stringGSub, "dump": stringDump,
		"len":     func(c vm.Call) int { return c.Return(vm.Number(len(c.StringArg(1)))) },
		"lower":   edit(func(b []byte) { flipCase(b, 'A', 'Z') }),
		"upper":   edit(func(b []byte) { flipCase(b, 'a', 'z') }),
		"reverse": edit(slices.Reverse[[]byte]),
	})
	m.Define(library, "gfind", library.Get(vm.Constant("gmatch")))
	m.SetStringMetatable(m.Pair(vm.Constant("__index"), library.Value()).Freeze())
	return library
}

func edit(change func([]byte)) vm.Func {
	return func(c vm.Call) int {
		s := c.StringArg(1)
		edited, contents := c.NewString(len(s))
		copy(contents, s)
		change(contents)
		return c.Return(edited)
	}
}

func flipCase(b []byte, first, last byte) {
	for i, c := range b {
		if first <= c && c <= last {
			b[i] = c ^ ' '
		}
	}
}

// place counts a negative index from the end of s.
func place(s string, i int) int {
	if i < 0 {
		return max(len(s)+i+1, 0)
	}
	return i
}

func span(s string, from, to int) string {
	from, to = max(place(s, from), 1), min(place(s, to), len(s))
	if from > to {
		return ""
	}
	return s[from-1 : to]
}

func stringSub(c vm.Call) int {
	return c.Return(c.Copy(span(c.StringArg(1), c.OffsetArg(2), c.OffsetArgOr(3, -1))))
}

func stringByte(c vm.Call) int {
	s := c.StringArg(1)
	from := place(s, c.OffsetArgOr(2, 1))
	s = span(s, from, c.OffsetArgOr(3, from))
	c.CheckResults(len(s), "stack overflow (string slice too long)")
	for i := range len(s) {
		c.Push(vm.Number(s[i]))
	}
	return len(s)
}

func stringChar(c vm.Call) int {
	b := make([]byte, c.Top())
	for i := range b {
		code := c.IntArg(i + 1)
		if code < 0 || code > math.MaxUint8 {
			return c.BadArgument(i+1, "invalid value")
		}
		b[i] = byte(code)
	}
	return c.Return(c.CopyBytes(b))
}

func stringRep(c vm.Call) int {
	s, count := c.StringArg(1), max(c.IntArg(2), 0)
	repeated, contents := c.NewString(len(s) * count)
	for filled := copy(contents, s); filled < len(contents); {
		filled += copy(contents[filled:], contents[:filled])
	}
	return c.Return(repeated)
}

// stringDump returns a chunk that, as in Redis, loadstring refuses.
func stringDump(c vm.Call) int {
	function, out := c.FunctionArg(1).AsFunction(), c.NewBuffer()
	defer out.Release()
	if !function.IsLua() {
		return c.Fail("unable to dump given function")
	}
	out.Add("\x1bLuaQ")
	function.Dump(&out)
	return c.Return(out.Value())
}
