package differential

import (
	"slices"
	"strings"
)

func init() {
	register(suite{
		name: "function",
		words: words{
			"library":  (*generator).library,
			"name":     oneOf("first", "second", "First"),
			"function": oneOf("f", "F", "g", "h", "missing"),
			"pattern":  oneOf("*", "f*", "FIRST", "?econd", "[a-f]*"),
		},
		rules: slices.Concat(
			intact(often,
				"FUNCTION LOAD [REPLACE|REPLACE|replace] <library>",
				"(FCALL|FCALL|FCALL_RO) <function> 1 <key> (GET <^key>|SET <^key> 1|INCR <^key>|HGETALL <^key>|PING|MULTI|NOTHING)",
			),
			rules(usual,
				"(FCALL|FCALL_RO) <function> (0|1|-1|x) [<key>]", "FUNCTION LIST [WITHCODE] [LIBRARYNAME <pattern>] [WITHCODE]", "FUNCTION STATS",
			),
			rules(seldom, "FUNCTION DELETE <name>", "FUNCTION FLUSH [SYNC|ASYNC|NOW]", "FUNCTION RESTORE junk [FLUSH|NOW]"),
			// With APPEND, which of several libraries the error names is each server's own affair.
			intact(seldom, "FUNCTION DUMP ; FUNCTION RESTORE (<reply>|<crossed>) (FLUSH|REPLACE|NOW)"),
		),
		compare: map[string]comparer{"function|dump": shape, "function|list": sameLibraries},
	})
}

// library has one function at most that another may have too, for the same reason.
func (g *generator) library() string {
	name := g.pick("first", "second", "First")
	header := "#!lua name=" + name
	if g.oneIn(12) {
		header = g.pick("", "#!lua", "#!LUA  NAME="+name+" \r", "#!js name=x", "#!lua name=a-b", "#!lua name=a name=b", "#!lua name=a flags=no-writes")
	}
	code := g.registration(g.pick("f", "g", "h", "G"))
	switch {
	case g.oneIn(8):
		code = g.pick("", "x=1", "return 1 +", "local x=cjson", "redis.call('ping')", code+" "+code, "redis.register_function()",
			"redis.register_function('f')", "redis.register_function('f',1)", "redis.register_function('-',function() end)",
			"redis.register_function{function_name='f'}", "redis.register_function{other=1}", "redis.register_function{flags={'other'}}")
	case g.oneIn(2) && name != "First":
		code += "\n" + g.registration(name)
	}
	return header + "\nlocal calls, early = 0, redis\n" + code
}

func (g *generator) registration(name string) string {
	callback := "function(keys, args) " + g.pick(
		"return redis.call(unpack(args))", "return redis.call(unpack(args))", "return redis.pcall(unpack(args))", "return {keys, args}",
		"calls = calls + 1 return calls", "calls = calls + 1 error(calls)", "return KEYS", "return early.register_function('late', type)",
		"redis.setresp(3) return "+g.luaValue(2),
	) + " end"
	if g.oneIn(2) {
		return "redis.register_function('" + name + "', " + callback + ")"
	}
	flags := g.pick("", "'no-writes'", "'no-writes'", "'allow-stale','NO-WRITES'", "'allow-oom','allow-cross-slot-keys'", "'no-cluster'")
	fields := []string{"function_name='" + name + "'", "callback=" + callback, "flags={" + flags + "}", g.pick("", "description='text'")}
	return "redis.register_function{" + strings.Join(fields, ",") + "}"
}

// sameLibraries is for FUNCTION LIST, whose libraries and functions come in any order.
func sameLibraries(x exchange) bool {
	const functionsAt = 5
	for _, library := range slices.Concat(x.redis.Elems, x.shoal.Elems) {
		if len(library.Elems) > functionsAt {
			slices.SortFunc(library.Elems[functionsAt].Elems, func(a, b reply) int { return strings.Compare(render(a), render(b)) })
		}
	}
	return unordered(1)(x)
}
