package vm

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// The hooks are globals that no identifier can name.
const (
	hookGet    = "(get)"
	hookSet    = "(set)"
	hookLen    = "(len)"
	hookConcat = "(concat)"
	hookTable  = "(table)"
	hookKey    = "(key)"
	hookNumber = "(number)"

	// maxChain bounds how many __index or __newindex tables one access goes through.
	maxChain = 100
)

func (vm *VM) openHooks() {
	for name, hook := range map[string]Func{
		hookGet: func(c Call) int { return c.Return(c.index(c.L.Get(1), c.L.Get(2))) },
		hookSet: assign, hookLen: length, hookConcat: concat, hookTable: constructed, hookKey: constructorKey, hookNumber: forBound,
	} {
		vm.main.Env.RawSetString(name, vm.Function(name, hook))
	}
}

func (c Call) metamethod(v Value, name string) Value { return c.L.GetMetaField(v, name) }

// index is object[key].
func (c Call) index(object, key Value) Value {
	for range maxChain {
		t, isTable := object.(*Table)
		if isTable {
			if value := Get(t, key); value != lua.LNil {
				return value
			}
		}
		switch next := c.fallback(object, "__index"); next.Type() {
		case lua.LTNil:
			return next
		case lua.LTFunction:
			return c.Apply(next, object, key)
		default:
			object = next
		}
	}
	c.Fail("loop in gettable")
	return nil
}

// fallback returns what takes an access that object cannot. Only a table may have nothing.
func (c Call) fallback(object Value, event string) Value {
	next := c.metamethod(object, event)
	if next == lua.LNil && object.Type() != lua.LTTable {
		c.Fail("attempt to index a %s value", object.Type())
	}
	return next
}

func assign(c Call) int {
	object, key, value := c.L.Get(1), c.L.Get(2), c.L.Get(3)
	for range maxChain {
		t, isTable := object.(*Table)
		next := lua.LNil
		switch {
		case isTable && t.Metatable == lua.LNil:
		case isTable && c.readOnly(t):
			return c.Fail(textReadOnly)
		case !isTable || Get(t, key) == lua.LNil:
			next = c.fallback(object, "__newindex")
		}
		switch next.Type() {
		case lua.LTNil:
			c.Set(t, key, value)
			return 0
		case lua.LTFunction:
			c.Apply(next, object, key, value)
			return 0
		}
		object = next
	}
	return c.Fail("loop in settable")
}

func length(c Call) int {
	switch v := c.L.Get(1).(type) {
	case lua.LString:
		return c.Return(Number(len(v)))
	case *Table:
		return c.Return(Number(Len(v)))
	default:
		return c.Fail("attempt to get length of a %s value", v.Type())
	}
}

// concat joins its arguments from the right, a run of strings and numbers at a time.
func concat(c Call) int {
	l := c.L
	for top := l.GetTop(); top > 1; top = l.GetTop() {
		from, size := top, 0
		for ; from > 0 && lua.LVCanConvToString(l.Get(from)); from-- {
			if _, isNumber := l.Get(from).(lua.LNumber); isNumber && (from < top || lua.LVCanConvToString(l.Get(from-1))) {
				l.Replace(from, lua.LString(ToString(l.Get(from))))
			}
			text, _ := l.Get(from).(lua.LString)
			size += len(text)
		}
		if top-from < 2 {
			joined := c.concatObjects(l.Get(top-1), l.Get(top))
			l.SetTop(top - 2)
			l.Push(joined)
			continue
		}
		c.Charge(stringSize + size)
		joined := make([]byte, 0, size)
		for i := from + 1; i <= top; i++ {
			joined = append(joined, l.Get(i).(lua.LString)...)
		}
		l.SetTop(from)
		l.Push(owning(joined))
	}
	return 1
}

func (c Call) concatObjects(lhs, rhs Value) Value {
	for _, operand := range []Value{lhs, rhs} {
		if method := c.metamethod(operand, "__concat"); method != lua.LNil {
			return c.Apply(method, lhs, rhs)
		}
	}
	if lua.LVCanConvToString(lhs) {
		lhs = rhs
	}
	c.Fail("attempt to concatenate a %s value", lhs.Type())
	return nil
}

// constructed charges for a table that a constructor has made, and brings the keys
// that constructorKey set aside into its array if they continue it.
func constructed(c Call) int {
	t := c.L.Get(1).(*Table)
	c.Charge(sizeOf(t))
	if next := len(*tableArray.of(t)) + 1; next > maxGap {
		c.setAt(t, next, unhash(t, next))
	}
	return 1
}

func constructorKey(c Call) int {
	if i := arrayIndex(c.L.Get(1)); i > maxGap {
		return c.Return(sparse(i))
	}
	return 1
}

func forBound(c Call) int {
	f, ok := c.ToNumber(c.L.Get(1))
	if !ok {
		return c.Fail("'for' initial value, limit and step must be numbers")
	}
	return c.Return(Number(f))
}

// coercions are the metamethods with which strings take part in arithmetic.
// gopher-lua's own conversion would take "010" for octal.
func coercions() map[string]Func {
	funcs := map[string]Func{}
	for event, op := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__mod": func(a, b float64) float64 { return a - math.Floor(a/b)*b },
		"__unm": func(a, _ float64) float64 { return -a },
		"__pow": math.Pow,
	} {
		funcs[event] = func(c Call) int {
			lhs, rhs := c.L.Get(1), c.L.Get(c.L.GetTop())
			a, leftOK := c.ToNumber(lhs)
			b, rightOK := c.ToNumber(rhs)
			if leftOK && rightOK {
				return c.Return(Number(op(a, b)))
			}
			if method := c.metamethod(rhs, event); rhs.Type() == lua.LTTable && method != lua.LNil {
				return c.Return(c.Apply(method, lhs, rhs))
			}
			if leftOK {
				lhs = rhs
			}
			return c.Fail("attempt to perform arithmetic on a %s value", lhs.Type())
		}
	}
	return funcs
}
