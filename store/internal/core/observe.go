package core

import (
	"fmt"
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
// client's command made the change.
type Observer struct {
	Changed func(slot int, key []byte, cause Cause, in Journal, seq uint64, by *Tx)
	// Cleared says that a slot, or with ManySlots every slot, lost all its keys.
	Cleared func(slot int, in Journal, seq uint64)
}

// Observe adds an Observer. Nothing else may use the keyspace meanwhile.
func (db *DB) Observe(o Observer) { db.observers = append(db.observers, o) }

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
	send    func(event string, key []byte, in Journal, seq uint64)
}

// Subscribe has send called for the keyspace events of the classes with these
// letters, in place of any earlier subscription.
func (db *DB) Subscribe(letters string, send func(event string, key []byte, in Journal, seq uint64)) error {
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

// notice is a change or an event that waits for its unit's sequence number.
type notice struct {
	event   string // "" for a change
	keyEnd  int    // in Tx.noticeKeys, where the key follows that of the notice before
	slot    int
	cause   Cause
	cleared bool
	then    func(in Journal, seq uint64) // if set, all that there is to do
}

// Notify sends a keyspace event about the key, if anybody wants its class.
func (it *Item) Notify(class EventClass, event string) {
	if sub := it.tx.db.events.Load(); sub != nil && sub.classes&class != 0 {
		it.tx.note(notice{event: event}, it.Key)
	}
}

func (tx *Tx) noteChange(slot int, key []byte, cause Cause) {
	if cause != Missing {
		s := tx.db.slot(slot)
		if s.version++; s.copies != nil {
			s.copies.keyChanged(key)
		}
	}
	if len(tx.db.observers) > 0 {
		tx.note(notice{slot: slot, cause: cause}, key)
	}
}

func (tx *Tx) noteCleared(slot int) { tx.note(notice{slot: slot, cleared: true}, nil) }

func (tx *Tx) note(n notice, key []byte) {
	tx.noticeKeys = append(tx.noticeKeys, key...)
	n.keyEnd = len(tx.noticeKeys)
	tx.notices = append(tx.notices, n)
}

func (tx *Tx) announce(seq uint64) {
	start := 0
	for i := range tx.notices {
		n := &tx.notices[i]
		key := tx.noticeKeys[start:n.keyEnd:n.keyEnd]
		start = n.keyEnd
		if n.then != nil {
			n.then(tx.env.Journal, max(seq, tx.seen))
			n.then = nil
			continue
		}
		if n.event != "" {
			if sub := tx.db.events.Load(); sub != nil {
				sub.send(n.event, key, tx.env.Journal, seq)
			}
			continue
		}
		by := tx
		if tx.own || n.cause == Expired {
			by = nil
		}
		for _, o := range tx.db.observers {
			if n.cleared {
				o.Cleared(n.slot, tx.env.Journal, seq)
			} else {
				o.Changed(n.slot, key, n.cause, tx.env.Journal, seq, by)
			}
		}
	}
	tx.notices, tx.noticeKeys = trimmed(tx.notices, maxIdleItems), trimmed(tx.noticeKeys, maxIdleKeyBytes)
}
