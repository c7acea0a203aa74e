package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file finds new masters and moved slots between two states. It does no I/O.
//
// A master records how it came to be one, and the slots that it gains. For a master of the
// first release the others do that, from gossip, but only when they hear the news as it happens.

const (
	// sameMove is the longest pause between two batches of one move.
	sameMove = 10 * time.Second
	// catchingUp is for how long after its start a node may be hearing old news.
	catchingUp = 3 * time.Second
)

type route struct{ from, to string } // shards

// move is the event of a move that may grow yet.
type move struct {
	event     Event
	slots     slots.Set
	lastBatch time.Time
}

// changes is what a node remembers from one look to the next.
type changes struct {
	began time.Time
	moves map[route]*move
}

func newChanges(now time.Time) *changes { return &changes{began: now, moves: map[route]*move{}} }

// between returns the events that lead from one state to the next, as far as this node is to record them.
func (c *changes) between(before, after *state.State, now time.Time) (events []Event) {
	maps.DeleteFunc(c.moves, func(_ route, m *move) bool { return now.Sub(m.lastBatch) > sameMove })
	if e, ok := ownPromotion(before, after, now); ok {
		events = append(events, e)
	}
	was, is := before.Topology, after.Topology
	if was == is {
		return events
	}
	for _, shard := range after.Shards() {
		master, known := is.Master(shard)
		isCurrent := known && now.Sub(c.began) > catchingUp && was.Health(master.ID) == gossip.Alive
		byHearsay := isCurrent && !keepsLog(is, master.ID)
		if byHearsay {
			events = append(events, heardPromotion(before, after, master, now)...)
		}
		wasInShard := before.IsMaster() || before.Status.InSync
		atFirstHand := master.ID == is.Self().ID && wasInShard
		// Only one node may record a move: two would not join its batches alike.
		if atFirstHand || byHearsay && turn(is) == 0 {
			events = append(events, c.arrivals(was, is, master, now)...)
		}
	}
	return append(events, shardsGivenUp(before, after, now)...)
}

// promotion returns the event of a master that has replaced another.
func promotion(kind Kind, before, after *state.State, master gossip.Node, former string, generation, term uint64, now time.Time) Event {
	old, _ := before.Topology.Node(former)
	from := "a node that was forgotten"
	if old.ID != "" {
		from = old.Addr()
	}
	count := after.SlotCount(master.Shard)
	key := Key{Subject: fmt.Sprintf("master/%s/%d", master.Shard, generation), Number: term}
	e := eventOf(master, kind, key, now, fmt.Sprintf("took over %s from %s", slotCount(count), from))
	e.From, e.Slots = from, count
	return e
}

func ownPromotion(before, after *state.State, now time.Time) (Event, bool) {
	self, status := after.Topology.Self(), after.Status
	if !after.IsMaster() || before.IsMaster() || before.Status.Shard != status.Shard {
		return Event{}, false
	}
	former := cmp.Or(before.Status.Master, before.Topology.Shard(status.Shard).Master)
	if former == "" || former == self.ID {
		return Event{}, false
	}
	kind := Failover
	if status.HandedOver {
		kind = Handover
	}
	return promotion(kind, before, after, self, former, status.Generation, status.Term, now), true
}

// heardPromotion returns what gossip shows of a master that records nothing itself.
func heardPromotion(before, after *state.State, master gossip.Node, now time.Time) (events []Event) {
	was, is := before.Topology.Shard(master.Shard), after.Topology.Shard(master.Shard)
	if was.Master == "" {
		return nil
	}
	if is.Generation != was.Generation && after.SlotCount(master.Shard) > 0 {
		const detail = "started its shard anew; its build does not say whether the keys were kept"
		events = append(events, eventOf(master, QuorumLost, Key{Subject: "generation/" + master.Shard, Number: is.Generation}, now, detail))
	}
	if is.Master == was.Master {
		return events
	}
	e := promotion(Handover, before, after, master, was.Master, is.Generation, is.Term, now)
	if former, _ := after.Topology.Node(was.Master); !former.Leaving {
		e.Kind, e.Detail = Failover, e.Detail+"; its build does not say whether that was planned"
	}
	return append(events, e)
}

// arrivals returns the moves by which a master's shard has gained slots.
func (c *changes) arrivals(was, is *gossip.Topology, master gossip.Node, now time.Time) (events []Event) {
	if slices.Equal(was.Ranges(master.Shard), is.Ranges(master.Shard)) {
		return nil
	}
	gained := slotset.Without(slotset.Of(is.Ranges(master.Shard)), slotset.Of(was.Ranges(master.Shard)))
	grown := map[route]*move{}
	for slot := range slots.Count {
		if !gained.Has(slot) || was.Owner(slot) == "" || isGone(was, is, was.Owner(slot)) {
			continue
		}
		way := route{was.Owner(slot), master.Shard}
		if c.moves[way] == nil {
			source, _ := was.Master(way.from)
			c.moves[way] = &move{event: eventOf(master, Move, once(Move, is.Self().ID, now, way.from, way.to), now, "")}
			c.moves[way].event.From = source.Addr()
		}
		grown[way] = c.moves[way]
		grown[way].slots.Add(slots.Range{First: slot, Last: slot})
	}
	for _, m := range grown {
		m.lastBatch, m.event.Slots = now, m.slots.Len()
		m.event.Detail = fmt.Sprintf("got %s from %s: %s", slotCount(m.event.Slots), m.event.From, describe(m.slots.Ranges()))
		events = append(events, m.event)
	}
	return events
}

// isGone reports whether a shard whose master did not answer has lost its last node. Whoever has its slots now did not get them by a move.
func isGone(was, is *gossip.Topology, shard string) bool {
	return len(is.Members(shard)) == 0 && was.Health(was.Shard(shard).Master) != gossip.Alive
}

func shardsGivenUp(before, after *state.State, now time.Time) (events []Event) {
	for _, shard := range before.Shards() {
		if e, ok := givenUp(before, after, shard, now); ok {
			events = append(events, e)
		}
	}
	return events
}

// givenUp returns the loss of a shard whose last node was forgotten while it still had slots.
func givenUp(before, after *state.State, shard string, now time.Time) (Event, bool) {
	ranges := before.Topology.Ranges(shard)
	if len(ranges) == 0 || len(after.Topology.Members(shard)) > 0 {
		return Event{}, false
	}
	last := before.Topology.Members(shard)[0]
	if !after.Topology.Forgotten(last.ID) || after.Topology.Owner(ranges[0].First) != "" {
		return Event{}, false // this node has only missed that the slots were moved away first
	}
	detail := fmt.Sprintf("was forgotten as the last node of its shard, with the keys of %s: %s", slotCount(before.SlotCount(shard)), describe(ranges))
	return eventOf(last, DataLost, Key{Subject: "given-up/" + shard}, now, detail), true
}

func slotCount(n int) string {
	if n == 1 {
		return "1 slot"
	}
	return fmt.Sprint(n, " slots")
}

// describe writes the first few of some ranges.
func describe(ranges []slots.Range) string {
	const shown = 6
	var words []string
	for _, r := range ranges[:min(len(ranges), shown)] {
		words = append(words, r.String())
	}
	if len(ranges) > shown {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}
