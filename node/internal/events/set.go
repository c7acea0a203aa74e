package events

import (
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file merges events. It does no I/O.

// The log keeps the newest maxOfKind events of each kind, and of those the newest maxEvents.
const (
	maxOfKind = 200
	maxEvents = 2000
)

// set is the log at one moment. It never changes. The zero set is empty.
type set struct {
	events []Event // oldest first
	byKey  map[Key]Event
	// latest has for each Subject the event with the highest Number, and of two the one that Ends.
	latest map[string]Event
	digest uint64 // equal for equal sets
}

// with returns the set with more events in it.
func (s set) with(more []Event) set {
	byKey := make(map[Key]Event, len(s.byKey)+len(more))
	maps.Copy(byKey, s.byKey)
	for _, e := range more {
		if e = e.plain(); isNews(e, byKey) {
			byKey[e.Key] = e
		}
	}
	next := set{byKey: byKey, latest: map[string]Event{}}
	kept := map[Kind]int{}
	var encoded []byte
	for _, e := range slices.Backward(slices.SortedFunc(maps.Values(byKey), compare)) {
		if kept[e.Kind]++; kept[e.Kind] > maxOfKind || len(next.events) == maxEvents {
			delete(byKey, e.Key)
			continue
		}
		next.events = append(next.events, e)
		encoded = e.appendTo(encoded[:0])
		next.digest += xxhash.Sum64(encoded)
		if other, found := next.latest[e.Key.Subject]; !found || e.Key.follows(other.Key) {
			next.latest[e.Key.Subject] = e
		}
	}
	slices.Reverse(next.events)
	return next
}

func isNews(e Event, known map[Key]Event) bool {
	old, found := known[e.Key]
	return !found || e.replaces(old)
}

func (k Key) follows(other Key) bool {
	return k.Number > other.Number || k.Number == other.Number && k.Ends
}

// missingFrom returns the events that would be news to a node which has only those given.
func (s set) missingFrom(theirs []Event) []Event {
	known := make(map[Key]Event, len(theirs))
	for _, e := range theirs {
		known[e.Key] = e
	}
	return slices.DeleteFunc(slices.Clone(s.events), func(e Event) bool { return !isNews(e, known) })
}

// ongoing returns the event that began a subject's trouble, if none has ended it.
func (s set) ongoing(subject string) (Event, bool) {
	e, found := s.latest[subject]
	return e, found && !e.Key.Ends
}

// nextTrouble returns the Key of the event that begins a subject's next trouble.
func (s set) nextTrouble(subject string) Key {
	return Key{Subject: subject, Number: s.latest[subject].Key.Number + 1}
}
