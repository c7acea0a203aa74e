package codec

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/script/vm"
)

type jsonEncoder struct {
	*jsonSettings
	vm.Buffer
}

func (s *jsonSettings) encode(c vm.Call) int {
	if c.L.GetTop() != 1 {
		return c.BadArgument(1, "expected 1 argument")
	}
	e := jsonEncoder{s, vm.Buffer{Call: c}}
	defer e.Release()
	e.value(c.L.Get(1), 1)
	return c.Return(e.Value())
}

func (e *jsonEncoder) refuse(v vm.Value, why string) {
	e.Call.Fail("Cannot serialise %s: %s", v.Type(), why)
}

func (e *jsonEncoder) value(v vm.Value, depth int) {
	e.Call.Work(1)
	switch v := v.(type) {
	case *lua.LNilType, *lua.LUserData:
		e.Add("null")
	case lua.LBool:
		e.Add(v.String())
	case lua.LNumber:
		e.number(v)
	case lua.LString:
		e.string(string(v))
	case *vm.Table:
		if depth > min(e.encodeDepth, maxDepth) {
			e.Call.Fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		if length, isArray := e.arrayLength(v); isArray {
			e.array(v, length, depth)
		} else {
			e.object(v, depth)
		}
	default:
		e.refuse(v, "type not supported")
	}
}

func (e *jsonEncoder) number(n lua.LNumber) {
	const longest = 32
	switch f := float64(n); {
	case !math.IsNaN(f) && !math.IsInf(f, 0), e.encodeInvalid == on && !math.IsNaN(f):
		e.Grow(longest)
		e.Bytes = vm.AppendNumber(e.Bytes, f, e.precision)
	case e.encodeInvalid == on:
		e.Add("nan")
	case e.encodeInvalid == asNull:
		e.Add("null")
	default:
		e.refuse(n, "must not be NaN or Inf")
	}
}

// escapes holds what stands for each byte in a string, or "" for the byte itself.
var escapes = func() (table [256]string) {
	for c := range byte(' ') {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table[0x7f] = `\u007f`
	for i := range len(escaped) {
		table[escaped[i]] = `\` + escapeLetters[i:i+1]
	}
	return table
}()

const escaped, escapeLetters = "\"\\/\b\f\n\r\t", `"\/bfnrt`

func (e *jsonEncoder) string(s string) {
	e.Call.Scan(len(s))
	e.AddByte('"')
	copied := 0
	for i := range len(s) {
		if escape := escapes[s[i]]; escape != "" {
			e.Add(s[copied:i])
			e.Add(escape)
			copied = i + 1
		}
	}
	e.Add(s[copied:])
	e.AddByte('"')
}

func (e *jsonEncoder) arrayLength(t *vm.Table) (length int, isArray bool) {
	if lua.LVAsBool(e.Call.L.GetMetaField(t, arrayMark)) {
		return vm.Len(t), true
	}
	count, length, isList := listShape(e.Call, t)
	if !isList || count == 0 {
		return 0, false
	}
	tooSparse := e.sparseRatio > 0 && length > count*e.sparseRatio && length > e.sparseSafe
	if tooSparse && e.sparseAsObject == off {
		e.refuse(t, "excessively sparse array")
	}
	return length, !tooSparse
}

func (e *jsonEncoder) array(t *vm.Table, length, depth int) {
	e.AddByte('[')
	for i := range length {
		if i > 0 {
			e.AddByte(',')
		}
		e.value(vm.At(t, i+1), depth+1)
	}
	e.AddByte(']')
}

func (e *jsonEncoder) object(t *vm.Table, depth int) {
	e.AddByte('{')
	separator := ""
	for key, value := range vm.All(t) {
		e.Add(separator)
		separator = ","
		switch key := key.(type) {
		case lua.LString:
			e.string(string(key))
		case lua.LNumber:
			e.AddByte('"')
			e.number(key)
			e.AddByte('"')
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.AddByte(':')
		e.value(value, depth+1)
	}
	e.AddByte('}')
}
