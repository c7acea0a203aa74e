package placement

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/formation"
)

// Calm is how long a cluster must have been undisturbed before its masters spread.
const Calm = 30 * time.Second

// patience is for how many Periods a node may be unsettled before the others stop waiting for it.
const patience = 4

// Pacer holds back the handovers of Spread until the cluster has been calm for a Period.
//
// These disturb it: a node that starts, stops, fails or changes shard, slots that move, a copy or an
// election that lasts, and a change of master that leaves more to do, as by a failover. The handovers
// of Spread do not, so they follow each other quickly. Nor does a node that never settles: it counts as failed.
type Pacer struct {
	Period time.Duration

	// These are as last seen while the cluster was settled.
	layout    string
	handovers int
	seen      time.Time

	disturbed time.Time
	unsettled map[string]time.Time // since when, by node
}

// Due notes the cluster and its Spread at now, and reports whether the first of those handovers is due.
// Call it several times in a Period.
func (p *Pacer) Due(s formation.State, handovers []Handover, now time.Time) bool {
	// Every handover unsettles its shard for a moment, and Spread says little meanwhile.
	if !p.settled(s, now) {
		return false
	}
	layout := describeLayout(s)
	longUnsettled := now.Sub(p.seen) > p.Period/2
	if layout != p.layout || len(handovers) > p.handovers || longUnsettled {
		p.disturbed = now
	}
	p.layout, p.handovers, p.seen = layout, len(handovers), now
	return len(handovers) > 0 && now.Sub(p.disturbed) >= p.Period
}

// settled reports whether no live node of a shard with slots is in the middle of anything that may yet end.
func (p *Pacer) settled(s formation.State, now time.Time) bool {
	before, settled := p.unsettled, true
	p.unsettled = map[string]time.Time{}
	for _, n := range s.Nodes {
		if len(s.Slots[n.Shard]) > 0 && !n.Failed && !n.Settled() {
			since := cmp.Or(before[n.ID], now)
			p.unsettled[n.ID] = since
			settled = settled && now.Sub(since) >= patience*p.Period
		}
	}
	return settled
}

// describeLayout returns a text that changes with all that matters to the shards, but for who leads them.
func describeLayout(s formation.State) string {
	var text strings.Builder
	for _, n := range s.Nodes {
		if !n.Blank {
			fmt.Fprintln(&text, n.ID, n.Boot, n.Shard, n.Failed, n.Drained, s.SlotCount(n.Shard))
		}
	}
	return text.String()
}
