package codec

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/script/vm"
)

// arrayMark is the field of a metatable that makes an empty table an array.
const arrayMark = "__is_cjson_array"

// null stands for JSON's null. Lua can only compare it, so all VMs share it.
var null = &lua.LUserData{Metatable: lua.LNil}

// jsonSettings are what cjson's functions of the same names change.
type jsonSettings struct {
	encodeDepth, decodeDepth int
	precision                int
	// A list is too sparse if it is longer than sparseSafe, and than sparseRatio times its elements.
	sparseRatio, sparseSafe int

	sparseAsObject, keepBuffer, markArrays choice
	encodeInvalid, decodeInvalid           choice // numbers that are not JSON's
}

type choice string

const (
	off    choice = "off"
	on     choice = "on"
	asNull choice = "null"
)

var defaultJSON = jsonSettings{
	encodeDepth: 1000, decodeDepth: 1000, precision: 14, sparseRatio: 2, sparseSafe: 10,
	sparseAsObject: off, keepBuffer: on, markArrays: off, encodeInvalid: off, decodeInvalid: on,
}

func openJSON(m *vm.VM) *vm.Table {
	settings := defaultJSON
	m.OnReset(func() { settings = defaultJSON })
	return settings.library(m)
}

func (s *jsonSettings) library(m *vm.VM) *vm.Table {
	const librarySize = 8 << 10
	library := m.Library(map[string]vm.Func{
		"encode": s.encode, "decode": s.decode,
		"encode_max_depth":           setter(numeric(&s.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           setter(numeric(&s.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    setter(numeric(&s.precision, 1, defaultJSON.precision)),
		"encode_keep_buffer":         setter(chosen(&s.keepBuffer, on)),
		"encode_invalid_numbers":     setter(chosen(&s.encodeInvalid, asNull)),
		"decode_invalid_numbers":     setter(chosen(&s.decodeInvalid, on)),
		"decode_array_with_array_mt": setter(chosen(&s.markArrays, on)),
		"encode_sparse_array": setter(chosen(&s.sparseAsObject, on),
			numeric(&s.sparseRatio, 0, math.MaxInt32), numeric(&s.sparseSafe, 0, math.MaxInt32)),
		"new": func(c vm.Call) int {
			c.Charge(librarySize)
			own := defaultJSON
			return c.Return(own.library(m))
		},
	})
	library.RawSetString("null", null)
	library.RawSetString("_NAME", lua.LString("cjson"))
	library.RawSetString("_VERSION", lua.LString("2.1.0"))
	return library
}

// setting takes argument n, if it is given, and returns the setting's value.
type setting func(c vm.Call, n int) vm.Value

func setter(settings ...setting) vm.Func {
	return func(c vm.Call) int {
		if c.L.GetTop() > len(settings) {
			return c.BadArgument(len(settings)+1, "found too many arguments")
		}
		c.L.SetTop(len(settings))
		for i, set := range settings {
			c.L.Push(set(c, i+1))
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
		switch arg := c.L.Get(n); arg {
		case lua.LNil:
		case lua.LTrue, lua.LString(on):
			*field = on
		case lua.LFalse, lua.LString(off):
			*field = off
		case lua.LString(also):
			*field = also
		default:
			c.BadArgument(n, "invalid option '%.80s'", c.StringArg(n))
		}
		if *field == asNull {
			return lua.LString(asNull)
		}
		return lua.LBool(*field == on)
	}
}
