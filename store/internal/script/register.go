package script

import (
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// This file is what a library's code sees while it loads: redis.register_function, and little else.

const badName = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// loadingGlobals returns the globals of that time. Nothing in them reads a key, a clock or a random
// number, so a library registers the same functions on every node.
func (in *instance) loadingGlobals() *vm.Table {
	m := in.runner.vm
	redis := m.Library(map[string]vm.Func{"register_function": in.register, "log": in.runner.log})
	defineConstants(m, redis)
	globals := m.NewTable(0, 1)
	m.Define(globals, "redis", redis.Value())
	for _, t := range []*vm.Table{redis, globals} {
		t.SetMetatable(m.Metatable(m.Globals().Value())) // which makes a missing name an error
		t.Freeze()
	}
	return globals
}

// registration is the arguments of redis.register_function.
type registration struct {
	name, description string
	named, described  bool
	callback          vm.Value
	flags             flags
}

func (in *instance) register(c vm.Call) int {
	if in.loading == nil {
		return refuse(c, "redis.register_function can only be called on FUNCTION LOAD command")
	}
	var r registration
	if refusal := r.read(c); refusal != "" {
		return refuse(c, refusal)
	}
	c.Charge(2*len(r.name) + len(r.description))
	key := strings.ToLower(r.name)
	if !isName(r.name) {
		return refuse(c, badName)
	}
	if _, taken := in.callbacks[key]; taken {
		return refuse(c, "Function already exists in the library")
	}
	c.Pin(functionBytes + 2*len(r.name) + len(r.description))
	c.Keep(r.callback)
	in.callbacks[key] = r.callback
	f := newFunction(in.loading, r.name)
	f.flags, f.described, f.description = r.flags, r.described, r.description
	in.loading.functions = append(in.loading.functions, f)
	return 0
}

// read takes the arguments in either form, and returns what is wrong with them.
func (r *registration) read(c vm.Call) (refusal string) {
	switch c.Top() {
	case 1:
		return r.readNamed(c, c.Arg(1).AsTable())
	case 2:
		if r.name, r.named = c.Arg(1).Text(); !r.named {
			return "first argument to redis.register_function must be a string"
		}
		if r.callback = c.Arg(2); r.callback.AsFunction() == nil {
			return "second argument to redis.register_function must be a function"
		}
		return ""
	}
	return "wrong number of arguments to redis.register_function"
}

func (r *registration) readNamed(c vm.Call, fields *vm.Table) (refusal string) {
	if fields == nil {
		return "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments)."
	}
	c.Work(fields.Extent())
	for key, value := range fields.All() {
		name, ok := key.Text()
		if !ok {
			return "named argument key given to redis.register_function is not a string"
		}
		if refusal := r.set(c, strings.ToLower(name), value); refusal != "" {
			return refusal
		}
	}
	switch {
	case !r.named:
		return "redis.register_function must get a function name argument"
	case r.callback.IsNil():
		return "redis.register_function must get a callback argument"
	}
	return ""
}

func (r *registration) set(c vm.Call, field string, value vm.Value) (refusal string) {
	switch field {
	case "function_name":
		if r.name, r.named = value.Text(); !r.named {
			return "function_name argument given to redis.register_function must be a string"
		}
	case "description":
		if r.description, r.described = value.Text(); !r.described {
			return "description argument given to redis.register_function must be a string"
		}
	case "callback":
		if r.callback = value; value.AsFunction() == nil {
			return "callback argument given to redis.register_function must be a function"
		}
	case "flags":
		return r.setFlags(c, value.AsTable())
	default:
		return "unknown argument given to redis.register_function"
	}
	return ""
}

func (r *registration) setFlags(c vm.Call, list *vm.Table) (refusal string) {
	if list == nil {
		return "flags argument to redis.register_function must be a table representing function flags"
	}
	for i := range c.Prefix(list) {
		name, _ := list.At(i + 1).Text()
		flag := flagNamed(strings.ToLower(name))
		if flag == 0 {
			return "unknown flag given"
		}
		r.flags |= flag
	}
	return ""
}
