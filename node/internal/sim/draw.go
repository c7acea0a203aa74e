package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// This file draws schedules. It does no I/O.

var (
	disks  = []string{"memory", "always", "everysec", "no"}
	stages = []string{"offered", "copied", "frozen", "deciding", "accepted", "redirecting", "dropped"}

	processFaults = []string{"kill", "kill", "kill", "stop", "stop", "power", "readdress"}
	networkFaults = []string{"cut", "cut", "cut", "mute", "mute", "reject", "reject", "small", "small", "lossy", "delay", "freeze"}
	diskFaults    = []string{"slow-disk", "slow-disk", "full-disk", "broken-disk", "no-descriptors"}
	memberChanges = []string{"add-spare", "add-spare", "add-replica", "remove"}
)

// mixedEvery says that one seed in so many draws a cluster of mixed versions.
const mixedEvery = 4

type drawer struct {
	*rand.Rand
	// focus is the key whose shard gets most of a round's faults, so that they meet.
	focus int
	// cargo says that the cluster has some.
	cargo bool
}

func pick[T any](d *drawer, from ...T) T { return from[d.IntN(len(from))] }

// Draw returns the schedule of a seed, with at least so many faults.
func Draw(seed uint64, faults int) Schedule {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, 0))}
	s := Schedule{Layout: d.layout()}
	if d.cargo = s.Layout.Ballast == 0 && d.IntN(3) == 0; d.cargo {
		s.Layout.Piece = pick(d, 300, 1000)
	}
	for s.Faults() < faults {
		s.Rounds = append(s.Rounds, d.round())
	}
	if seed%mixedEvery == 0 {
		s.Layout.Old = 2 + int(seed/mixedEvery%2)
	}
	if seed%placingEvery == 0 {
		d.addPlacement(&s, faults)
	}
	return s
}

func (d *drawer) layout() Layout {
	l := Layout{
		Masters: pick(d, 1, 1, 2, 2, 3, 3), Replicas: pick(d, 0, 1, 1, 1, 1, 1, 1, 2), Spares: pick(d, 0, 0, 1, 1, 2),
		Disk:    pick(d, "memory", pick(d, disks...), pick(d, disks...)),
		Latency: pick(d, 50, 50, 400), Ballast: pick(d, 0, 0, 0, 2400),
	}
	l.Hosts = min(l.nodes(), pick(d, 1, 2, 3, 3, 3, 4, l.nodes()))
	l.Zones = min(l.Hosts, pick(d, 0, 0, 2, 3))
	return l
}

func (d *drawer) round() (r Round) {
	d.focus = d.IntN(keyCount)
	switch draw := d.IntN(20); {
	case draw == 0:
		// A copy that starts while its original is out of reach is outside the promises.
		r.Faults = []Fault{d.fault("copy")}
	case draw == 1:
		// A shard that loses a second voter for good needs an operator.
		r.Faults = []Fault{d.fault("wipe"), d.fault(pick(d, networkFaults...))}
	case draw > 11 && d.cargo:
		r.Faults = d.blowsBetweenPieces()
	case draw < 7:
		r.Faults = d.moves()
	case draw < 10:
		r.Faults = d.troubleThenBlows()
	case draw == 10:
		// Alone, so that the guarantees cover as much of it as they can.
		voters := []string{fmt.Sprint("master:", d.focus), fmt.Sprint("replica:", d.focus), fmt.Sprint("witness:", d.focus)}
		r.Faults = []Fault{d.fault(pick(d, "kill", "kill", "power"))}
		spared := d.IntN(len(voters))
		r.Faults[0].Args[0] = strings.Join(slices.Delete(voters, spared, spared+1), ",")
	default:
		for range pick(d, 1, 1, 2, 2, 3, 4) {
			r.Faults = append(r.Faults, d.anyFault())
		}
	}
	slices.SortStableFunc(r.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	if d.IntN(3) == 0 {
		r.Lose = pick(d, "", "host:", "host:", "zone:") + d.node()
		r.Slowly = d.IntN(5) == 0
	}
	return r
}

// moves draws moves that overlap or cross, with faults aimed at their stages.
func (d *drawer) moves() (faults []Fault) {
	keys := []int{d.focus, d.IntN(keyCount), d.IntN(keyCount)}
	if d.IntN(3) == 0 {
		keys[0] = 0 // it has the ballast or the cargo
	}
	for range pick(d, 1, 1, 2, 3) {
		to := fmt.Sprint("master:", pick(d, keys[1:]...))
		if d.IntN(12) == 0 {
			to = "spare"
		}
		what := fmt.Sprint("key:", pick(d, keys[0], keys[0], keys[1]))
		faults = append(faults, Fault{At: d.duration(0, 10), Kind: "move", Args: []string{what, to}})
	}
	for range pick(d, 0, 1, 1, 2) {
		d.focus = pick(d, keys[:2]...)
		f := d.anyFault()
		f.At, f.Stage = 0, pick(d, stages...)
		faults = append(faults, f)
	}
	return faults
}

// blowsBetweenPieces draws a copy or a move of the cargo, and faults while a piece is on its way.
func (d *drawer) blowsBetweenPieces() []Fault {
	other := d.IntN(keyCount)
	faults := []Fault{pick(d,
		Fault{Kind: "move", Args: []string{"key:0", fmt.Sprint("master:", other)}},
		Fault{Kind: "move", Args: []string{"key:0", fmt.Sprint("master:", d.focus)}},
		Fault{Kind: "kill", Args: []string{"replica:0"}, For: time.Millisecond},
		Fault{Kind: "add-replica", Args: []string{"master:0"}})}
	for range pick(d, 1, 1, 2) {
		d.focus = pick(d, 0, other)
		f := pick(d, d.fault("kill"), d.anyFault())
		f.At, f.Stage = 0, pieceStage
		faults = append(faults, f)
	}
	return faults
}

// troubleThenBlows draws a long trouble, and other faults while the cluster copes with it. On
// slow disks a change of membership takes long enough to be hit in the middle.
func (d *drawer) troubleThenBlows() []Fault {
	trouble := d.fault(pick(d, "slow-disk", "slow-disk", "small", pick(d, networkFaults...)))
	trouble.At, trouble.For = 0, d.duration(3000, 7000)
	if trouble.Kind == "slow-disk" {
		trouble.Args[0] = "all"
	}
	faults := []Fault{trouble}
	for range pick(d, 2, 3) {
		f := d.fault(pick(d, "kill", "kill", "stop", "failover", "failover", pick(d, memberChanges...)))
		f.At = d.duration(0, 3000)
		faults = append(faults, f)
	}
	return faults
}

func (d *drawer) anyFault() Fault {
	return d.fault(pick(d,
		pick(d, processFaults...), pick(d, processFaults...), pick(d, processFaults...),
		pick(d, networkFaults...), pick(d, networkFaults...), pick(d, networkFaults...),
		pick(d, diskFaults...), pick(d, "failover", "failover", pick(d, memberChanges...))))
}

func (d *drawer) fault(name string) Fault {
	f := Fault{Kind: name, At: pick(d, 0, d.duration(0, 50), d.duration(0, 700), d.duration(0, 2500))}
	switch name {
	case "failover":
		f.Args = []string{fmt.Sprint("replica:", d.focus)}
	case "add-spare":
		f.Args = []string{pick(d, d.node(), "nobody")}
	case "add-replica":
		f.Args = []string{fmt.Sprint("master:", d.focus)}
	case "remove":
		f.Args = []string{pick(d, "spare", fmt.Sprint("replica:", d.focus))}
	case "wipe":
		f.Args = []string{d.node()}
	default:
		f.Args = []string{d.nodes()}
	}
	if kinds[name].args == 2 {
		f.Args = append(f.Args, pick(d, "rest", d.node()))
	}
	if !kinds[name].instant {
		// The longest outlast the master's wait for a silent replica, and a spare's grace period.
		f.For = pick(d, d.duration(1, 100), d.duration(100, 1000), d.duration(500, 3000), d.duration(500, 3000), d.duration(2000, 16000))
	}
	return f
}

func (d *drawer) node() string {
	if d.IntN(8) == 0 {
		return fmt.Sprint("node:", d.IntN(12))
	}
	return fmt.Sprint(pick(d, "master:", "master:", "replica:", "replica:", "witness:"), d.focus)
}

func (d *drawer) nodes() string {
	switch d.IntN(20) {
	case 0:
		return pick(d, "all", "masters")
	case 1, 2:
		return pick(d, "host:", "host:", "zone:") + d.node()
	case 3, 4:
		return strings.Join([]string{d.node(), d.node()}, ",")
	}
	return d.node()
}

// duration draws a number of milliseconds.
func (d *drawer) duration(least, most int) time.Duration {
	return time.Duration(least+d.IntN(most-least+1)) * time.Millisecond
}
