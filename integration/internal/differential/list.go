package differential

import (
	"slices"
	"strings"
)

// keep copies a collection, directly or by way of DUMP.
var keep = intact(rarely, "(COPY <key> <key> REPLACE|RENAME <key> <key>|PEXPIREAT <key> 20000000000000)", "DUMP <key> ; RESTORE <key> 0 (<reply>|<crossed>) REPLACE")

func init() {
	const end = " (LEFT|RIGHT)"
	register(suite{
		name: "list",
		show: "LRANGE <^key> 0 -1",
		words: words{
			// A few hundred wide elements fill several chunks, and a huge one has its own.
			"wide": func(g *generator) string { return strings.Repeat(g.pick("a", "b"), 1<<g.IntN(9)) },
			"huge": func(g *generator) string { return strings.Repeat("h", 500<<g.IntN(7)) },
		},
		rules: slices.Concat(
			rules(often, "(LPUSH|RPUSH) <key> {<member>}"),
			rules(usual,
				"(LPUSHX|RPUSHX) <key> {<value>}",
				"(LPOP|RPOP) <key> [<count>]",
				"LLEN <key>",
				"LINDEX <key> <index>",
				"LRANGE <key> <index> <index>",
				"LREM <key> <index> (<member>|<wide>)",
				"LINSERT <key> (BEFORE|AFTER) (<member>|<wide>) (<member>|<value>)",
				"LPOS <key> (<member>|<wide>) [RANK <index>] [COUNT <count>] [MAXLEN <count>]",
				"LMOVE <key> <key>"+end+end,
				"RPOPLPUSH <key> <key>",
				"LMPOP #{<key>}"+end+" [COUNT <count>]",
			),
			// Redis cuts the index of LSET to 32 bits, where Shoal refuses it.
			intact(usual, "LSET <key> (<count>|-1|-3|-200|junk) (<member>|<value>)"),
			rules(seldom,
				"LTRIM <key> (<index> <index>|<count> (-1|-2|-90))",
				"(BLPOP|BRPOP) {<key>} <timeout>",
				"BLMOVE <key> <key>"+end+end+" <timeout>",
				"BRPOPLPUSH <key> <key> <timeout>",
				"BLMPOP <timeout> #{<key>}"+end+" [COUNT <count>]",
				"(LPUSH|RPUSH) <key> {{<wide>|<member>}}",
			),
			rules(rarely,
				"LMOVE <key> <far> LEFT LEFT",
				"LPOP <key> <int> [<int>]",
				"LMPOP <int> {<key>} LEFT {COUNT <int>}",
			),
			intact(rarely, "(LPUSH <key>|RPUSH <key>|LSET <key> <count>|LINSERT <key> AFTER <member>) <huge>"),
			keep,
		),
	})
}
