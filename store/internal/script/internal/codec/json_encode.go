package codec

import (
	"fmt"
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

type jsonEncoder struct {
	*JSONSettings
	vm.Buffer
	call vm.Call
}

func (s *JSONSettings) encode(c vm.Call) int {
	if c.Top() != 1 {
		return c.BadArgument(1, "expected 1 argument")
	}
	e := jsonEncoder{s, c.NewBuffer(), c}
	defer e.Release()
	e.value(c.Arg(1), 1)
	return c.Return(e.Value())
}

func (e *jsonEncoder) refuse(v vm.Value, why string) {
	e.call.Fail("Cannot serialise %s: %s", v.Type(), why)
}

func (e *jsonEncoder) value(v vm.Value, depth int) {
	e.call.Work(1)
	switch v.Type() {
	case vm.TypeNil, vm.TypeUserdata:
		e.Add("null")
	case vm.TypeBoolean:
		e.Add(strconv.FormatBool(v.IsTrue()))
	case vm.TypeNumber:
		f, _ := v.AsNumber()
		e.number(f)
	case vm.TypeString:
		text, _ := v.AsString()
		e.string(text)
	case vm.TypeTable:
		e.table(v.AsTable(), depth)
	default:
		e.refuse(v, "type not supported")
	}
}

func (e *jsonEncoder) table(t *vm.Table, depth int) {
	if depth > min(e.encodeDepth, maxDepth) {
		e.call.Fail("Cannot serialise, excessive nesting (%d)", depth)
	}
	if length, isArray := e.arrayLength(t); isArray {
		e.array(t, length, depth)
	} else {
		e.object(t, depth)
	}
}

func (e *jsonEncoder) number(f float64) {
	switch {
	case !math.IsNaN(f) && !math.IsInf(f, 0), e.encodeInvalid == on && !math.IsNaN(f):
		e.AddNumber(f, e.precision)
	case e.encodeInvalid == on:
		e.Add("nan")
	case e.encodeInvalid == asNull:
		e.Add("null")
	default:
		e.refuse(vm.Number(f), "must not be NaN or Inf")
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
	e.call.Scan(len(s))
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
	if e.call.Metamethod(t.Value(), arrayMark).IsTrue() {
		return e.call.Len(t), true
	}
	count, length, isList := listShape(e.call, t)
	if !isList || count == 0 {
		return 0, false
	}
	tooSparse := e.sparseRatio > 0 && length > count*e.sparseRatio && length > e.sparseSafe
	if tooSparse && e.sparseAsObject == off {
		e.refuse(t.Value(), "excessively sparse array")
	}
	return length, !tooSparse
}

func (e *jsonEncoder) array(t *vm.Table, length, depth int) {
	e.AddByte('[')
	for i := range length {
		if i > 0 {
			e.AddByte(',')
		}
		e.value(t.At(i+1), depth+1)
	}
	e.AddByte(']')
}

func (e *jsonEncoder) object(t *vm.Table, depth int) {
	e.AddByte('{')
	separator := ""
	for key, value := range t.All() {
		e.Add(separator)
		separator = ","
		if name, ok := key.AsString(); ok {
			e.string(name)
		} else if f, ok := key.AsNumber(); ok {
			e.AddByte('"')
			e.number(f)
			e.AddByte('"')
		} else {
			e.refuse(key, "table key must be a number or string")
		}
		e.AddByte(':')
		e.value(value, depth+1)
	}
	e.AddByte('}')
}
