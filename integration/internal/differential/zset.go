package differential

import (
	"slices"
	"strconv"
	"strings"
)

// sameFloats is exact, but for the one float in a thousand that Redis writes with
// more digits than it needs, or with another last one. Both texts are the same number.
func sameFloats(x exchange) bool {
	const fullPrecision = 16
	var same func(a, b reply) bool
	same = func(a, b reply) bool {
		if !sameKind(a, b) || a.Str == b.Str {
			return sameKind(a, b) && slices.EqualFunc(a.Elems, b.Elems, same)
		}
		want, errWant := strconv.ParseFloat(a.Str, 64)
		got, errGot := strconv.ParseFloat(b.Str, 64)
		// The sign of a zero follows the encoding, which is not always the same in both.
		return errWant == nil && errGot == nil && want == got && (want == 0 || len(strings.Trim(a.Str, "-0.")) >= fullPrecision)
	}
	return same(x.redis, x.shoal)
}

// withFloats adds sameFloats for the commands with these names.
func withFloats(compare map[string]comparer, names string) map[string]comparer {
	for name := range strings.FieldsSeq(names) {
		compare[name] = sameFloats
	}
	return compare
}

// rounded is sameFloats for replies in any order: it has a comparer see all numbers written one way.
func rounded(same comparer) comparer {
	var round func(r reply) reply
	round = func(r reply) reply {
		if f, err := strconv.ParseFloat(r.Str, 64); err == nil {
			if r.Str = strconv.FormatFloat(f, 'g', -1, 64); f == 0 {
				r.Str = "0"
			}
		}
		r.Elems = slices.Clone(r.Elems)
		for i, e := range r.Elems {
			r.Elems[i] = round(e)
		}
		return r
	}
	return func(x exchange) bool {
		if same(x) {
			return true
		}
		x.redis, x.shoal, x.before = round(x.redis), round(x.shoal), &exchange{args: x.before.args, redis: round(x.before.redis)}
		return same(x)
	}
}

func init() {
	const (
		limit   = " [LIMIT <index> <index>]"
		inputs  = " (1 <key> [WEIGHTS <float>]|2 <key> <key> [WEIGHTS <float> <float>]|3 <key> <key> <key> [WEIGHTS <int> <float> 1])"
		joining = " [AGGREGATE (SUM|MIN|MAX|COUNT)]"
		side    = " (MIN|MAX) [COUNT <count>]"
	)
	register(suite{
		name: "zset",
		show: "ZRANGE <^key> 0 -1 WITHSCORES",
		words: words{
			"picks": func(g *generator) string { return g.between(-12, 12) },
			"score": func(g *generator) string {
				if g.oneIn(4) {
					return g.pick("-inf", "+inf", "", "(", " 1", "1e-400")
				}
				return g.pick("", "", "(") + float(g)
			},
			// Ranges of strings are defined only where all scores are equal.
			"level": oneOf(tag+"level1", tag+"level2"),
			"word": func(g *generator) string {
				if g.oneIn(4) {
					return g.pick("-", "+", "-", "+", "[", "(", "+a", "")
				}
				return g.pick("[", "(") + g.word("member")
			},
		},
		rules: slices.Concat(
			rules(often, "ZADD <key> {<float> <member>}"),
			rules(usual,
				"ZADD <key> [NX|XX] [GT|LT] [CH] ({<float> <member>}|INCR <float> <member>)",
				"ZINCRBY <key> <float> <member>",
				"(ZREM|ZMSCORE) <key> {<member>}",
				"ZSCORE <key> <member>",
				"ZCARD <key>",
				"(ZRANK|ZREVRANK) <key> <member> [WITHSCORE]",
				"ZCOUNT <key> <score> <score>",
				"(ZRANGE <key> <index> <index> [REV]|ZREVRANGE <key> <index> <index>) [WITHSCORES]",
				"ZRANGE <key> <score> <score> BYSCORE [REV]"+limit+" [WITHSCORES]",
				"(ZRANGEBYSCORE|ZREVRANGEBYSCORE) <key> <score> <score> [WITHSCORES]"+limit,
				"(ZPOPMIN|ZPOPMAX) <key> [<count>]",
				"(ZUNION|ZINTER)"+inputs+joining+" [WITHSCORES]",
			),
			intact(usual,
				"ZADD <level> {0 <member>}",
				"ZRANGE <level> <word> <word> BYLEX [REV]"+limit,
				"(ZRANGEBYLEX|ZREVRANGEBYLEX) <level> <word> <word>"+limit,
			),
			intact(seldom,
				"(ZLEXCOUNT|ZLEXCOUNT|ZREMRANGEBYLEX) <level> <word> <word>",
				"ZRANGESTORE <key> <level> <word> <word> BYLEX [REV]"+limit,
			),
			rules(seldom,
				"(ZREMRANGEBYRANK <key> <index> <index>|ZREMRANGEBYSCORE <key> <score> <score>)",
				"ZRANGESTORE <key> (<key> <index> <index>|<key> <score> <score> BYSCORE"+limit+") [REV]",
				"(ZUNIONSTORE|ZINTERSTORE) <key>"+inputs+joining,
				"(ZDIFF #{<key>} [WITHSCORES]|ZDIFFSTORE <key> #{<key>})",
				"ZINTERCARD #{<key>} [LIMIT <count>]",
				"ZMPOP #{<key>}"+side,
				"BZMPOP <timeout> #{<key>}"+side,
				"(BZPOPMIN|BZPOPMAX) {<key>} <timeout>",
				"ZRANGE <key> 0 -1 WITHSCORES ; ZRANDMEMBER <^key> [(<picks>|<count>) [WITHSCORES]]",
				"ZSCAN <key> 0 [MATCH <glob>] COUNT 100000",
				"ZADD <key> {{<int> <many>}}",
			),
			rules(rarely,
				"ZREM <key> {{<many>}}",
				"ZADD <key> {NX|XX|GT|LT|CH|INCR} <float> <member>",
				"(ZRANGE|ZREVRANGE|ZRANGEBYSCORE|ZRANGEBYLEX) <level> 0 1 {REV|BYSCORE|BYLEX|WITHSCORES|LIMIT 0 <int>}",
				"(ZUNION|ZDIFF|ZINTERCARD|ZDIFFSTORE <key>) (<int>|1|1) <key> {WEIGHTS 2|AGGREGATE MIN|WITHSCORES|LIMIT <int>}",
				"ZDIFF 6 <key> <key> <key> <key> <key> <key>",
				"ZUNION 2 <key> <far>",
				"DEL <key> ; SADD <^key> ({<member>}|{{<int>}})",
			),
			intact(rarely, "ZADD <level> {{0 <many>}}"),
			keep,
		),
		compare: withFloats(map[string]comparer{"zscan": rounded(scanned(2, 2)), "zrandmember": rounded(sampled(2))},
			"zadd zincrby zscore zmscore zrank zrevrank zrange zrevrange zrangebyscore zrevrangebyscore "+
				"zpopmin zpopmax bzpopmin bzpopmax zmpop bzmpop zunion zinter zdiff"),
	})
}
