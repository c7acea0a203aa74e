package overview

import (
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

const (
	maxEvents = 50
	// lookPause bounds how often the topology is compared; sameMove joins the batches of a move.
	lookPause = 100 * time.Millisecond
	sameMove  = 10 * time.Second
)

// Event is a change that the node has seen since it started.
type Event struct {
	Time  int64  `json:"time_ms"`
	Kind  string `json:"kind"` // failover or move
	From  string `json:"from"`
	To    string `json:"to"`
	Slots int    `json:"slots"`
}

type history struct {
	mu   sync.Mutex
	list []Event // newest first
}

func (h *history) follow(c state.Source, stop <-chan struct{}) {
	for before := c.State(); ; {
		select {
		case <-before.Changed():
		case <-stop:
			return
		}
		after := c.State()
		h.add(changes(before, after), time.Now())
		before = after
		select {
		case <-time.After(lookPause):
		case <-stop:
		}
	}
}

func changes(before, after *state.State) (events []Event) {
	addr := func(t *gossip.Topology, shard string) string {
		n, _ := t.Node(t.Shard(shard).Master)
		return n.Addr()
	}
	was, is := before.Topology, after.Topology
	for _, shard := range after.Shards() {
		if old := was.Shard(shard).Master; old != "" && old != is.Shard(shard).Master {
			events = append(events, Event{Kind: "failover", From: addr(was, shard), To: addr(is, shard), Slots: after.SlotCount(shard)})
		}
		if slices.Equal(was.Ranges(shard), is.Ranges(shard)) {
			continue
		}
		gained := map[string]int{}
		owned, kept := slotset.Of(is.Ranges(shard)), slotset.Of(was.Ranges(shard))
		owned.Subtract(&kept)
		for slot := range slots.Count {
			if owned.Has(slot) && was.Owner(slot) != "" {
				gained[was.Owner(slot)]++
			}
		}
		for from, n := range gained {
			events = append(events, Event{Kind: "move", From: addr(was, from), To: addr(is, shard), Slots: n})
		}
	}
	return events
}

func (h *history) add(events []Event, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range events {
		e.Time = now.UnixMilli()
		if i := slices.IndexFunc(h.list, func(old Event) bool {
			return e.Kind == "move" && old.Kind == e.Kind && old.From == e.From && old.To == e.To && e.Time-old.Time < sameMove.Milliseconds()
		}); i >= 0 {
			e.Slots += h.list[i].Slots
			h.list = slices.Delete(h.list, i, i+1)
		}
		h.list = slices.Insert(h.list[:min(len(h.list), maxEvents-1)], 0, e)
	}
}

func (h *history) events() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]Event{}, h.list...)
}
