package differential

import (
	"fmt"
	"strings"
)

func init() {
	register(suite{
		name: "script",
		words: words{
			"script":  func(g *generator) string { return "return " + g.luaCall() },
			"forward": oneOf("return redis.call(unpack(ARGV))", "return redis.pcall(unpack(ARGV))", "redis.setresp(3) return redis.call(unpack(ARGV))"),
			"value": func(g *generator) string {
				return g.pick("", "redis.setresp(3) ", "#!lua flags=no-writes\n") + "return " + g.luaValue(3)
			},
			"digest": oneOf("e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "E0E1F9FABFC9D4800C877A703B823AC0578FF8DB", "short"),
			"one":    oneOf("return 1"),
		},
		rules: append(
			intact(often,
				"EVAL <script> 0",
				"(EVAL|EVAL_RO) <forward> 1 <key> (GET <^key>|SET <^key> 1|INCR <^key>|HSET <^key> field 1|HGETALL <^key>|TYPE <^key>|"+
					"ZADD <^key> 1.5 m|ZSCORE <^key> m|SADD <^key> m|SMEMBERS <^key>|MGET <^key> <key>|BLPOP <^key> 0|DEL <^key>|GET|PING|MULTI|NOTHING)",
			),
			intact(usual,
				"EVAL <value> 0", "(EVAL|EVAL_RO) <one> (0|1|-1|x) [<key>]", "(EVALSHA|EVALSHA_RO) <digest> (0|1|x) [<key>]",
				"SCRIPT LOAD <one>", "SCRIPT EXISTS {<digest>}", "SCRIPT FLUSH [SYNC|ASYNC|NOW]",
			)...,
		),
	})
}

func (g *generator) luaNumber() string {
	return g.pick("0", "1", "2", "-1", "-3", "7", "255", "65536", "0.5", "-2.75", "1e15", "2^31", "2^53", "1/3", "1e-7", "'12'", "'0x1f'")
}

func (g *generator) luaIndex() string { return g.between(-8, 8) }

func (g *generator) luaString() string {
	var text strings.Builder
	for range g.IntN(7) {
		text.WriteString(g.pick("a", "b", "B", "1", "23", " ", ",", "(", ")", "%", "/", `\"`, `\n`, `\200`))
	}
	return `"` + text.String() + `"`
}

func (g *generator) luaPattern() string {
	var text strings.Builder
	for range 1 + g.IntN(3) {
		element := g.pick("a", ".", "%d", "%a", "%S", "%p", "[a-b1]", "[^%s,]", "%%", "%(") + g.pick("", "", "*", "+", "-", "?")
		text.WriteString(g.pick(element, element, element, "("+element+")", "()", "%b()", "%f[%w]", "%1"))
	}
	return `"` + g.pick("", "", "", "^") + text.String() + g.pick("", "", "", "$") + `"`
}

// luaValue has at most one name in each table, since the order of several is each server's own.
func (g *generator) luaValue(depth int) string {
	if depth == 0 || g.oneIn(2) {
		return g.pick(g.luaNumber(), g.luaString(), g.pick("true", "false", "{}"))
	}
	first, second := g.luaValue(depth-1), g.luaValue(depth-1)
	return g.pick("{"+first+","+second+"}", "{"+g.pick("x", "ok", "err", "double", "big_number")+"="+first+"}",
		"{"+g.pick("map", "set")+"={x="+first+"}}", "{["+g.between(2, 12)+"]="+first+"}")
}

func (g *generator) luaCall() string {
	s, n, p := g.luaString(), g.luaNumber(), g.luaPattern()
	conversion := "%" + g.pick("", "-", "0", "+", " ") + g.pick("", "3", "12") + g.pick("", ".0", ".3", ".17") + g.pick("d", "x", "f", "e", "g", "s")
	packing := g.pick("<", ">", "!4") + g.pick("b", "B", "h", "I3", "i", "l", "f", "d") + g.pick("H", "xi2", "d")
	return g.pick(
		fmt.Sprintf("{string.find(%s,%s,%s)}", s, p, g.luaIndex()),
		fmt.Sprintf("{string.match(%s,%s)}", s, p),
		fmt.Sprintf("{string.gmatch(%s,%s)()}", s, p),
		fmt.Sprintf("{string.gsub(%s,%s,%s)}", s, p, g.pick(`"<%0>"`, `"%1"`, `""`, "string.upper", `{a=1}`)),
		fmt.Sprintf("{string.sub(%[1]s,%[2]s,%[3]s),string.byte(%[1]s,%[2]s,%[3]s)}", s, g.luaIndex(), g.luaIndex()),
		fmt.Sprintf("string.format('%s|%%q',%s,%s)", conversion, n, s),
		fmt.Sprintf("(%s)%s(%s)..''", n, g.pick("+", "-", "*"), g.pick("1", "0.25", "'7'", "1e10")),
		fmt.Sprintf("tostring(tonumber(%s))", s),
		fmt.Sprintf("bit.%s(%s,%s)", g.pick("band", "bor", "bxor", "lshift", "rshift", "arshift", "rol", "ror", "tohex"), n, g.luaNumber()),
		fmt.Sprintf("{struct.pack('%[1]s',%[2]s,1),struct.unpack('%[1]s',struct.pack('%[1]s',%[3]s,2))}", packing, n, g.luaIndex()),
		fmt.Sprintf("cjson.encode(%s)", g.luaValue(3)),
		fmt.Sprintf("cjson.decode(cjson.encode(%s))", g.luaValue(3)),
		fmt.Sprintf("cjson.decode(%s)", s),
		fmt.Sprintf("cmsgpack.pack(%s)", g.luaValue(3)),
		fmt.Sprintf("cmsgpack.unpack(cmsgpack.pack(%s))", g.luaValue(3)),
	)
}
