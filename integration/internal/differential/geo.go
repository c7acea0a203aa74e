package differential

import (
	"slices"
	"strconv"
)

// coordinate is mostly near one of a few centres, so that searches find something.
// It is never one of those exactly, so that no two distances are the same.
func coordinate(most float64, centres ...float64) func(*generator) string {
	return func(g *generator) string {
		value := (2*g.Float64() - 1) * most * 1.01
		if !g.oneIn(4) {
			value = centres[g.IntN(len(centres))] + g.NormFloat64()/float64(int(1)<<g.IntN(10))
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
}

func init() {
	const (
		unit    = " (m|km|KM|mi|ft)"
		circle  = " (<short> (m|ft)|<distance> (km|KM|mi)|<long> km)"
		box     = " (<short> <short> (m|ft)|<distance> <distance> (km|mi)|<long> (<distance>|<long>) km)"
		area    = " (FROMMEMBER <member>|FROMLONLAT <lon> <lat>) (BYRADIUS" + circle + "|BYBOX" + box + ")"
		choice  = " [ASC|DESC] [COUNT <count> [ANY]]"
		details = " [WITHCOORD] [WITHDIST] [WITHHASH]"
	)
	register(suite{
		name: "geo",
		words: words{
			"lon":       coordinate(180, 13, 179.9, -179.9),
			"lat":       coordinate(85, 38, 0, -84),
			"nearlon":   coordinate(20, 13),
			"nearlat":   coordinate(60, 38),
			"distances": oneOf(tag + "distances"),
			// Redis misses places if an area of middling size reaches a pole, so none does.
			"short":    func(g *generator) string { return g.between(0, 1<<g.IntN(19)) },
			"distance": func(g *generator) string { return g.between(0, 300) },
			"middling": func(g *generator) string { return g.between(300, 5000) },
			"long":     func(g *generator) string { return g.between(10_100, 40_000) },
		},
		rules: slices.Concat(
			intact(often, "GEOADD <key> [NX|XX] [CH] {<lon> <lat> <member>}"),
			intact(rarely, "GEOADD <key> {{<nearlon> <nearlat> <many>}}"),
			rules(usual,
				"(GEOPOS|GEOHASH) <key> [{<member>}]",
				"GEODIST <key> <member> <member> ["+unit+"]",
				"GEOSEARCH <key>"+area+choice+details,
				"(GEORADIUS|GEORADIUS_RO) <key> <lon> <lat>"+circle+choice+details,
				"(GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) <key> <member>"+circle+choice+details,
			),
			rules(seldom,
				"GEOSEARCH <key> FROMLONLAT <lon> (38.1|-20.2) (BYRADIUS <middling>|BYBOX <middling> <middling>) km"+choice,
				"GEOSEARCHSTORE <key> <key>"+area+choice,
				"(GEORADIUS <key> <lon> <lat>|GEORADIUSBYMEMBER <key> <member>)"+circle+choice+" STORE <key>",
				"GEOSEARCH <key> {FROMMEMBER m1|FROMLONLAT 1 2|BYRADIUS 5 km|BYBOX 1 2 m} {ANY|STOREDIST|STORE <key>|BYBOX 9 9 mi|COUNT 1}",
			),
			// Sines differ in their last bit from one library to another, and so do stored distances.
			intact(seldom,
				"(GEOSEARCHSTORE <distances> <key>"+area+" STOREDIST|GEORADIUS <key> <lon> <lat>"+circle+" STOREDIST <distances>) ; "+
					"ZRANGE <distances> 0 -1 ; ZCOUNT <distances> 0 <distance> ; DEL <distances>",
				"GEOADD <key> {NX|XX|CH} (180|-180|181|inf) (85.05112878|-85.05112878|90) edge ; ZSCORE <^key> edge ; (GEOPOS|GEOHASH) <^key> edge ; ZREM <^key> edge",
			),
			rules(rarely, "GEORADIUS <key> 13 38 1 km (WITHDIST STORE <key>|STORE <far>)"),
		),
		compare: withFloats(map[string]comparer{}, "geopos geosearch georadius georadius_ro georadiusbymember georadiusbymember_ro"),
	})
}
