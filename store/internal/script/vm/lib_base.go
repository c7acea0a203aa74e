package vm

import (
	"errors"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// compileCost is about how much memory compiling takes for each byte of source.
const compileCost = 128

func (vm *VM) openBase() {
	next, step := vm.Function("next", baseNext), vm.Function("ipairs", ipairsStep)
	for name, fn := range map[string]Func{
		"assert": baseAssert, "error": baseError, "pcall": basePCall, "xpcall": baseXPCall,
		"getmetatable": baseGetMetatable, "setmetatable": baseSetMetatable, "rawset": baseRawSet,
		"select": baseSelect, "unpack": baseUnpack, "tonumber": baseToNumber, "tostring": baseToString,
		"load": baseLoad, "loadstring": baseLoadString, "collectgarbage": baseCollectGarbage,
		"gcinfo":   func(c Call) int { return c.Return(Number(c.charged >> 10)) },
		"type":     func(c Call) int { return c.Return(typeNames[c.AnyArg(1).Type()]) },
		"rawequal": func(c Call) int { return c.Return(lua.LBool(c.AnyArg(1) == c.AnyArg(2))) },
		"rawget":   func(c Call) int { return c.Return(Get(c.tableArg(1), c.AnyArg(2))) },
		"pairs":    func(c Call) int { return c.Return(next, c.tableArg(1), lua.LNil) },
		"ipairs":   func(c Call) int { return c.Return(step, c.tableArg(1), Number(0)) },
	} {
		vm.SetGlobal(name, vm.Function(name, fn))
	}
	vm.SetGlobal("next", next)
	vm.SetGlobal("_VERSION", lua.LString("Lua 5.1"))
}

var typeNames = func() (names [lua.LTChannel]Value) {
	for t := range names {
		names[t] = lua.LString(lua.LValueType(t).String())
	}
	return names
}()

func baseNext(c Call) int {
	key, value := Next(c.tableArg(1), c.L.Get(2))
	if key == lua.LNil {
		return c.Return(key)
	}
	return c.Return(key, value)
}

func ipairsStep(c Call) int {
	i := c.IntArg(2) + 1
	if value := At(c.tableArg(1), i); value != lua.LNil {
		return c.Return(Number(i), value)
	}
	return 0
}

func baseAssert(c Call) int {
	switch {
	case lua.LVAsBool(c.AnyArg(1)):
		return c.L.GetTop()
	case c.Given(2):
		return c.Fail("%s", c.StringArg(2))
	}
	return c.Fail("assertion failed!")
}

func baseError(c Call) int {
	level := c.IntArgOr(2, 1)
	if text, ok := Text(c.L.Get(1)); ok && level > 0 {
		at, _ := position(c.L, level)
		return c.Raise(c.String(at.prefix() + text))
	}
	return c.Raise(c.L.Get(1))
}

func basePCall(c Call) int {
	c.AnyArg(1)
	raised, failed := c.protect(c.L, c.L.GetTop()-1)
	if !failed {
		c.L.Insert(lua.LTrue, 1)
		return c.L.GetTop()
	}
	// Redis's pcall gives the text of an error reply, as it did before those were tables.
	if t, ok := raised.(*Table); ok && lua.LVCanConvToString(t.RawGetString("err")) {
		raised = t.RawGetString("err")
	}
	return c.Return(lua.LFalse, raised)
}

func baseXPCall(c Call) int {
	handler := c.AnyArg(2)
	c.L.SetTop(2)
	c.L.Push(c.L.Get(1))
	raised, failed := c.protect(c.L, 0)
	if !failed {
		c.L.Replace(2, lua.LTrue)
		return c.L.GetTop() - 1
	}
	c.L.Replace(2, lua.LFalse)
	c.Return(handler, raised)
	if _, failed = c.protect(c.L, 1); failed {
		c.L.Push(lua.LString("error in error handling"))
	}
	c.L.SetTop(3)
	return 2
}

func baseGetMetatable(c Call) int {
	if meta := c.L.GetMetatable(c.AnyArg(1)); meta != c.frozen {
		return c.Return(meta)
	}
	return c.Return(lua.LNil)
}

func baseSetMetatable(c Call) int {
	t, meta := c.tableArg(1), c.L.Get(2)
	switch {
	case c.L.GetTop() < 2 || meta != lua.LNil && meta.Type() != lua.LTTable:
		return c.BadArgument(2, "nil or table expected")
	case c.metamethod(t, "__metatable") != lua.LNil:
		return c.Fail("cannot change a protected metatable")
	}
	c.checkWritable(t)
	t.Metatable = meta
	return c.Return(t)
}

func baseRawSet(c Call) int {
	t := c.writableArg(1)
	c.Set(t, c.AnyArg(2), c.AnyArg(3))
	return c.Return(t)
}

func (c Call) writableArg(n int) *Table {
	t := c.tableArg(n)
	c.checkWritable(t)
	return t
}

func baseSelect(c Call) int {
	count := c.L.GetTop() - 1
	c.Work(count)
	if text, ok := c.L.Get(1).(lua.LString); ok && strings.HasPrefix(string(text), "#") {
		return c.Return(Number(count))
	}
	from := c.IntArg(1)
	if from < 0 {
		from += count + 1
	}
	if from < 1 {
		return c.BadArgument(1, "index out of range")
	}
	return max(count-from+1, 0)
}

func baseUnpack(c Call) int {
	t := c.tableArg(1)
	from, to := c.IntArgOr(2, 1), c.IntArgOr(3, Len(t))
	c.CheckResults(to-from+1, "too many results to unpack")
	for i := from; i <= to; i++ {
		c.L.Push(At(t, i))
	}
	return max(to-from+1, 0)
}

func baseToNumber(c Call) int {
	base := c.IntArgOr(2, 10)
	if base == 10 {
		if f, ok := c.ToNumber(c.AnyArg(1)); ok {
			return c.Return(Number(f))
		}
		return c.Return(lua.LNil)
	}
	digits := strings.Trim(c.StringArg(1), spaces)
	if base < 2 || base > 36 {
		return c.BadArgument(2, "base out of range")
	}
	c.Scan(len(digits))
	digits, negative := strings.CutPrefix(digits, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	if base == 16 && len(digits) > 2 && strings.EqualFold(digits[:2], "0x") {
		digits = digits[2:]
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return c.Return(lua.LNil)
	}
	if negative && err == nil {
		n = -n // as C's strtoul does
	}
	return c.Return(Number(n))
}

func baseToString(c Call) int {
	v := c.AnyArg(1)
	if method := c.metamethod(v, "__tostring"); method != lua.LNil {
		return c.Return(c.Apply(method, v))
	}
	if v.Type() == lua.LTString {
		return c.Return(v)
	}
	return c.Return(c.String(ToString(v)))
}

func baseLoadString(c Call) int { return c.loadChunk(c.StringArg(1)) }

func baseLoad(c Call) int {
	reader, source := c.functionArg(1), Buffer{Call: c}
	defer source.Release()
	for {
		piece := c.Apply(reader)
		text, ok := Text(piece)
		if !ok && piece != lua.LNil {
			return c.Return(lua.LNil, lua.LString("reader function must return a string"))
		}
		if text == "" {
			return c.loadChunk(string(source.Bytes))
		}
		source.Add(text)
	}
}

func (c Call) loadChunk(source string) int {
	c.Charge(compileCost * min(len(source), MaxSource))
	p, err := Compile(source, "loaded chunk")
	c.Work(checkEvery)
	if err != nil {
		return c.Return(lua.LNil, c.String(err.Error()))
	}
	c.Pin(p.size)
	return c.Return(c.Load(p))
}

// baseCollectGarbage only counts: the collector is the whole process's.
func baseCollectGarbage(c Call) int {
	if c.Given(1) && c.StringArg(1) == "count" {
		return c.Return(Number(float64(c.charged) / 1024))
	}
	return c.Return(Number(0))
}
