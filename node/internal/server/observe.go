package server

import (
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// observer passes the store's changes on to waiters, watches, trackers and feeds.
type observer struct{ *Server }

// WantsChanges reports whether there is anybody whom Changed might tell.
func (o observer) WantsChanges() bool {
	return o.feeds.Any() || o.dispatcher.Parked.Any() || o.dispatcher.Watches.Any() || o.tracking.Any()
}

func (o observer) Changed(change store.Change) {
	if change.Cause == store.Missing {
		return
	}
	o.feeds.Changed(change)
	o.dispatcher.Parked.Changed(change.Slot, change.Database, change.Key)
	if change.Cause != store.Expired { // a watch knows its key's deadline
		o.dispatcher.Watches.Changed(change.Slot, change.Database, change.Key)
	}
	if o.tracking.Watching(change.Slot) {
		o.tracking.Changed(change)
	}
}

func (o observer) Cleared(slot int, in store.Journal, seq uint64) {
	o.feeds.Cleared(slot)
	if slot == store.ManySlots {
		o.dispatcher.Parked.AllChanged()
		o.dispatcher.Watches.Break(func(key watch.Key) bool { return key.Exists })
		o.tracking.Flushed(tracking.CauseOf(in, seq))
	}
	// One slot is replaced only while it is not served, when ViewChanged has let go of it.
}

func (o observer) Flushed(database int, in store.Journal, seq uint64) {
	o.feeds.Flushed(database)
	o.dispatcher.Parked.AllChanged()
	o.dispatcher.Watches.Break(func(key watch.Key) bool { return key.Exists && key.Database == database })
	o.tracking.Flushed(tracking.CauseOf(in, seq))
}

func everySlot(int) bool { return true }

// release voids the leases and watches, and wakes the waiters in the slots that match.
func (s *Server) release(match func(slot int) bool) {
	s.opts.Store.VoidLeases(match)
	s.dispatcher.Parked.WakeAll(match)
	s.dispatcher.Watches.Break(func(key watch.Key) bool { return match(key.Slot) })
}

// ViewChanged lets go of what the node has promised about keys that it no longer
// serves. It must be called after each View is published, and before the next.
func (s *Server) ViewChanged(before, after *gate.View) {
	s.grants.ViewChanged(before, after)
	s.broker.ViewChanged(before, after)
	s.feeds.ViewChanged(after)
	if before == nil || before.Role == gate.Closed {
		return
	}
	if after.Role != before.Role || after.Stream != before.Stream {
		s.release(everySlot)
		// Key by key, since rueidisaside deadlocks on the notice that names none; and
		// aside, since a handover must not wait for a large table.
		go s.tracking.Lost(everySlot)
		return
	}
	lost := func(slot int) bool { return before.Slots.Has(slot) && !after.Slots.Has(slot) }
	for slot := range slots.Count {
		if lost(slot) {
			s.release(lost)
			s.tracking.Lost(lost)
			return
		}
	}
}
