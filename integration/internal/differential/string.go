package differential

import "slices"

// expiry is the options with which SET and its kin give a deadline.
const expiry = "(EX <seconds>|PX <millis>|EXAT <unix>|PXAT <unixmilli>)"

func init() {
	register(suite{
		name: "string",
		show: "GET <^key>",
		words: words{
			"left":   oneOf(tag + "left"),
			"right":  oneOf(tag + "right"),
			"digest": oneOf("0123456789abcdef", "0123456789ABCDEF", "123"),
			"offset": func(g *generator) string {
				if g.oneIn(20) {
					return g.pick("-1", "536870912", "9223372036854775806", "70000")
				}
				return g.between(0, 60)
			},
			"text": func(g *generator) (text string) {
				for range g.IntN(30) {
					text += g.pick("a", "b", "c")
				}
				return text
			},
		},
		rules: slices.Concat(
			rules(often, "SET <key> <value>", "GET <key>"),
			rules(usual,
				"SET <key> <value> [NX|XX|(IFEQ|IFNE) <value>] [GET] [KEEPTTL|"+expiry+"]",
				"SET <key> <value> (IFDEQ|IFDNE) <digest> [NX|XX] [KEEPTTL|"+expiry+"]",
				"SET <key> <value> {NX|XX|GET|KEEPTTL|IFEQ <value>|IFNE <value>|"+expiry+"}",
				"(SETNX|GETSET|APPEND) <key> <value>",
				"SETEX <key> <seconds> <value>",
				"PSETEX <key> <millis> <value>",
				"(GETDEL|STRLEN|DIGEST) <key>",
				"GETEX <key> [{PERSIST|"+expiry+"}]",
				"DELEX <key> [(IFEQ|IFNE) <value>|(IFDEQ|IFDNE) <digest>]",
				"(GETRANGE|SUBSTR) <key> <index> <index>",
				"SETRANGE <key> <offset> <value>",
				"(INCR|DECR) <key>",
				"(INCRBY|DECRBY) <key> <int>",
				"INCRBYFLOAT <key> <float>",
				"INCREX <key> [BYINT <int>] [SATURATE] [LBOUND <int>] [UBOUND <int>] [PERSIST|"+expiry+" [ENX]]",
				"INCREX <key> BYFLOAT <float> [SATURATE] [LBOUND <float>] [UBOUND <float>] ["+expiry+"]",
				"INCREX <key> {BYINT <int>|BYFLOAT <float>|SATURATE|LBOUND <int>|UBOUND <float>|PERSIST|ENX|"+expiry+"}",
				"MGET {<key>}",
				"(MSET|MSETNX) {<key> <value>}",
				// Given a time that has passed, Redis stores the keys and lets them expire, at a moment of its own.
				"MSETEX #{<key> <value>} [{NX|XX|KEEPTTL|EX <seconds>|PX <millis>|EXAT 20000000001|PXAT 20000000000500}]",
				"PEXPIRETIME <key>",
			),
			rules(seldom,
				"MSET <left> <text> <right> <text> ; LCS <left> (<right>|<key>) [LEN] [IDX] [MINMATCHLEN <index>] [WITHMATCHLEN]",
				"DIGEST <key> ; (DELEX <^key>|SET <^key> <value>) (IFDEQ|IFDNE) <reply>",
				"MGET <key> <far>",
			),
			intact(rarely,
				// To GET with a digest of the wrong length, Redis sends two replies.
				"SET <key> <value> GET (IFDEQ|IFDNE) 0123456789abcdef",
				"SET <key> <value> PX 1 ; pause ; (GET <^key>|INCR <^key>|APPEND <^key> x|SET <^key> x (NX|XX|KEEPTTL)|TTL <^key>|DEL <^key>)",
			),
		),
	})
}
