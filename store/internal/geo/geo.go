// Package geo holds the commands that keep places in a sorted set, each with its
// position on a grid as its score.
package geo

import (
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
	"github.com/shoal-cache/shoal/store/internal/zset"
)

const (
	reads  = core.ReadOnly
	grows  = core.Write | core.DenyOOM
	stores = grows | core.ByValue
)

var first = core.FirstArg

// Family is the commands for places.
var Family = core.Family{
	Group: "geo",
	Commands: []*core.Command{
		{Name: "geoadd", Arity: -5, Flags: grows, Keys: first, Use: use.Updates, Run: geoAdd, Summary: "Adds places, or moves them."},
		{Name: "geodist", Arity: -4, Flags: reads, Keys: first, Run: geoDist, Summary: "Returns the distance between two places."},
		{Name: "geohash", Arity: -2, Flags: reads, Keys: first, Run: describe(writeGeohash, (*protocol.Writer).Null), Summary: "Returns places' geohashes."},
		{Name: "geopos", Arity: -2, Flags: reads, Keys: first, Run: describe(writePoint, (*protocol.Writer).NullArray), Summary: "Returns places' longitudes and latitudes."},
		{Name: "georadius", Arity: -6, Flags: stores, Keys: first, FindKeys: radiusKeys(6), Use: use.Copies, Run: find(aroundPoint | mayStore), Summary: "Finds the places near a point."},
		{Name: "georadius_ro", Arity: -6, Flags: reads, Keys: first, Run: find(aroundPoint), Summary: "Finds the places near a point, and cannot store them."},
		{Name: "georadiusbymember", Arity: -5, Flags: stores, Keys: first, FindKeys: radiusKeys(5), Use: use.Copies, Run: find(aroundMember | mayStore), Summary: "Finds the places near another."},
		{Name: "georadiusbymember_ro", Arity: -5, Flags: reads, Keys: first, Run: find(aroundMember), Summary: "Finds the places near another, and cannot store them."},
		{Name: "geosearch", Arity: -7, Flags: reads, Keys: first, Run: find(byOptions), Summary: "Finds the places in a circle or a box."},
		{Name: "geosearchstore", Arity: -8, Flags: stores, Keys: core.TwoArgs, Use: use.Stores, Run: find(byOptions | mustStore), Summary: "Stores the places in a circle or a box."},
	},
}

func parsePoint(words [][]byte) (point, error) {
	lon, lonOK := protocol.ParseFloat(words[0])
	lat, latOK := protocol.ParseFloat(words[1])
	switch p := (point{lon, lat}); {
	case !lonOK || !latOK:
		return p, protocol.ErrNotFloat
	case !p.valid():
		return p, core.Errorf("invalid longitude,latitude pair %s,%s", sixDecimals(lon), sixDecimals(lat))
	default:
		return p, nil
	}
}

func sixDecimals(f float64) []byte {
	if math.IsInf(f, 0) {
		return protocol.AppendFloat(nil, f)
	}
	return strconv.AppendFloat(nil, f, 'f', 6, 64)
}

// parseUnit returns the metres in a unit.
func parseUnit(word []byte) (float64, error) {
	switch {
	case core.Is(word, "m"):
		return 1, nil
	case core.Is(word, "km"):
		return 1000, nil
	case core.Is(word, "ft"):
		return 0.3048, nil
	case core.Is(word, "mi"):
		return 1609.34, nil
	}
	return 0, protocol.Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func writePoint(out *protocol.Writer, p point) {
	out.Array(2)
	out.Double(p.lon)
	out.Double(p.lat)
}

func writeGeohash(out *protocol.Writer, p point) {
	text := p.geohash()
	out.Bulk(text[:])
}

func writeDistance(out *protocol.Writer, d float64) {
	var text [32]byte
	out.Bulk(strconv.AppendFloat(text[:0], d, 'f', 4, 64))
}

func geoAdd(tx *core.Tx, args [][]byte) error {
	var a zset.Addition
	words := args[2:]
	for ; len(words) > 0; words = words[1:] {
		if c := arg.ConditionOf(words[0]); c == arg.NX || c == arg.XX {
			a.Condition |= c
		} else if core.Is(words[0], "ch") {
			a.CountChanged = true
		} else {
			break
		}
	}
	if len(words) == 0 || len(words)%3 != 0 || a.Condition == arg.NX|arg.XX {
		return protocol.ErrSyntax
	}
	scores := make([]float64, len(words)/3)
	for i := range scores {
		p, err := parsePoint(words[3*i:])
		if err != nil {
			return err
		}
		scores[i] = scoreOf(p)
	}
	return a.Run(tx, args[1], scores, func(i int) []byte { return words[3*i+2] })
}

// describe is GEOPOS or GEOHASH.
func describe(write func(*protocol.Writer, point), writeMissing func(*protocol.Writer)) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		z, err := zset.Open(tx, args[1])
		if err != nil {
			return err
		}
		tx.Out.Array(len(args) - 2)
		for _, member := range args[2:] {
			if score, found := z.Score(member); found {
				write(tx.Out, pointOf(score))
			} else {
				writeMissing(tx.Out)
			}
		}
		return nil
	}
}

func geoDist(tx *core.Tx, args [][]byte) (err error) {
	unit := 1.0
	if len(args) > 5 {
		return protocol.ErrSyntax
	}
	if len(args) == 5 {
		if unit, err = parseUnit(args[4]); err != nil {
			return err
		}
	}
	z, err := zset.Open(tx, args[1])
	if err != nil {
		return err
	}
	from, hasFrom := z.Score(args[2])
	if to, hasTo := z.Score(args[3]); hasFrom && hasTo {
		writeDistance(tx.Out, distance(pointOf(from), pointOf(to))/unit)
	} else {
		tx.Out.Null()
	}
	return nil
}
