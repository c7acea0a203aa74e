package overview

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/events"
)

const maxEvents = 50

// Event is a change of the master of some slots. The event log has all others too.
type Event struct {
	Time  int64  `json:"time_ms"`
	Kind  string `json:"kind"` // failover or move
	From  string `json:"from"`
	To    string `json:"to"`
	Slots int    `json:"slots"`
	// Planned says that a failover was a handover.
	Planned bool `json:"planned,omitempty"`
}

// changesOfMaster picks the latest from a log, newest first.
func changesOfMaster(log []events.Event) []Event {
	changes := []Event{}
	for _, e := range slices.Backward(log) {
		change := Event{Time: e.Time, Kind: string(e.Kind), From: e.From, To: e.Node, Slots: e.Slots}
		switch e.Kind {
		case events.Failover, events.Move:
		case events.Handover:
			change.Kind, change.Planned = string(events.Failover), true
		default:
			continue
		}
		if changes = append(changes, change); len(changes) == maxEvents {
			break
		}
	}
	return changes
}

// recentLosses picks the losses of data that the person on call may not have heard of yet.
func recentLosses(log []events.Event, now time.Time) []events.Entry {
	since := now.Add(-time.Hour).UnixMilli()
	return events.Entries(slices.DeleteFunc(slices.Clone(log), func(e events.Event) bool { return e.Kind != events.DataLost || e.Time < since }))
}
