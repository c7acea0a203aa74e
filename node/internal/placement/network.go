package placement

import (
	"math"
	"slices"
)

// This file finds a flow of least cost, by successive shortest paths. Every arc carries one unit or none.

// A vertex is a shard, a host in its zone, a zone, or the sink.
type vertex struct{ shard, zone, host string }

var sink = vertex{}

// An arc that carries a unit is turned around, and its cost negated. To follow it then takes that unit back.
type arc struct {
	from, to int
	cost     int64
	turned   bool
}

type network struct {
	numbers map[vertex]int
	arcs    []arc
	leaving map[vertex]int64 // counts the arcs of addDearer
}

func newNetwork() *network {
	return &network{numbers: map[vertex]int{}, leaving: map[vertex]int64{}}
}

func (n *network) number(v vertex) int {
	if _, known := n.numbers[v]; !known {
		n.numbers[v] = len(n.numbers)
	}
	return n.numbers[v]
}

// add returns the index of a new arc.
func (n *network) add(from, to vertex, cost int64) int {
	n.arcs = append(n.arcs, arc{from: n.number(from), to: n.number(to), cost: cost})
	return len(n.arcs) - 1
}

// addDearer adds an arc that costs one step more than the last from that vertex. The first is free.
func (n *network) addDearer(from, to vertex, step int64) {
	n.add(from, to, n.leaving[from]*step)
	n.leaving[from]++
}

func (n *network) carries(arc int) bool { return n.arcs[arc].turned }

// send passes one more unit from a vertex to the sink, which must be within reach. The search is Bellman and Ford's.
func (n *network) send(from vertex) {
	const unreached = math.MaxInt64
	source := n.number(from)
	distance, via := slices.Repeat([]int64{unreached}, len(n.numbers)), make([]int, len(n.numbers))
	distance[source] = 0
	for shortened := true; shortened; {
		shortened = false
		for i, a := range n.arcs {
			if distance[a.from] != unreached && distance[a.from]+a.cost < distance[a.to] {
				distance[a.to], via[a.to], shortened = distance[a.from]+a.cost, i, true
			}
		}
	}
	for at := n.number(sink); at != source; {
		a := &n.arcs[via[at]]
		at = a.from
		*a = arc{from: a.to, to: a.from, cost: -a.cost, turned: !a.turned}
	}
}
