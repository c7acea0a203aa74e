package sim

import (
	"cmp"
	"fmt"
	"slices"
)

// placingEvery says which seeds draw a cluster that places itself. Its rounds take longer, as they end in calm.
const placingEvery = 5

// addPlacement lets a schedule's masters spread, and has it end with drained hosts and growth in place of its last rounds.
func (d *drawer) addPlacement(s *Schedule, faults int) {
	const calm = 2
	s.Layout.Calm = calm
	last := Schedule{Rounds: []Round{d.amid("drain")}}
	var spares Round
	for range max(1+s.Layout.Replicas-s.Layout.Spares, 0) + d.IntN(2) {
		spares.Faults = append(spares.Faults, Fault{Kind: "add-spare", Args: []string{pick(d, d.node(), "nobody")}})
	}
	if len(spares.Faults) > 0 {
		last.Rounds = append(last.Rounds, spares)
	}
	last.Rounds = append(last.Rounds, d.amid("grow"))
	for s.Faults()+last.Faults()-len(s.Rounds[len(s.Rounds)-1].Faults) > faults && len(s.Rounds) > 1 {
		s.Rounds = s.Rounds[:len(s.Rounds)-1]
	}
	s.Rounds = append(s.Rounds, last.Rounds...)
}

// amid draws a drain or a growth, and faults while the cluster carries it out.
func (d *drawer) amid(kind string) Round {
	d.focus = d.IntN(keyCount)
	order := d.fault(kind)
	order.At, order.Args = d.duration(0, 300), []string{fmt.Sprint(pick(d, "master:", "master:", "replica:", "witness:"), d.focus)}
	r := Round{Faults: []Fault{order}}
	for range pick(d, 1, 2, 2) {
		f := d.anyFault()
		if kind == "grow" && !kinds[f.Kind].instant {
			f.Args[0] = pick(d, f.Args[0], "spare", "spare", "spares")
			// A spare founds its shard after four timeouts.
			if f.At = d.duration(1900, 2800); d.IntN(2) == 0 {
				f.At, f.Stage = 0, pick(d, stages...)
			}
		}
		r.Faults = append(r.Faults, f)
	}
	slices.SortStableFunc(r.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return r
}
