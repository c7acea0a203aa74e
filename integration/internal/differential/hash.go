package differential

import "slices"

func init() {
	const fields = " FIELDS #{<member>}"
	register(suite{
		name: "hash",
		show: "HGETALL <^key> ; HPEXPIRETIME <^key> FIELDS 8 m0 m1 m2 m3 m4 m5 m6 m7",
		words: words{
			"picks": func(g *generator) string { return g.between(-12, 12) },
		},
		rules: slices.Concat(
			rules(often, "(HSET|HMSET) <key> {<member> <value>}"),
			rules(usual,
				"HSETNX <key> <member> <value>",
				"(HGET|HEXISTS|HSTRLEN) <key> <member>",
				"(HMGET|HDEL) <key> {<member>}",
				"HLEN <key>",
				"HINCRBY <key> <member> <int>",
				"HINCRBYFLOAT <key> <member> <float>",
				"(HEXPIRE <key> <seconds>|HPEXPIRE <key> <millis>) [NX|XX] FIELDS #{<member>}",
				// With a field named twice, GT and LT would depend on the clock.
				"(HEXPIRE <key> <seconds>|HPEXPIRE <key> <millis>) (GT|LT) FIELDS 1 <member>",
				"(HEXPIREAT <key> <unix>|HPEXPIREAT <key> <unixmilli>) [NX|XX|GT|LT]"+fields,
				"(HTTL|HPTTL|HEXPIRETIME|HPEXPIRETIME|HPERSIST) <key>"+fields,
				"HGETEX <key> [PERSIST|"+expiry+"]"+fields,
				"HGETDEL <key>"+fields,
				"HSETEX <key> [FNX|FXX] [KEEPTTL|"+expiry+"] FIELDS #{<member> <value>}",
			),
			rules(seldom,
				"(HGETALL|HKEYS|HVALS) <key>",
				"HGETALL <key> ; HRANDFIELD <^key> [(<picks>|<count>) [WITHVALUES]]",
				"HSCAN <key> 0 [MATCH <glob>] COUNT 100000 [NOVALUES]",
				"HPEXPIREAT <key> <unixmilli> {NX|GT|FIELDS #{<member>} }",
				"HGETEX <key> {PERSIST|FIELDS #{<member>}|"+expiry+"}",
				"HSETEX <key> {FNX|FXX|KEEPTTL|FIELDS #{<member> <value>}|"+expiry+"}",
			),
			rules(rarely,
				"HSET <key> {{<many> <int>}}",
				"HDEL <key> {{<many>}}",
				"HPEXPIREAT <key> <unixmilli> FIELDS #{{<many>}}",
				"(COPY <key> <key> REPLACE|RENAME <key> <key>)",
			),
			intact(rarely,
				"DUMP <key> ; RESTORE <key> 0 (<reply>|<crossed>) REPLACE",
				// Redis counts an expired field until something asks for it.
				"HPEXPIRE <key> 1 FIELDS 1 <member> ; pause ; (HGET <^key> <^member>|HINCRBY <^key> <^member> 1|HSETNX <^key> <^member> x)",
			),
		),
		compare: map[string]comparer{
			"hgetall": unordered(2), "hkeys": unordered(1), "hvals": unordered(1), "hscan": scanned(2, 2), "hrandfield": sampled(2),
			"httl": timed(1, false), "hpttl": timed(1000, false), "hexpiretime": timed(1, true), "hpexpiretime": timed(1000, true),
		},
	})
}
