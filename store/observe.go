package store

import (
	"iter"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// Cause says why a key changed.
type Cause = core.Cause

// The causes of a Change.
const (
	Written = core.Written
	Expired = core.Expired
	Evicted = core.Evicted
	// Missing is the deletion of a key that did not exist, which changed nothing.
	Missing = core.Missing
)

// Change says that a key was written or removed.
type Change struct {
	Slot  int
	Key   []byte // valid during the call only
	Cause Cause
	In    Journal  // that of the Env; nil for Apply
	Seq   uint64   // of the record that holds it, or 0
	By    *Session // nil for expiry, eviction and Apply

	Database int // in one other than 0, Slot is that of the database
}

// Observer hears of changes while their slot is still locked, on masters and
// replicas alike. It must be quick.
type Observer interface {
	Changed(Change)
	// Cleared says that a slot was emptied or replaced; ManySlots stands for all.
	Cleared(slot int, in Journal, seq uint64)
}

// FlushObserver is an Observer that tells FLUSHDB from FLUSHALL. Others hear of both as Cleared with ManySlots.
type FlushObserver interface {
	Flushed(database int, in Journal, seq uint64)
}

func changeOf(slot int, key []byte, cause Cause, in Journal, seq uint64, by *core.Tx) Change {
	slot, database := core.Split(slot)
	return Change{slot, key, cause, in, seq, (*Session)(by), database}
}

// Observe adds an Observer. Nothing else may use the Store meanwhile.
// If it has a method WantsChanges() bool, that is asked before each Change is made for it.
func (s *Store) Observe(o Observer) {
	flushed := func(_ int, in Journal, seq uint64) { o.Cleared(ManySlots, in, seq) }
	if exact, ok := o.(FlushObserver); ok {
		flushed = exact.Flushed
	}
	choosy, _ := o.(interface{ WantsChanges() bool })
	s.db.Observe(core.Observer{
		Changed: func(slot int, key []byte, cause Cause, in Journal, seq uint64, by *core.Tx) {
			if choosy == nil || choosy.WantsChanges() {
				o.Changed(changeOf(slot, key, cause, in, seq, by))
			}
		},
		Cleared: o.Cleared,
		Flushed: flushed,
	})
}

// ObserveUnits has changed called, after the Observers, with all changes of one command, transaction
// or script, provided that wanted says so. Their keys are valid until it returns. It replaces any
// earlier such call, and nothing else may use the Store meanwhile.
func (s *Store) ObserveUnits(wanted func() bool, changed func(iter.Seq[Change])) {
	s.db.ObserveUnits(core.UnitObserver{Wanted: wanted, Changed: func(changes iter.Seq[core.Change], in Journal, seq uint64) {
		changed(func(yield func(Change) bool) {
			changes(func(c core.Change) bool { return yield(changeOf(c.Slot, c.Key, c.Cause, in, seq, c.By)) })
		})
	}})
}

// Subscribe has send called, as an Observer is, for the keyspace events of database 0. classes are
// letters of notify-keyspace-events, among "Ag$lshzxetmnoc". It replaces any
// earlier subscription.
func (s *Store) Subscribe(classes string, send func(event string, key []byte, in Journal, seq uint64)) error {
	return s.SubscribeAll(classes, func(event string, database int, key []byte, in Journal, seq uint64) {
		if database == 0 {
			send(event, key, in, seq)
		}
	})
}

// SubscribeAll is Subscribe for all databases.
func (s *Store) SubscribeAll(classes string, send func(event string, database int, key []byte, in Journal, seq uint64)) error {
	return s.db.Subscribe(classes, func(event string, slot int, key []byte, in Journal, seq uint64) {
		_, database := core.Split(slot)
		send(event, database, key, in, seq)
	})
}
