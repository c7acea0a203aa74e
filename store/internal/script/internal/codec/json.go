package codec

import (
	"math"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// arrayMark is the field of a metatable that makes an empty table an array.
var arrayMark = vm.Constant("__is_cjson_array")

// JSONSettings are what cjson's functions of the same names change.
type JSONSettings struct {
	encodeDepth, decodeDepth int
	precision                int
	// A list is too sparse if it is longer than sparseSafe, and than sparseRatio times its elements.
	sparseRatio, sparseSafe int

	sparseAsObject, keepBuffer, markArrays choice
	encodeInvalid, decodeInvalid           choice // numbers that are not JSON's
}

type choice uint8

const (
	off choice = iota
	on
	asNull
)

var choiceNames = [...]string{off: "off", on: "on", asNull: "null"}

// DefaultJSON is how cjson begins.
var DefaultJSON = JSONSettings{
	encodeDepth: 1000, decodeDepth: 1000, precision: 14, sparseRatio: 2, sparseSafe: 10,
	sparseAsObject: off, keepBuffer: on, markArrays: off, encodeInvalid: off, decodeInvalid: on,
}

func (s *JSONSettings) library(m *vm.VM) *vm.Table {
	library := m.Library(map[string]vm.Func{
		"encode": s.encode, "decode": s.decode,
		"encode_max_depth":           setter(numeric(&s.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           setter(numeric(&s.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    setter(numeric(&s.precision, 1, DefaultJSON.precision)),
		"encode_keep_buffer":         setter(chosen(&s.keepBuffer, on)),
		"encode_invalid_numbers":     setter(chosen(&s.encodeInvalid, asNull)),
		"decode_invalid_numbers":     setter(chosen(&s.decodeInvalid, on)),
		"decode_array_with_array_mt": setter(chosen(&s.markArrays, on)),
		"encode_sparse_array": setter(chosen(&s.sparseAsObject, on),
			numeric(&s.sparseRatio, 0, math.MaxInt32), numeric(&s.sparseSafe, 0, math.MaxInt32)),
		"new": func(c vm.Call) int {
			own := DefaultJSON
			return c.Return(own.library(m).Value())
		},
	})
	m.Define(library, "null", vm.Null)
	m.Define(library, "_NAME", vm.Constant("cjson"))
	m.Define(library, "_VERSION", vm.Constant("2.1.0"))
	return library
}

// setting takes argument n, if it is given, and returns the setting's value.
type setting func(c vm.Call, n int) vm.Value

func setter(settings ...setting) vm.Func {
	return func(c vm.Call) int {
		if c.Top() > len(settings) {
			return c.BadArgument(len(settings)+1, "found too many arguments")
		}
		c.SetTop(len(settings))
		for i, set := range settings {
			c.Push(set(c, i+1))
		}
		return len(settings)
	}
}

func numeric(field *int, least, most int) setting {
	return func(c vm.Call, n int) vm.Value {
		value := c.IntArgOr(n, *field)
		if value < least || value > most {
			c.BadArgument(1, "expected integer between %d and %d", least, most)
		}
		*field = value
		return vm.Number(value)
	}
}

// chosen is a setting that is on, off or also.
func chosen(field *choice, also choice) setting {
	return func(c vm.Call, n int) vm.Value {
		switch arg := c.Arg(n); {
		case arg.IsNil():
		case arg.Type() == vm.TypeBoolean && arg.IsTrue():
			*field = on
		case arg.Type() == vm.TypeBoolean:
			*field = off
		default:
			*field = namedChoice(c, n, also)
		}
		if *field == asNull {
			return c.String(choiceNames[asNull])
		}
		return vm.Bool(*field == on)
	}
}

func namedChoice(c vm.Call, n int, also choice) choice {
	name := c.StringArg(n)
	for _, option := range []choice{off, on, also} {
		if name == choiceNames[option] {
			return option
		}
	}
	return choice(c.BadArgument(n, "invalid option '%.80s'", name))
}
