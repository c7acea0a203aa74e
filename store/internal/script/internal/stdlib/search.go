package stdlib

import (
	"math"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/pattern"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// search is a pattern at work on a subject.
type search struct {
	pattern.Matcher
	c        vm.Call
	anchored bool
}

// upToZero cuts a string where C would. Lua 5.1 reads patterns so, and the %s of a format.
func upToZero(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}

func newSearch(c vm.Call, subject, text string, mayAnchor bool) search {
	c.Scan(len(text))
	text = upToZero(text)
	s := search{c: c, anchored: mayAnchor && strings.HasPrefix(text, "^")}
	if s.anchored {
		text = text[1:]
	}
	s.Matcher = pattern.Matcher{Subject: subject, Pattern: text, Meter: c.VM}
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
func (s *search) capture(i, start, end int) vm.Value {
	if i > 0 && i >= len(s.Captures) {
		s.c.Fail("%v", pattern.ErrIndex)
	}
	if len(s.Captures) > 0 {
		if start, end = s.Captures[i].Start, s.Captures[i].End; s.Captures[i].IsPosition() {
			return vm.Number(start + 1)
		}
	}
	return s.c.Copy(s.Subject[start:end])
}

func (s *search) pushCaptures(atLeast, start, end int) int {
	count := max(len(s.Captures), atLeast)
	for i := range count {
		s.c.Push(s.capture(i, start, end))
	}
	return count
}

func startArg(c vm.Call, subject string) int {
	return min(max(place(subject, c.OffsetArgOr(3, 1))-1, 0), len(subject))
}

func stringFind(c vm.Call) int {
	subject, text := c.StringArg(1), c.StringArg(2)
	from := startArg(c, subject)
	c.Scan(len(text))
	if c.Arg(4).IsTrue() || !strings.ContainsAny(upToZero(text), "^$*+?.([%-") {
		at := strings.Index(subject[from:], text)
		if at < 0 {
			c.Scan(len(subject) - from)
			return c.Return(vm.Nil)
		}
		c.Scan(at)
		return c.Return(vm.Number(from+at+1), vm.Number(from+at+len(text)))
	}
	s := newSearch(c, subject, text, true)
	start, end := s.from(from)
	if end < 0 {
		return c.Return(vm.Nil)
	}
	return c.Return(vm.Number(start+1), vm.Number(end)) + s.pushCaptures(0, start, end)
}

func stringMatch(c vm.Call) int {
	s := newSearch(c, c.StringArg(1), c.StringArg(2), true)
	start, end := s.from(startArg(c, s.Subject))
	if end < 0 {
		return c.Return(vm.Nil)
	}
	return s.pushCaptures(1, start, end)
}

func stringGMatch(c vm.Call) int {
	subject, text, from := c.StringArg(1), c.StringArg(2), 0
	next := func(c vm.Call) int {
		s := newSearch(c, subject, text, false)
		start, end := s.from(from)
		if end < 0 {
			return 0
		}
		from = max(end, start+1)
		return s.pushCaptures(1, start, end)
	}
	return c.Return(c.NewFunction(next, c.Arg(1), c.Arg(2)))
}

func stringGSub(c vm.Call) int {
	s := newSearch(c, c.StringArg(1), c.StringArg(2), true)
	with, limit := c.Arg(3), c.IntArgOr(4, math.MaxInt)
	if !with.IsText() && with.Type() != vm.TypeTable && with.Type() != vm.TypeFunction {
		return c.BadArgument(3, "string/function/table expected")
	}
	out := c.NewBuffer()
	defer out.Release()
	count, copied := 0, 0
	for from := 0; count < limit && (count == 0 || !s.anchored); count++ {
		start, end := s.from(from)
		if end < 0 {
			break
		}
		out.Add(s.Subject[copied:start])
		s.replace(&out, with, start, end)
		copied, from = end, max(end, start+1)
	}
	out.Add(s.Subject[copied:])
	return c.Return(out.Value(), vm.Number(count))
}

func (s *search) replace(out *vm.Buffer, with vm.Value, start, end int) {
	c := s.c
	switch with.Type() {
	case vm.TypeFunction:
		c.Push(with)
		c.Call(s.pushCaptures(1, start, end), 1)
		with = c.Pop()
	case vm.TypeTable:
		with = c.Index(with, s.capture(0, start, end))
	default:
		s.expand(out, with.String(), start, end)
		return
	}
	text, ok := with.Text()
	if !with.IsTrue() {
		text = s.Subject[start:end]
	} else if !ok {
		c.Fail("invalid replacement value (a %s)", with.Type())
	}
	out.Add(text)
}

func (s *search) expand(out *vm.Buffer, template string, start, end int) {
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
			out.AddText(s.capture(int(rest[0]-'1'), start, end))
		default:
			out.AddByte(rest[0])
		}
		template = rest[1:]
	}
}
