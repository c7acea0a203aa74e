package differential

import (
	"slices"
	"strconv"
)

func init() {
	register(suite{
		name:  "generic",
		words: words{"lifetime": func(g *generator) string { return strconv.FormatInt(g.duration()*1000, 10) }},
		rules: slices.Concat(
			rules(often, "SET <key> <value>", "DEL <key> ; (HSET <^key> {<member> <value>}|XADD <^key> 1 <member> <value>)"),
			rules(usual,
				"(DEL|UNLINK|EXISTS|TOUCH) {<key>}",
				"(EXPIRE <key> <seconds>|PEXPIRE <key> <millis>) [{NX|XX|GT|LT}]",
				"(EXPIREAT <key> <unix>|PEXPIREAT <key> <unixmilli>) [NX|XX|GT|LT|XX GT]",
				"(TTL|PTTL|EXPIRETIME|PEXPIRETIME) <key>",
				"(PERSIST|TYPE) <key>",
				"(RENAME|RENAMENX) <key> <key>",
				"COPY <key> <key> [DB (0|0|1)] [REPLACE]",
				"OBJECT (ENCODING|FREQ|REFCOUNT) <key>",
				"KEYS <glob>",
				"SCAN 0 [MATCH <glob>] COUNT 100000 [TYPE (string|hash|STREAM|list)]",
			),
			rules(seldom,
				"RESTORE <key> <unixmilli> <value> [ABSTTL] [REPLACE] [IDLETIME <int>|FREQ <int>]",
				"(HGETALL|GET) <key>",
				"DBSIZE",
				"KEYS * ; RANDOMKEY",
			),
			// A time to live that overflows is an error here, and in Redis a deadline that has passed.
			intact(seldom,
				"DUMP <key> ; RESTORE <key> (0 [ABSTTL]|<lifetime>|<unixmilli> ABSTTL) (<reply>|<crossed>) [REPLACE] [IDLETIME <int>|FREQ <int>]",
			),
			rules(rarely,
				"MOVE <key> <int>",
				"RENAME <key> <far>",
				"(FLUSHALL|FLUSHDB) [SYNC|ASYNC]",
				"SCAN <int>",
				"OBJECT HELP",
			),
		),
		compare: map[string]comparer{
			"ttl": timed(1, false), "pttl": timed(1000, false), "expiretime": timed(1, true), "pexpiretime": timed(1000, true),
			"keys": unordered(1), "scan": scanned(1, 1),
			"dump": shape, "object|help": shape, "object|encoding": shape, "object|freq": shape, "object|refcount": shape,
			"randomkey": func(x exchange) bool {
				return shape(x) && (x.shoal.Null || slices.Contains(x.before.redis.Strings(), x.shoal.Str))
			},
		},
	})
}
