package charts

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/node/internal/overview"
	"github.com/shoal-cache/shoal/slots"
)

// This file makes points of surveys, and keeps an hour of them. It does no I/O.

// Point is the whole cluster over the time since the point before. A figure is null if there was nothing to measure.
type Point struct {
	Time int64 `json:"time_ms"`
	// Span is how long that time was.
	Span     int64    `json:"span_ms"`
	Commands *float64 `json:"commands_per_sec"`
	HitRatio *float64 `json:"hit_ratio"`
	// P99 is the 99th percentile of the commands' durations, with the wait for commit.
	P99 *float64 `json:"p99_seconds"`
	// Memory is that of all nodes that answered, and Keys are those of the masters, if all did.
	Memory        int64  `json:"memory"`
	Keys          *int64 `json:"keys"`
	NodesDown     int    `json:"nodes_down"`
	SlotsUnserved int    `json:"slots_unserved"`
}

// between returns the point that two surveys make.
func between(before, now overview.Overview) Point {
	p := Point{Time: now.Time, Span: now.Time - before.Time, SlotsUnserved: slots.Count - now.SlotsServed}
	earlier := map[string]overview.Node{}
	for _, shard := range before.Shards {
		for _, n := range shard.Nodes {
			earlier[n.ID] = n
		}
	}
	var sum counters
	var keys int64
	for _, shard := range now.Shards {
		keys += shard.Nodes[0].Keys
		for _, n := range shard.Nodes {
			if p.Memory += n.Memory; n.State == "down" {
				p.NodesDown++
			}
			sum.addRise(earlier[n.ID], n)
		}
	}
	lacksMaster := func(s overview.Shard) bool { return s.SlotCount > 0 && s.Nodes[0].State == "down" }
	if !slices.ContainsFunc(now.Shards, lacksMaster) { // or keys that are only out of reach would look lost
		p.Keys = &keys
	}
	if sum.nodes > 0 && p.Span > 0 {
		p.Commands = new(float64(sum.commands) * 1000 / float64(p.Span))
	}
	if reads := sum.hits + sum.misses; reads > 0 {
		p.HitRatio = new(float64(sum.hits) / float64(reads))
	}
	if sum.durations.Total() > 0 {
		p.P99 = new(sum.durations.Quantile(0.99).Seconds())
	}
	return p
}

// counters sums up by how much the counters of some nodes have risen.
type counters struct {
	nodes                  int
	commands, hits, misses int64
	durations              latency.Counts
}

// addRise leaves out a node that was away, or whose counters have begun anew.
func (c *counters) addRise(was, is overview.Node) {
	answeredBoth := was.ID != "" && was.State != "down" && is.State != "down"
	wasReset := is.Boot != was.Boot || is.Durations.Total() < was.Durations.Total() ||
		is.Commands < was.Commands || is.Hits < was.Hits || is.Misses < was.Misses
	if !answeredBoth || wasReset {
		return
	}
	c.nodes++
	c.commands += is.Commands - was.Commands
	c.hits += is.Hits - was.Hits
	c.misses += is.Misses - was.Misses
	c.durations = c.durations.Plus(is.Durations.Minus(was.Durations))
}

// merge returns own with those of others that fall into its gaps, as far as they lie in the Window before now.
func merge(own, others []Point, now time.Time) []Point {
	outside := func(p Point) bool { return p.Time < now.Add(-Window).UnixMilli() || p.Time > now.UnixMilli() }
	byTime := func(p Point, t int64) int { return cmp.Compare(p.Time, t) }
	all := slices.DeleteFunc(slices.Clone(own), outside)
	for _, p := range others {
		i, _ := slices.BinarySearchFunc(all, p.Time, byTime)
		room := max(p.Span, step.Milliseconds()) / 2
		crowded := i > 0 && p.Time-all[i-1].Time < room || i < len(all) && all[i].Time-p.Time < room
		if !outside(p) && !crowded {
			all = slices.Insert(all, i, p)
		}
	}
	return all
}
