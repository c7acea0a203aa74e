package differential

// queued is what a transaction may hold, with commands that fail when queued or when run.
const queued = "{(SET <key> <number>|INCR <key>|GET <key>|APPEND <key> 1|DEL <key>|RPUSH <key> x|BLPOP <key> 0|HGETALL <key>|" +
	"PING|UNWATCH|PUBLISH news x|EVAL <counting> 1 <key>|CONFIG GET maxmemory|(GET|GET <far>|MULTI|WATCH <key>|NOTHING|MGET <key> <far>)) ;}"

func init() {
	register(suite{
		name: "transaction",
		words: words{
			"number":   oneOf("0", "7", "9223372036854775807"),
			"counting": oneOf("return redis.call('incr', KEYS[1])"),
		},
		rules: append(
			intact(usual,
				"MULTI ; ["+queued+"] (EXEC|EXEC|EXEC|DISCARD|EXEC now)",
				"WATCH {<key>} ; (SET <key> 1|DEL <key>|GET <key>|PERSIST <key>|RPUSH <key> x|UNWATCH|FLUSHALL) ; MULTI ; "+queued+" EXEC",
			),
			append(
				intact(rarely, "SET <key> 1 PX 1 ; pause ; WATCH <^key> ; MULTI ; GET <^key> ; EXEC", "WATCH <key> <far>"),
				rules(seldom, "EXEC", "DISCARD", "UNWATCH")...,
			)...,
		),
	})
}
