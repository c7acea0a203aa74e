// Package feed lets data leave a node: through FEED for shoal backup and shoal export, and
// through SYNC for redis-cli --rdb.
//
// A feed is a set of slots that one client reads, in the pieces of store.Copy. Each slot comes whole once.
// A feed that follows then sends the keys that change, as they are by then. It keeps only their names meanwhile,
// and sends no commands: so what it sends may be applied twice, and at any later time.
//
// Invariants:
//   - A piece is made inside the gate, by a node that serves its slot, and leaves once its records have committed.
//   - A feed that cannot keep a slot up to date says that it has lost it. The client then asks for it anew.
//   - A node has at most maxFeeds, and each notes at most maxNoted bytes of names.
package feed

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const maxFeeds = 8

const errTooMany protocol.Error = "ERR This node already serves as many backups and exports as it may at a time"

// Hub holds a node's feeds. Set its exported fields before use.
type Hub struct {
	Config  *config.Live
	Store   *store.Store
	Gate    *gate.Gate
	Cluster state.Source // may be nil
	Logger  *slog.Logger

	mu     sync.Mutex              // orders changes to feeds, and guards wishes
	feeds  atomic.Pointer[[]*feed] // nil if there are none
	wishes map[*caller.Caller]wishes
}

func (h *Hub) list() []*feed {
	if feeds := h.feeds.Load(); feeds != nil {
		return *feeds
	}
	return nil
}

// feedOf returns nil if the caller has none.
func (h *Hub) feedOf(c *caller.Caller) *feed {
	for _, f := range h.list() {
		if f.caller == c {
			return f
		}
	}
	return nil
}

// open gives a caller a feed with no slots. It must be called inside the gate, so that the feed hears of the next View.
func (h *Hub) open(c *caller.Caller, view *gate.View, follows bool) (*feed, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.list()) >= maxFeeds {
		return nil, errTooMany
	}
	f := &feed{caller: c, store: h.Store, gate: h.Gate, role: view.Role, stream: view.Stream, ledger: newLedger(follows, maxNoted)}
	feeds := append(slices.Clone(h.list()), f)
	h.feeds.Store(&feeds)
	return f, nil
}

// close ends the caller's feed, if it has one. It is for the caller's own goroutine.
func (h *Hub) close(c *caller.Caller) {
	f := h.feedOf(c)
	if f == nil {
		return
	}
	f.whole.close()
	f.changes.close()
	h.mu.Lock()
	defer h.mu.Unlock()
	if feeds := slices.DeleteFunc(slices.Clone(h.list()), func(other *feed) bool { return other == f }); len(feeds) > 0 {
		h.feeds.Store(&feeds)
	} else {
		h.feeds.Store(nil)
	}
}

// Changed must hear of each change to a key, while its slot is locked.
func (h *Hub) Changed(change store.Change) {
	for _, f := range h.list() {
		f.ledger.note(change.Slot, change.Database, change.Key)
	}
}

// Cleared must hear that a slot has been emptied, or with store.ManySlots that all have.
func (h *Hub) Cleared(cleared int) {
	for _, f := range h.list() {
		if f.ledger.follows { // any other has only its Copy, which starts again by itself
			f.ledger.lose(func(slot int) bool { return slot == cleared || cleared == store.ManySlots })
		}
	}
}

// Flushed must hear that a database has been emptied.
func (h *Hub) Flushed(database int) {
	if database == 0 {
		h.Cleared(store.ManySlots)
	} else {
		h.Cleared(store.DatabaseSlot(database))
	}
}

// ViewChanged must be called after each View is published, and before the next. So
// a feed loses also a slot that goes and comes back between two of its client's requests.
func (h *Hub) ViewChanged(view *gate.View) {
	for _, f := range h.list() {
		f.confine(view)
	}
}

// Any reports whether there is a feed.
func (h *Hub) Any() bool { return len(h.list()) > 0 }
