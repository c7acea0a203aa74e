package differential

import "slices"

func init() {
	const (
		order = " [ASC|DESC] [LIMIT <index> <index>]"
		gets  = " [{GET (#|<weights>|<fields>|<pattern>)}]"
	)
	register(suite{
		name: "sort",
		words: words{
			// Redis compares text only up to a zero byte, so there is none here.
			"item":    func(g *generator) string { return g.pick("", "", "", "", "", "", "", "0.") + g.between(0, 30) },
			"other":   func(g *generator) string { return tag + g.pick("w", "h") + g.between(0, 30) },
			"weights": oneOf(tag + "w*"),
			"fields":  oneOf(tag + "h*->f"),
			"pattern": oneOf(tag+"h*", tag+"h*->", tag+"w*->f", tag+"plain", tag+"?*", "w*", "{far}*", "*"+tag, "{}*", "plain", ""),
			"ordered": oneOf(tag+"list", tag+"zset"),
			"list":    oneOf(tag + "list"),
			"zset":    oneOf(tag + "zset"),
			"out":     oneOf(tag + "out"),
		},
		rules: slices.Concat(
			intact(usual,
				"(RPUSH|SADD) <key> {<item>}",
				"ZADD (<key>|<zset>) {<int> <item>}",
				"RPUSH <list> {<item>}",
				"(SET <other> <float>|HSET <other> f <int>|DEL <other>)",
			),
			rules(often, "(SORT|SORT_RO) <key> [ALPHA]"+order+gets),
			// Damage could leave a set unsorted, in each server's own order.
			intact(often, "(SORT|SORT_RO) <key> BY (<weights>|<fields>)"+order+gets),
			intact(usual, "(SORT|SORT_RO) <ordered> BY (nosort|<pattern>)"+order+gets),
			intact(usual,
				"SORT <key> [ALPHA|BY <weights>|BY nosort]"+order+gets+" STORE <out> ; LRANGE <out> 0 -1",
				// Elements with the same text may come in any order, so only the texts are asked for.
				"SORT <key> ALPHA BY <weights> GET <weights>"+order,
			),
			intact(rarely,
				"(RPUSH|SADD) <key> ({{<item>}}|junk)",
				"SORT <key> STORE (<key>|<far>)",
				"SORT_RO <key> STORE <key>",
			),
		),
	})
}
