package hotkeys

import (
	"cmp"
	"math"
	"slices"
)

const (
	// hotShare is the part of all accesses above which a key is listed, by margin standard deviations.
	hotShare = 0.01
	margin   = 4
	// heavyShare is the part of one node's writes or bytes above which it is listed too. The margin is
	// narrower, since a few reads of a large value make few samples. The least rates keep luck out instead.
	heavyShare  = 0.05
	heavyMargin = 2
	leastWrites = 20
	leastBytes  = 100 << 10
	// alarmShare and alarmRate are the part of all reads, and the reads a second,
	// above which a key is logged.
	alarmShare = 0.10
	alarmRate  = 100

	// A Summary keeps up to mostBusy of the keys that have leastShare of its accesses, which is enough
	// for all that can be hot, and mostHeavy each of those that are hot by writes and by bytes.
	mostBusy   = 128
	leastShare = hotShare / 4
	mostHeavy  = 32
)

// Hot is a hot key, over all the nodes that serve it.
type Hot struct {
	Usage
	Shard string  `json:"shard"`
	Share float64 `json:"share,omitempty"` // of all reads

	ByAccesses bool `json:"by_accesses,omitempty"`
	ByWrites   bool `json:"by_writes,omitempty"`
	ByBytes    bool `json:"by_bytes,omitempty"`
}

// Reasons names what the key is hot by.
func (h Hot) Reasons() (reasons []string) {
	if h.ByAccesses {
		reasons = append(reasons, "accesses")
	}
	if h.ByWrites {
		reasons = append(reasons, "writes")
	}
	if h.ByBytes {
		reasons = append(reasons, "bytes")
	}
	return reasons
}

func (h Hot) alarming() bool { return h.Share > alarmShare && h.Reads >= alarmRate }

func busiestFirst(a, b Hot) int {
	return cmp.Or(cmp.Compare(b.uses(), a.uses()), slices.Compare(a.Key, b.Key), a.Database-b.Database)
}

// Summary is the traffic of any number of nodes, in a bounded size. Its keys have no Share or ByAccesses yet.
type Summary struct {
	All  Rates `json:"all"`
	Keys []Hot `json:"keys"`
}

// summarize judges one node's keys by writes and bytes.
func summarize(report Report) Summary {
	s := Summary{All: report.All}
	for _, usage := range slices.Concat(report.Keys, report.OtherKeys) {
		// The part of the key's estimates that is beyond doubt.
		sure := 1 - heavyMargin*math.Sqrt(usage.Variance)/usage.uses()
		s.Keys = append(s.Keys, Hot{
			Usage: usage, Shard: report.Shard,
			ByWrites: usage.Writes >= leastWrites && sure*usage.Writes > heavyShare*s.All.Writes,
			ByBytes:  usage.Bytes >= leastBytes && sure*usage.Bytes > heavyShare*s.All.Bytes,
		})
	}
	return s
}

// merge adds up the summaries of different nodes.
func merge(parts ...Summary) (whole Summary) {
	type place struct {
		shard, key string
		database   int
	}
	indexOf := map[place]int{}
	for _, part := range parts {
		whole.All = whole.All.plus(part.All)
		for _, h := range part.Keys {
			at := place{h.Shard, string(h.Key), h.Database}
			if i, known := indexOf[at]; known {
				sum := &whole.Keys[i]
				sum.Rates, sum.ByWrites, sum.ByBytes = sum.plus(h.Rates), sum.ByWrites || h.ByWrites, sum.ByBytes || h.ByBytes
			} else {
				indexOf[at], whole.Keys = len(whole.Keys), append(whole.Keys, h)
			}
		}
	}
	whole.prune()
	return whole
}

// prune leaves the keys busiest first.
func (s *Summary) prune() {
	var kept []Hot
	// keep moves the heaviest keys to kept. One that weighs 0 does not count.
	keep := func(most int, weight func(Hot) float64) {
		slices.SortFunc(s.Keys, func(a, b Hot) int { return cmp.Compare(weight(b), weight(a)) })
		for ; most > 0 && len(s.Keys) > 0 && weight(s.Keys[0]) > 0; most-- {
			kept, s.Keys = append(kept, s.Keys[0]), s.Keys[1:]
		}
	}
	onlyIf := func(counts bool, weight float64) float64 {
		if !counts {
			return 0
		}
		return weight
	}
	keep(mostBusy, func(h Hot) float64 { return onlyIf(h.uses() > leastShare*s.All.uses(), h.uses()) })
	keep(mostHeavy, func(h Hot) float64 { return onlyIf(h.ByWrites, h.Writes) })
	keep(mostHeavy, func(h Hot) float64 { return onlyIf(h.ByBytes, h.Bytes) })
	slices.SortFunc(kept, busiestFirst)
	s.Keys = kept
}

// hot returns the hot keys, if the Summary is of all nodes. Those that are hot by accesses
// come first, since clients read only the first rows, and look there for keys to copy.
func (s *Summary) hot() []Hot {
	var busy, heavy []Hot
	for _, h := range s.Keys {
		h.Share = h.Reads / max(s.All.Reads, math.SmallestNonzeroFloat64)
		h.ByAccesses = h.uses()-margin*math.Sqrt(h.Variance) > hotShare*s.All.uses()
		if h.ByAccesses {
			busy = append(busy, h)
		} else if h.ByWrites || h.ByBytes {
			heavy = append(heavy, h)
		}
	}
	return append(busy, heavy...)
}
