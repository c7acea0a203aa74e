package vm

import (
	"bytes"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/script/pattern"
)

func (vm *VM) openStrings() {
	library := vm.Freeze(vm.Library(map[string]Func{
		"byte": stringByte, "char": stringChar, "rep": stringRep, "sub": stringSub, "format": stringFormat,
		"find": stringFind, "match": stringMatch, "gmatch": stringGMatch, "gfind": stringGMatch, "gsub": stringGSub,
		"len":     func(c Call) int { return c.Return(Number(len(c.StringArg(1)))) },
		"lower":   edit(func(b []byte) { flipCase(b, 'A', 'Z') }),
		"upper":   edit(func(b []byte) { flipCase(b, 'a', 'z') }),
		"reverse": edit(slices.Reverse[[]byte]),
	}))
	vm.SetGlobal("string", library)
	meta := vm.Library(coercions())
	meta.RawSetString("__index", library)
	vm.main.SetMetatable(lua.LString(""), vm.Freeze(meta))
}

func edit(change func([]byte)) Func {
	return func(c Call) int {
		s := c.StringArg(1)
		c.Charge(stringSize + len(s))
		b := []byte(s)
		change(b)
		return c.Return(owning(b))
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

func stringSub(c Call) int {
	return c.Return(Copy(c, span(c.StringArg(1), c.IntArg(2), c.IntArgOr(3, -1))))
}

func stringByte(c Call) int {
	s := c.StringArg(1)
	from := place(s, c.IntArgOr(2, 1))
	s = span(s, from, c.IntArgOr(3, from))
	c.CheckResults(len(s), "stack overflow (string slice too long)")
	for i := range len(s) {
		c.L.Push(Number(s[i]))
	}
	return len(s)
}

func stringChar(c Call) int {
	b := make([]byte, c.L.GetTop())
	for i := range b {
		code := c.IntArg(i + 1)
		if code < 0 || code > math.MaxUint8 {
			return c.BadArgument(i+1, "invalid value")
		}
		b[i] = byte(code)
	}
	return c.Return(Copy(c, b))
}

func stringRep(c Call) int {
	const beyondAnyLimit = 1 << 50
	s, count := c.StringArg(1), max(c.IntArg(2), 0)
	c.Charge(stringSize + int(min(float64(len(s))*float64(count), beyondAnyLimit)))
	return c.Return(owning(bytes.Repeat([]byte(s), count)))
}

// search is a pattern at work on a subject.
type search struct {
	pattern.Matcher
	c        Call
	anchored bool
}

func newSearch(c Call, subject, text string, mayAnchor bool) *search {
	text, _, _ = strings.Cut(text, "\x00") // Lua 5.1 reads a pattern as a C string
	s := &search{c: c, anchored: mayAnchor && strings.HasPrefix(text, "^")}
	if s.anchored {
		text = text[1:]
	}
	s.Matcher = pattern.Matcher{Subject: subject, Pattern: text, Work: c.Scan}
	return s
}

// from returns the first match at or after start, or an end of -1.
func (s *search) from(start int) (at, end int) {
	for at = start; at <= len(s.Subject); at++ {
		end, err := s.At(at)
		if err != nil {
			s.c.Fail("%v", err)
		}
		if end >= 0 || s.anchored {
			return at, end
		}
	}
	return 0, -1
}

// capture returns capture i of a match. Without any, the first is the whole match.
func (s *search) capture(i, start, end int) Value {
	if i > 0 && i >= len(s.Captures) {
		s.c.Fail("%v", pattern.ErrIndex)
	}
	if len(s.Captures) > 0 {
		if start, end = s.Captures[i].Start, s.Captures[i].End; s.Captures[i].IsPosition() {
			return Number(start + 1)
		}
	}
	return Copy(s.c, s.Subject[start:end])
}

func (s *search) pushCaptures(atLeast, start, end int) int {
	count := max(len(s.Captures), atLeast)
	for i := range count {
		s.c.L.Push(s.capture(i, start, end))
	}
	return count
}

func startArg(c Call, subject string) int {
	return min(max(place(subject, c.IntArgOr(3, 1))-1, 0), len(subject))
}

func stringFind(c Call) int {
	subject, text := c.StringArg(1), c.StringArg(2)
	from := startArg(c, subject)
	if lua.LVAsBool(c.L.Get(4)) || !strings.ContainsAny(text, "^$*+?.([%-") {
		at := strings.Index(subject[from:], text)
		if at < 0 {
			c.Scan(len(subject) - from)
			return c.Return(lua.LNil)
		}
		c.Scan(at + len(text))
		return c.Return(Number(from+at+1), Number(from+at+len(text)))
	}
	s := newSearch(c, subject, text, true)
	start, end := s.from(from)
	if end < 0 {
		return c.Return(lua.LNil)
	}
	return c.Return(Number(start+1), Number(end)) + s.pushCaptures(0, start, end)
}

func stringMatch(c Call) int {
	s := newSearch(c, c.StringArg(1), c.StringArg(2), true)
	start, end := s.from(startArg(c, s.Subject))
	if end < 0 {
		return c.Return(lua.LNil)
	}
	return s.pushCaptures(1, start, end)
}

func stringGMatch(c Call) int {
	subject, text := lua.LString(c.StringArg(1)), lua.LString(c.StringArg(2))
	vm, from := c.VM, 0
	c.Charge(2*functionSize + 2*upvalueSize)
	// The strings are upvalues too, so that a census finds them.
	return c.Return(c.L.NewClosure(func(l *State) int {
		s := newSearch(Call{vm, l, "gmatch"}, string(subject), string(text), false)
		start, end := s.from(from)
		if end < 0 {
			return 0
		}
		from = max(end, start+1)
		return s.pushCaptures(1, start, end)
	}, subject, text))
}

func stringGSub(c Call) int {
	s := newSearch(c, c.StringArg(1), c.StringArg(2), true)
	with := c.L.Get(3)
	if !lua.LVCanConvToString(with) && with.Type() != lua.LTTable && with.Type() != lua.LTFunction {
		return c.BadArgument(3, "string/function/table expected")
	}
	out := Buffer{Call: c}
	defer out.Release()
	count, copied := 0, 0
	for from, limit := 0, c.IntArgOr(4, math.MaxInt); count < limit && (count == 0 || !s.anchored); count++ {
		start, end := s.from(from)
		if end < 0 {
			break
		}
		out.Add(s.Subject[copied:start])
		s.replace(&out, with, start, end)
		copied, from = end, max(end, start+1)
	}
	out.Add(s.Subject[copied:])
	return c.Return(out.Value(), Number(count))
}

func (s *search) replace(out *Buffer, with Value, start, end int) {
	c := s.c
	switch with.Type() {
	case lua.LTFunction:
		c.L.Push(with)
		c.L.Call(s.pushCaptures(1, start, end), 1)
		with = c.L.Get(-1)
		c.L.Pop(1)
	case lua.LTTable:
		with = c.index(with, s.capture(0, start, end))
	default:
		s.expand(out, ToString(with), start, end)
		return
	}
	text, ok := Text(with)
	if !lua.LVAsBool(with) {
		text = s.Subject[start:end]
	} else if !ok {
		c.Fail("invalid replacement value (a %s)", with.Type())
	}
	out.Add(text)
}

func (s *search) expand(out *Buffer, template string, start, end int) {
	s.c.Scan(len(template))
	for {
		literal, rest, found := strings.Cut(template, "%")
		switch out.Add(literal); {
		case !found:
			return
		case rest == "":
			out.AddByte(0) // Lua reads the end of its C string
			return
		case rest[0] == '0':
			out.Add(s.Subject[start:end])
		case '1' <= rest[0] && rest[0] <= '9':
			out.Add(ToString(s.capture(int(rest[0]-'1'), start, end)))
		default:
			out.AddByte(rest[0])
		}
		template = rest[1:]
	}
}
