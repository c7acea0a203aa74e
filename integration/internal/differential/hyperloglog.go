package differential

import (
	"slices"
	"strings"
)

// withoutCount blanks the count that Redis's PFCOUNT saves in a sketch, and Shoal's does not.
func withoutCount(r reply) reply {
	const countAt, headerSize = 8, 16
	if strings.HasPrefix(r.Str, "HYLL") && len(r.Str) >= headerSize {
		r.Str = r.Str[:countAt] + r.Str[headerSize:]
	}
	return r
}

func init() {
	register(suite{
		name: "hyperloglog",
		words: words{
			"element": func(g *generator) string { return g.bytes(g.IntN(20)) },
			// broken is too short, too long, or of no encoding.
			"broken": func(g *generator) string {
				const header = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80"
				return "HYLL" + g.pick("\x01"+header, "\x01"+header+"\x7f\xff\x80", "\x00"+header+"x", "\x02"+header+"\x7f\xff", "\x01")
			},
		},
		rules: slices.Concat(
			rules(often, "PFADD <key> [{<member>|<element>}]", "PFCOUNT {<key>}"),
			rules(usual, "GET <key>", "PFDEBUG (ENCODING|DECODE) <key>", "DEL <key>"),
			rules(seldom, "PFADD <key> {{<element>}}", "PFMERGE {<key>}", "PEXPIREAT <key> <unixmilli>"),
			rules(rarely, "PFDEBUG (TODENSE|GETREG) <key>"),
			intact(rarely, "SET <key> <broken> ; (PFCOUNT <^key> [<^key>]|PFMERGE <^key>) ; DEL <^key>", "PFSELFTEST now"),
		),
		compare: map[string]comparer{
			"get": func(x exchange) bool { return equal(withoutCount(x.redis), withoutCount(x.shoal)) },
		},
	})
}
