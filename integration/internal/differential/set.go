package differential

import "slices"

func init() {
	register(suite{
		name: "set",
		show: "SMEMBERS <^key>",
		words: words{
			"picks":  func(g *generator) string { return g.between(-12, 12) },
			"number": func(g *generator) string { return g.between(-maxBulk, maxBulk) },
		},
		rules: slices.Concat(
			rules(often, "SADD <key> ({<member>}|{<int>})"),
			rules(usual,
				"(SREM|SMISMEMBER) <key> {<member>|<int>}",
				"SISMEMBER <key> (<member>|<int>)",
				"SCARD <key>",
				"SMOVE <key> <key> (<member>|<int>)",
				"(SINTER|SUNION|SDIFF) {<key>}",
				"(SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <key> {<key>}",
				"SINTERCARD #{<key>} [LIMIT <count>]",
				"DEL <key> ; SADD <^key> {<int>}",
			),
			rules(seldom,
				"SMEMBERS <key> ; SRANDMEMBER <^key> [<picks>|<count>]",
				"SSCAN <key> 0 [MATCH <glob>] COUNT 100000",
				"SADD <key> ({{<many>}}|{{<number>}})",
			),
			rules(rarely,
				"SREM <key> {{<many>|<number>}}",
				"SDIFF {<key> <key> <key>}",
				"SINTERCARD <int> {<key>} {LIMIT <int>}",
				"SUNION <key> <far>",
			),
			// The servers pop different members, so what is left must be put right.
			intact(seldom,
				"SMEMBERS <key> ; SPOP <^key> [<count>|-1|junk|1 1] ; SCARD <^key> ; DEL <^key>",
				"SMEMBERS <key> ; SPOP <^key> 100000",
			),
			keep,
		),
		compare: map[string]comparer{
			"smembers": unordered(1), "sinter": unordered(1), "sunion": unordered(1), "sdiff": unordered(1),
			"sscan": scanned(2, 1), "srandmember": sampled(1), "spop": sampled(1),
		},
	})
}
