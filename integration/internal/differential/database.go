package differential

import "slices"

// usedDatabases are those of a standalone episode, which begins in the first.
var usedDatabases = []string{"1", "0", "15"}

// inAnyDatabase is what may follow a SELECT, alone or in a transaction.
const inAnyDatabase = "(SELECT <db>|SET <key> <value>|GET <key>|RPUSH <key> 1|MSET <key> 1 <far> 2|RENAME <key> <far>|DBSIZE|" +
	"MOVE <key> <db>|COPY <key> <key> DB <db> [REPLACE]|SWAPDB <db> <db>|BLPOP <key> <far> 0.001|EVAL <roaming> 0 <db> <key>)"

func init() {
	register(suite{
		name:       "database",
		standalone: true,
		words: words{
			"db": func(g *generator) string {
				if g.oneIn(15) {
					return g.pick("16", "-1", "x", "01", "4294967296")
				}
				return g.pick(usedDatabases...)
			},
			"roaming": oneOf(
				"redis.call('select', ARGV[1]) return redis.call('append', ARGV[2], 'x')",
				"return {redis.call('dbsize'), redis.pcall('select', ARGV[1]), redis.call('dbsize')}",
				"return redis.call('move', ARGV[2], ARGV[1])",
			),
		},
		rules: slices.Concat(
			intact(often, inAnyDatabase, "SELECT <db>", "SET <key> <value>"),
			intact(usual,
				"DEL <key> ; (HSET <^key> {{<member> <value>}}|XADD <^key> 1 <member> <value>)",
				"MULTI ; {"+inAnyDatabase+" ;} (EXEC|EXEC|DISCARD)",
				"WATCH <key> ; SELECT <db> ; (SET <^key> 1|DEL <^key>|MOVE <^key> <db>|SWAPDB <db> <db>|FLUSHDB) ; MULTI ; DBSIZE ; EXEC",
				"KEYS * ; RANDOMKEY",
			),
			rules(usual,
				"MOVE <key> <db>", "COPY <key> <key> DB <db> [REPLACE]", "SWAPDB <db> <db>",
				"EXPIREAT <key> <unix>", "PEXPIRETIME <key>", "SCAN 0 COUNT 100000",
			),
			rules(rarely, "FLUSHDB [ASYNC]", "FLUSHALL"),
		),
	})
}
