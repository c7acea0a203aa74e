// Package events keeps the cluster's log of what has happened to it.
//
// Every node holds the whole log, as a set. Whoever knows best records an event, by its own clock, and
// sends it to the others. Several nodes may record the same one, and its Key makes one of them.
//
// Invariants:
//   - Two nodes that have traded their logs hold the same events, in the same order.
//   - A node that hears of an event late does not change its time.
//   - The log is bounded, and one kind fills at most a tenth of it.
package events

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Feature is listed by a node that keeps the log, and so records its own events.
const Feature = "events"

// Kind is the kind of an event. A node keeps those that it does not know, too.
type Kind string

// The kinds. docs/monitoring.md says what each means.
const (
	NodeDown      Kind = "node-down"
	NodeUp        Kind = "node-up"
	CutOff        Kind = "cut-off"
	Failover      Kind = "failover"
	Handover      Kind = "handover"
	QuorumLost    Kind = "quorum-lost"
	SlotsUnserved Kind = "slots-unserved"
	SlotsServed   Kind = "slots-served"
	DataLost      Kind = "data-lost"
	Move          Kind = "move"
	HotKey        Kind = "hot-key"
	Setting       Kind = "setting"
)

// maxText bounds the detail of an event, and maxName each of its other texts, in bytes.
const (
	maxText = 400
	maxName = 160
)

// Key tells an event from all others. Nodes that record the same event give it the same Key.
type Key struct {
	Subject string `json:"subject"`
	// Number counts the events of one Subject.
	Number uint64 `json:"number,omitempty"`
	// Ends says that this one ends the trouble which the event with that Number began.
	Ends bool `json:"ends,omitempty"`
}

// Event is one entry of the log, as it is saved and sent to peers.
type Event struct {
	Key  Key   `json:"key"`
	Time int64 `json:"time_ms"`
	Kind Kind  `json:"kind"`
	// Node is the address of the node that it is about, at that time.
	Node   string `json:"node"`
	NodeID string `json:"node_id"`
	Shard  string `json:"shard,omitempty"`
	Detail string `json:"detail"`
	// From is the former master of some Slots that Node has gained.
	From  string `json:"from,omitempty"`
	Slots int    `json:"slots,omitempty"`
}

// Entry is an event as operators get it.
type Entry struct {
	Time   string `json:"time"` // RFC 3339 in UTC, with milliseconds
	Kind   Kind   `json:"kind"`
	Node   string `json:"node"`
	NodeID string `json:"node_id"`
	Shard  string `json:"shard"`
	Detail string `json:"detail"`
}

// Entries returns events as operators get them.
func Entries(events []Event) []Entry {
	entries := make([]Entry, len(events))
	for i, e := range events {
		at := time.UnixMilli(e.Time).UTC().Format("2006-01-02T15:04:05.000Z")
		entries[i] = Entry{Time: at, Kind: e.Kind, Node: e.Node, NodeID: e.NodeID, Shard: e.Shard, Detail: e.Detail}
	}
	return entries
}

// compare orders events by time, and is 0 only for equal ones.
func compare(a, b Event) int {
	if a.Time != b.Time {
		return cmp.Compare(a.Time, b.Time)
	}
	// The encoding begins with these two, which mostly spare the making of it.
	if order := cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key.Subject, b.Key.Subject)); order != 0 || a == b {
		return order
	}
	return strings.Compare(string(a.appendTo(nil)), string(b.appendTo(nil)))
}

// appendTo appends all that this build knows of an event.
func (e Event) appendTo(b []byte) []byte {
	for _, text := range []string{string(e.Kind), e.Key.Subject, e.Node, e.NodeID, e.Shard, e.Detail, e.From} {
		b = append(append(b, text...), 0)
	}
	for _, number := range []int64{e.Time, int64(e.Key.Number), int64(e.Slots)} {
		b = append(strconv.AppendInt(b, number, 10), 0)
	}
	return strconv.AppendBool(b, e.Key.Ends)
}

// replaces reports whether e is the better of two accounts of one event: the earlier,
// or of a move that is still growing, the larger.
func (e Event) replaces(old Event) bool {
	if e.Kind == Move && old.Kind == Move && e.Slots != old.Slots {
		return e.Slots > old.Slots
	}
	return compare(e, old) < 0
}

// plain returns e with texts that are short, and do nothing to a terminal. A plain event stays as it is.
func (e Event) plain() Event {
	e.Detail, e.Kind = plainText(e.Detail, maxText), Kind(plainText(string(e.Kind), maxName))
	for _, name := range []*string{&e.Key.Subject, &e.Node, &e.NodeID, &e.Shard, &e.From} {
		*name = plainText(*name, maxName)
	}
	return e
}

func plainText(text string, limit int) string {
	const cut = "..."
	text = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(cut)], "") + cut
	}
	return text
}
