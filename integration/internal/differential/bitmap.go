package differential

import (
	"slices"
	"strconv"
	"strings"
)

func init() {
	register(suite{
		name: "bitmap",
		words: words{
			"offset": func(g *generator) string {
				switch g.IntN(30) {
				case 0:
					return g.pick("-1", "4294967296", "#1", "#4294967296")
				case 1:
					return g.between(0, 20000)
				}
				return g.between(0, 150)
			},
			"place": func(g *generator) string {
				if g.oneIn(3) {
					return "#" + g.between(0, 5)
				}
				return g.word("offset")
			},
			"type": func(g *generator) string {
				if g.oneIn(2) {
					return g.pick("i1", "u1", "i8", "u8", "i63", "u63", "i64")
				}
				return g.pick("i", "u") + g.between(0, 65)
			},
			"number": func(g *generator) string {
				if g.oneIn(3) {
					return g.word("int")
				}
				return strconv.FormatInt(int64(g.Uint64())>>g.IntN(64), 10)
			},
			"moderate": func(g *generator) string { return strconv.FormatInt(int64(g.Uint64())>>(1+g.IntN(63)), 10) },
			"bits": func(g *generator) string {
				return strings.Repeat(g.pick("\x00", "\xff"), g.IntN(40)) + g.bytes(g.IntN(3))
			},
		},
		rules: slices.Concat(
			rules(often,
				"BITFIELD <key> [{GET <type> <place>|[OVERFLOW (WRAP|FAIL)] (SET|INCRBY) <type> <place> <number>}]",
				"BITFIELD <key> OVERFLOW SAT {INCRBY <type> <place> <number>}",
				"BITCOUNT <key> [<index> <index> [BYTE|BIT]]",
				"BITPOS <key> (0|1) [<index> [<index> [BYTE|BIT]]]",
			),
			rules(usual,
				"SET <key> <bits>",
				"GET <key>",
				"SETBIT <key> <offset> (0|1)",
				"GETBIT <key> <offset>",
				"BITFIELD_RO <key> {GET <type> <place>} [OVERFLOW SAT|SET u8 0 1]",
				"BITOP (AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) <key> {<key>} [<key>] ; GET <key>",
				"BITOP (AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) <key> {<key>}",
			),
			// Redis saturates the wrong way when SET is given a number near the least of all.
			intact(usual, "BITFIELD <key> OVERFLOW SAT {SET <type> <place> <moderate>}"),
			rules(seldom, "PEXPIREAT <key> <unixmilli>", "PEXPIRETIME <key>"),
		),
	})
}
