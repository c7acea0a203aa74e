package core

import (
	"fmt"
	"iter"
	"strings"
)

// Cause says why a key changed. The numbers are part of the format of records.
type Cause uint8

// The causes.
const (
	Written Cause = iota
	Expired
	Evicted
	// Missing is the deletion of a key that did not exist, which changed nothing.
	Missing
)

// Observer hears of changes while their slot is locked. by is nil unless a
// client's command made the change. The slot of a change or an event may be virtual: see Split.
type Observer struct {
	Changed func(slot int, key []byte, cause Cause, in Journal, seq uint64, by *Tx)
	// Cleared says that a slot, or with ManySlots every slot, lost all its keys.
	Cleared func(slot int, in Journal, seq uint64)
	// Flushed says that one database lost all its keys.
	Flushed func(database int, in Journal, seq uint64)
}

// Observe adds an Observer. Nothing else may use the keyspace meanwhile.
func (db *DB) Observe(o Observer) { db.observers = append(db.observers, o) }

// UnitObserver hears of all changes of a unit together, after the Observers.
type UnitObserver struct {
	// Wanted is asked first, so that a unit costs nothing while nobody listens.
	Wanted func() bool
	// Changed may keep the keys until it returns.
	Changed func(changes iter.Seq[Change], in Journal, seq uint64)
}

// Change is one change of a unit. By is nil unless a client's command made it.
type Change struct {
	Slot  int
	Key   []byte
	Cause Cause
	By    *Tx
}

// ObserveUnits sets the UnitObserver. Nothing else may use the keyspace meanwhile.
func (db *DB) ObserveUnits(o UnitObserver) { db.unitObserver = &o }

// EventClass is a set of kinds of keyspace events.
type EventClass uint16

// The classes, in the order of eventLetters.
const (
	GenericEvent EventClass = 1 << iota
	StringEvent
	ListEvent
	SetEvent
	HashEvent
	SortedSetEvent
	ExpiredEvent
	EvictedEvent
	StreamEvent
	MissEvent
	NewEvent
	OverwrittenEvent
	TypeChangedEvent
)

// eventLetters are the classes' letters in notify-keyspace-events.
const eventLetters = "g$lshzxetmnoc"

type subscription struct {
	classes EventClass
	send    func(event string, slot int, key []byte, in Journal, seq uint64)
}

// Subscribe has send called for the keyspace events of the classes with these
// letters, in place of any earlier subscription.
func (db *DB) Subscribe(letters string, send func(event string, slot int, key []byte, in Journal, seq uint64)) error {
	var classes EventClass
	for _, letter := range letters {
		if i := strings.IndexRune(eventLetters, letter); i >= 0 {
			classes |= 1 << i
		} else if letter == 'A' {
			classes |= MissEvent - 1
		} else {
			return fmt.Errorf("%q is no class of events", letter)
		}
	}
	if classes == 0 {
		db.events.Store(nil)
	} else {
		db.events.Store(&subscription{classes, send})
	}
	return nil
}

// Notify sends a keyspace event about the key, if anybody wants its class.
func (it *Item) Notify(class EventClass, event string) {
	if it.tx.db.wants(class) {
		it.tx.notices.addEvent(event, it.slot, it.Key)
	}
}

func (db *DB) wants(class EventClass) bool {
	sub := db.events.Load()
	return sub != nil && sub.classes&class != 0
}

// EventFor chooses between a master's event and a replica's. They differ where Redis replicates a write as another command.
func (it *Item) EventFor(master, replica string) string {
	if it.tx.replaying {
		return replica
	}
	return master
}

func (tx *Tx) noteChange(slot int, key []byte, cause Cause) {
	if cause != Missing {
		s := tx.db.slot(slot)
		if s.version++; s.copies != nil {
			s.copies.keyChanged(key)
		}
		tx.alertGuard(slot, key)
	}
	if cause == Written {
		tx.db.stripe(slot).changes++
	}
	tx.notices.add(noticeChange, byte(cause), slot, key)
}

func (tx *Tx) noteFlushed(database int) {
	tx.alertGuards()
	tx.notices.add(noticeFlushed, 0, database, nil)
}

func (tx *Tx) noteCleared(slot int) {
	tx.alertGuards()
	tx.notices.add(noticeCleared, 0, slot, nil)
}
