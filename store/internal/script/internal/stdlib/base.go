package stdlib

import (
	"errors"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

var (
	keyErr        = vm.Constant("err")
	metaToString  = vm.Constant("__tostring")
	metaMetatable = vm.Constant("__metatable")
)

func openBase(m *vm.VM) {
	next, step := m.NewIterator(baseNext, vm.EveryKey), m.NewIterator(ipairsStep, vm.EveryItem)
	for name, fn := range m.Library(map[string]vm.Func{
		"assert": baseAssert, "error": baseError, "pcall": basePCall, "xpcall": baseXPCall,
		"getmetatable": baseGetMetatable, "setmetatable": baseSetMetatable,
		"rawequal": baseRawEqual, "rawget": baseRawGet, "rawset": baseRawSet,
		"select": baseSelect, "unpack": baseUnpack, "tonumber": baseToNumber, "tostring": baseToString,
		"load": baseLoad, "loadstring": baseLoadString, "collectgarbage": baseCollectGarbage,
		"gcinfo": func(c vm.Call) int { return c.Return(vm.Number(c.Memory() >> 10)) },
		"type":   func(c vm.Call) int { return c.Return(c.AnyArg(1).Type().Name()) },
		"pairs":  func(c vm.Call) int { return c.Return(next, c.TableArg(1).Value(), vm.Nil) },
		"ipairs": func(c vm.Call) int { return c.Return(step, c.TableArg(1).Value(), vm.Number(0)) },
	}).All() {
		m.Set(m.Globals(), name, fn)
	}
	m.Define(m.Globals(), "next", m.NewIterator(baseNext, vm.EveryKey))
	m.Define(m.Globals(), "_G", m.Globals().Value())
	m.Define(m.Globals(), "_VERSION", vm.Constant("Lua 5.1"))
}

func baseNext(c vm.Call) int {
	key, value := c.Next(c.TableArg(1), c.Arg(2))
	if key.IsNil() {
		return c.Return(key)
	}
	return c.Return(key, value)
}

func ipairsStep(c vm.Call) int {
	i := c.IntArg(2) + 1
	if value := c.TableArg(1).At(i); !value.IsNil() {
		return c.Return(vm.Number(i), value)
	}
	return 0
}

func baseAssert(c vm.Call) int {
	if c.AnyArg(1).IsTrue() {
		return c.Top()
	}
	return c.Fail("%s", c.StringArgOr(2, "assertion failed!"))
}

func baseError(c vm.Call) int {
	level := c.IntArgOr(2, 1)
	if text, ok := c.Arg(1).Text(); ok && level > 0 {
		return c.Raise(c.String(c.Where(level) + text))
	}
	return c.Raise(c.Arg(1))
}

func basePCall(c vm.Call) int {
	if c.Top() == 0 {
		c.Push(vm.True) // what Redis then tries to call
	}
	raised, failed := c.Protect(c.Top() - 1)
	if !failed {
		c.Insert(1, vm.True)
		return c.Top()
	}
	if raised.AsTable() == nil {
		return c.Return(vm.False, raised)
	}
	// Redis's pcall gives the text of an error reply, as it did before those were tables. For
	// any other table it gives the field that it looked at, as a third result.
	text := c.Index(raised, keyErr)
	if text.IsText() {
		return c.Return(vm.False, text)
	}
	return c.Return(vm.False, raised, text)
}

func baseXPCall(c vm.Call) int {
	handler := c.AnyArg(2)
	c.SetTop(2)
	c.Push(c.Arg(1))
	if raised, failed := c.ProtectWith(handler, 0); failed {
		return c.Return(vm.False, raised)
	}
	c.Replace(2, vm.True)
	return c.Top() - 1
}

func baseGetMetatable(c vm.Call) int {
	meta := c.Metatable(c.AnyArg(1))
	if meta == nil {
		return c.Return(vm.Nil)
	}
	if mask := meta.Get(metaMetatable); !mask.IsNil() {
		return c.Return(mask)
	}
	return c.Return(meta.Value())
}

func baseSetMetatable(c vm.Call) int {
	t, meta := c.TableArg(1), c.Arg(2).AsTable()
	switch removes := c.Top() >= 2 && !c.Given(2); {
	case meta == nil && !removes:
		return c.BadArgument(2, "nil or table expected")
	case !c.Metamethod(t.Value(), metaMetatable).IsNil():
		return c.Fail("cannot change a protected metatable")
	}
	c.CheckWritable(t)
	t.SetMetatable(meta)
	return c.Return(t.Value())
}

func baseRawEqual(c vm.Call) int {
	a, b := c.AnyArg(1), c.AnyArg(2)
	c.Weigh(a)
	return c.Return(vm.Bool(vm.RawEqual(a, b)))
}

func baseRawGet(c vm.Call) int {
	t, key := c.TableArg(1), c.AnyArg(2)
	c.Weigh(key)
	return c.Return(t.Get(key))
}

func baseRawSet(c vm.Call) int {
	t, key, value := c.TableArg(1), c.AnyArg(2), c.AnyArg(3)
	c.CheckWritable(t)
	c.Weigh(key)
	c.Set(t, key, value)
	return c.Return(t.Value())
}

func baseSelect(c vm.Call) int {
	count := c.Top() - 1
	if text, ok := c.Arg(1).AsString(); ok && strings.HasPrefix(text, "#") {
		return c.Return(vm.Number(count))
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

func baseUnpack(c vm.Call) int {
	t := c.TableArg(1)
	from, to := c.IntArgOr(2, 1), c.IntArgOr(3, c.Len(t))
	c.CheckResults(to-from+1, "too many results to unpack")
	for i := from; i <= to; i++ {
		c.Push(t.At(i))
	}
	return max(to-from+1, 0)
}

func baseToNumber(c vm.Call) int {
	base := c.IntArgOr(2, 10)
	if base == 10 {
		if f, ok := c.ToNumber(c.AnyArg(1)); ok {
			return c.Return(vm.Number(f))
		}
		return c.Return(vm.Nil)
	}
	digits := c.StringArg(1)
	if base < 2 || base > 36 {
		return c.BadArgument(2, "base out of range")
	}
	c.Scan(len(digits))
	digits, negative := strings.CutPrefix(strings.Trim(upToZero(digits), number.Spaces), "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	if base == 16 && len(digits) > 2 && strings.EqualFold(digits[:2], "0x") {
		digits = digits[2:]
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return c.Return(vm.Nil)
	}
	if negative && err == nil {
		n = -n // as C's strtoul does
	}
	return c.Return(vm.Number(n))
}

func baseToString(c vm.Call) int {
	v := c.AnyArg(1)
	if method := c.Metamethod(v, metaToString); !method.IsNil() {
		return c.Return(c.Apply(method, v))
	}
	if f, ok := v.AsNumber(); ok {
		var scratch [number.MaxLength]byte
		return c.Return(c.CopyBytes(number.Append(scratch[:0], f, number.Digits)))
	}
	if v.Type() == vm.TypeString {
		return c.Return(v)
	}
	return c.Return(c.String(v.String()))
}

func baseLoadString(c vm.Call) int {
	source := c.StringArg(1)
	return loadChunk(c, source, c.StringArgOr(2, source))
}

func baseLoad(c vm.Call) int {
	name, reader, source := c.StringArgOr(2, "=(load)"), c.FunctionArg(1), c.NewBuffer()
	defer source.Release()
	for {
		c.SetTop(2)
		c.Push(reader)
		if raised, failed := c.Protect(0); failed {
			return c.Return(vm.Nil, raised)
		}
		text, ok := c.Arg(3).Text()
		if !ok && c.Given(3) {
			return c.Return(vm.Nil, c.String(c.Where(1)+"reader function must return a string"))
		}
		if text == "" {
			return loadChunk(c, string(source.Bytes), name)
		}
		source.Add(text)
	}
}

func loadChunk(c vm.Call, source, name string) int {
	c.Scan(len(name))
	function, err := c.LoadString(source, upToZero(name))
	if err != nil {
		return c.Return(vm.Nil, c.String(err.Error()))
	}
	return c.Return(function)
}

// baseCollectGarbage cannot tune or stop the collector, which is the whole process's.
func baseCollectGarbage(c vm.Call) int {
	const usualSetting = 200
	option := c.StringArgOr(1, "collect")
	switch option {
	case "count":
		return c.Return(vm.Number(float64(c.Memory()) / 1024))
	case "collect":
		c.Collect()
	case "step":
		c.Collect()
		return c.Return(vm.True) // a cycle has ended
	case "setpause", "setstepmul":
		return c.Return(vm.Number(usualSetting))
	case "stop", "restart":
	default:
		return c.BadArgument(1, "invalid option '%.80s'", option)
	}
	return c.Return(vm.Number(0))
}
