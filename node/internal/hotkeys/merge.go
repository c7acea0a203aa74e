package hotkeys

import (
	"cmp"
	"math"
	"slices"
)

const (
	// hotShare is the part of all accesses above which a key is listed.
	hotShare = 0.01
	// alarmShare and alarmRate are the part of all reads, and the reads a second,
	// above which a key is logged.
	alarmShare = 0.10
	alarmRate  = 100
	// margin is by how many standard deviations an estimate must clear a share.
	margin = 4
)

// Hot is a hot key, over all the nodes that serve it.
type Hot struct {
	Usage
	Shard string
	Share float64 // of all reads
}

// merge returns the hot keys of the nodes that made reports, busiest first.
func merge(reports []Report) []Hot {
	type place struct {
		shard, key string
		database   int
	}
	var all Rates
	sums := map[place]Rates{}
	for _, report := range reports {
		all = all.plus(report.All)
		for _, usage := range slices.Concat(report.Keys, report.OtherKeys) {
			at := place{report.Shard, string(usage.Key), usage.Database}
			sums[at] = sums[at].plus(usage.Rates)
		}
	}
	var hot []Hot
	for at, sum := range sums {
		if sum.uses()-margin*math.Sqrt(sum.Variance) > hotShare*all.uses() {
			hot = append(hot, Hot{Usage{[]byte(at.key), at.database, sum}, at.shard, sum.Reads / max(all.Reads, math.SmallestNonzeroFloat64)})
		}
	}
	slices.SortFunc(hot, func(a, b Hot) int {
		return cmp.Or(cmp.Compare(b.uses(), a.uses()), slices.Compare(a.Key, b.Key), a.Database-b.Database)
	})
	return hot
}

func (h Hot) alarming() bool { return h.Share > alarmShare && h.Reads >= alarmRate }
