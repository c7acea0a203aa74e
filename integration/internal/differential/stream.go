package differential

import (
	"slices"
	"strconv"
)

// future starts the ids, so that "*" does not depend on the clock once a stream has an entry.
const future = 9_000_000_000_000

func recentID(g *generator) string {
	back := g.Int64N(1 << g.IntN(10))
	return strconv.FormatInt(future+g.count/2+1-back, 10) + g.pick("", "-0", "-0", "-1")
}

// sameStreamInfo lets the numbers differ that follow the clock, or describe what only Redis has.
func sameStreamInfo(a, b reply) bool {
	if !sameKind(a, b) || a.Str != b.Str {
		return false
	}
	for i := range a.Elems {
		name := a.Elems[max(i-1, 0)].Str
		isPending := len(a.Elems) <= 4 && i == len(a.Elems)-2 && a.Elems[i+1].Kind == ':'
		switch {
		case name == "radix-tree-nodes":
		case name == "idle", name == "inactive", name == "seen-time", name == "active-time", isPending:
			if !closeInTime(a.Elems[i], b.Elems[i], 1000) {
				return false
			}
		case !sameStreamInfo(a.Elems[i], b.Elems[i]):
			return false
		}
	}
	return true
}

// sameClaims lets the idle times differ that XREADGROUP gives with CLAIM.
func sameClaims(a, b reply) bool {
	if len(a.Elems) == 4 && len(b.Elems) == 4 && a.Elems[2].Kind == ':' {
		return slices.EqualFunc(a.Elems[:2], b.Elems[:2], equal) && closeInTime(a.Elems[2], b.Elems[2], 1000) && equal(a.Elems[3], b.Elems[3])
	}
	if a.Elems == nil {
		return equal(a, b)
	}
	return sameKind(a, b) && slices.EqualFunc(a.Elems, b.Elems, sameClaims)
}

func init() {
	const (
		trim  = "(MAXLEN [=|~] <length>|MINID [=|~] <id>)"
		entry = " {<field> <short>}"
		refs  = "[KEEPREF|DELREF|ACKED]"
		nack  = "XNACK <key> <group> (SILENT|FAIL|FATAL) IDS #{<id>} [RETRYCOUNT <length>] [FORCE]"
		once  = "(IDMP <producer> <message>|IDMPAUTO <producer>)"
	)
	info := func(x exchange) bool { return sameStreamInfo(x.redis, x.shoal) }
	streams := suite{
		name: "stream",
		show: "XINFO STREAM <^key> FULL COUNT 0",
		words: words{
			"key": func(g *generator) string {
				if g.oneIn(30) {
					return commonWords["key"](g)
				}
				return tag + g.pick("a", "a", "a", "b")
			},
			"next": func(g *generator) string {
				g.count++
				return strconv.FormatInt(future+g.count/2, 10) + g.pick("-*", "-"+strconv.FormatInt(g.count%2, 10))
			},
			"id": func(g *generator) string {
				if g.oneIn(12) {
					return g.pick("0", "0-0", "0-1", "-", "+", "1-", "-1", "1-2-3", "1-*", "+5", "007-01", "18446744073709551616")
				}
				return recentID(g)
			},
			"last": oneOf("18446744073709551615", "18446744073709551615-18446744073709551615", "18446744073709551615-*", "18446744073709551614-18446744073709551615"),
			"bound": func(g *generator) string {
				return g.pick("", "", "(") + g.word(g.pick("id", "id", "id", "id", "id", "last"))
			},
			// A block of 100 such entries stays below the size at which Shoal would close it.
			"field":    oneOf("f", "f", "f", "g", ""),
			"short":    oneOf("", "v", "12", "\x00\r\n"),
			"scratch":  oneOf(tag + "scratch"),
			"length":   func(g *generator) string { return g.between(0, 1<<(4+g.IntN(8))) },
			"group":    oneOf("g", "g", "g", "h", "\xff\r\n"),
			"consumer": oneOf("ann", "bob", "cy", ""),
			"producer": oneOf("p", "p", "p", "q", "\x00", ""),
			"message":  oneOf("1", "2", "3", "4", "5", "6", "\r\n", ""),
			// Entries are either just delivered, or said to be idle for far longer than this.
			"idle": oneOf("0", "0", "0", "-5", "10000000"),
		},
		rules: slices.Concat(
			rules(6*often, "XADD <key> <next>"+entry),
			rules(often,
				"XREADGROUP GROUP <group> <consumer> [COUNT <count>] [NOACK] STREAMS (<key> (>|>|<id>)|<key> <key> > (>|0))",
			),
			// Junk could start a count at the largest integer, where Redis's wraps around and Shoal's stays.
			intact(often, "XGROUP CREATE <key> <group> ($|0|<id>) [MKSTREAM] [ENTRIESREAD <count>]"),
			intact(seldom,
				"XGROUP SETID <key> <group> ($|<id>) [ENTRIESREAD <length>]",
				"XSETID <key> <next> [ENTRIESADDED <length>] [MAXDELETEDID <id>]",
				"(XGROUP (CREATE|SETID) <key> <group> $ ENTRIESREAD|XSETID <key> <next> ENTRIESADDED) [junk|-2|9223372036854775808]",
			),
			rules(usual,
				"XADD <key> [NOMKSTREAM] "+refs+" ["+trim+" [LIMIT <length>]] (<next>|<id>)"+entry,
				"XDEL <key> {<id>}",
				"XDELEX <key> [KEEPREF|DELREF|ACKED] IDS #{<id>}",
				"XACKDEL <key> <group> [KEEPREF|DELREF|ACKED] IDS #{<id>}",
				"XLEN <key>",
				nack,
				"XRANGE <key> (-|<bound>) (+|<bound>) [COUNT <count>]",
				"XREVRANGE <key> (+|<bound>) (-|<bound>) [COUNT <count>]",
				"XREAD [COUNT <count>] STREAMS (<key> ($|+|>|<id>)|<key> <key> (+|<id>) <id>)",
				"XACK <key> <group> {<id>}",
				"XPENDING <key> <group> [[IDLE <idle>] (-|<bound>) (+|<bound>) <count> [<consumer>]]",
				"XCLAIM <key> <group> <consumer> <idle> {<id>} [IDLE (0|50000000)|TIME (1000|99999999999999)] [RETRYCOUNT <count>] [FORCE] [JUSTID] [LASTID <id>]",
				"XAUTOCLAIM <key> <group> <consumer> <idle> (-|<bound>) [COUNT <count>] [JUSTID]",
				"XINFO (STREAM <key> [FULL [COUNT <count>]]|GROUPS <key>|CONSUMERS <key> <group>)",
				"XINFO GROUPS <key>",
			),
			rules(seldom,
				"XTRIM <key> "+trim+" [LIMIT <length>] "+refs,
				"XGROUP (CREATE|SETID) <key> <group> ($|<id>) [MKSTREAM]",
				"XGROUP (CREATECONSUMER|DELCONSUMER) <key> <group> <consumer>",
				"XGROUP DESTROY <key> <group>",
				"XSETID <key> <id>",
				"XNACK <key> <group> {FAIL|FORCE|RETRYCOUNT <count>|IDS #{<id>} }",
				"XCFGSET <key> {IDMP-DURATION (0|1000|86400|86401)|IDMP-MAXSIZE (0|1|3|10000|10001) }",
				"XIDMPRECORD <key> <producer> <message> <id>",
				"(XDELEX <key>|XACKDEL <key> <group>) {KEEPREF|DELREF|ACKED|IDS #{<id>} }",
			),
			rules(rarely,
				"(XREAD|XREADGROUP GROUP <group> <consumer>) BLOCK 1 STREAMS <key> ($|>)",
				"(XREAD|XREADGROUP) {GROUP g ann|NOACK|COUNT 1} STREAMS <key> 0",
				"COPY <key> <key> REPLACE",
				"(XGROUP|XINFO) HELP",
			),
			intact(usual, "XADD <key> <next> f v ; XADD <^key> [MAXLEN <length>] *"+entry),
			// The first command makes sure that "*" does not depend on the clock.
			intact(often, "XADD <key> <next> f v ; XADD <^key> "+once+" [MAXLEN <length>] *"+entry),
			intact(seldom, "XADD <key> <next> f v ; XADD <^key> {NOMKSTREAM|ACKED|"+once+" } (*|<next>) [f] v"),
			intact(rarely,
				// Shoal's DUMP and RESTORE drop removed entries, on which the end of a block depends. Crossed, both servers lose them.
				"DUMP <key> ; RESTORE <key> 0 <crossed> REPLACE",
				"XADD <scratch> <last> f v ; XADD <scratch> * f v ; XADD <scratch> <last> f v ; XREAD STREAMS <scratch> (+|<last>) ; DEL <scratch>",
				"XADD <scratch> 1 {{<member> <value>}} ; XADD <scratch> 2 <member> <value> ; XREVRANGE <scratch> + - ; DEL <scratch>",
			),
		),
		compare: map[string]comparer{
			"xinfo|stream": info, "xinfo|consumers": info, "xpending": info, "xinfo|help": shape, "xgroup|help": shape,
			"xreadgroup": func(x exchange) bool { return sameClaims(x.redis, x.shoal) },
		},
	}
	register(streams)

	// CLAIM takes entries in the order of their delivery, which a copy of a stream keeps only to the
	// millisecond. So it has a suite without copies. That also grows streams whose groups keep up.
	register(suite{
		name:  "stream-claims",
		words: streams.words,
		rules: slices.Concat(
			rules(6*often, "XADD <key> <next> f v"),
			intact(usual, "XGROUP CREATE <key> <group> (0|$) MKSTREAM"),
			rules(often,
				"XREADGROUP GROUP <group> <consumer> [COUNT <count>] [NOACK] [CLAIM <idle>] STREAMS (<key> (>|>|>|0)|<key> <key> (>|>|0) (>|>|0))",
				"XREADGROUP GROUP <group> <consumer> [NOACK] STREAMS <key> >",
				"XACK <key> <group> {{<id>}}",
				nack,
			),
			rules(usual,
				"XADD <key> (DELREF|ACKED|ACKED) "+trim+" [LIMIT <length>] <next> f v",
				"XTRIM <key> "+trim+" [LIMIT <length>] ACKED",
				"XDEL <key> {<id>}",
				"XCLAIM <key> <group> <consumer> <idle> {<id>} [IDLE 50000000|TIME 1000] [FORCE]",
				"XPENDING <key> <group> [IDLE <idle>] - + <count>",
				"XINFO STREAM <key> FULL",
			),
			rules(rarely,
				"XGROUP (DELCONSUMER <key> <group> <consumer>|DESTROY <key> <group>|SETID <key> <group> <id>)",
				"XREADGROUP GROUP <group> <consumer> BLOCK 1 CLAIM <idle> STREAMS <key> >",
			),
		),
	})
}
