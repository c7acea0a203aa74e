package events

import (
	"fmt"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
)

// This file has the events that other parts of a node report.

// about returns an event of this node, with the present time.
func (l *Log) about(kind Kind, key Key, detail string) Event {
	return eventOf(l.cluster.State().Topology.Self(), kind, key, time.Now(), detail)
}

func eventOf(n gossip.Node, kind Kind, key Key, at time.Time, detail string) Event {
	return Event{Key: key, Time: at.UnixMilli(), Kind: kind, Node: n.Addr(), NodeID: n.ID, Shard: n.Shard, Detail: detail}
}

// once returns the Key of an event that only one node can know of. What tells it from others of the same instant is in parts.
func once(kind Kind, node string, at time.Time, parts ...string) Key {
	return Key{Subject: fmt.Sprintf("%s/%s/%x", kind, node, xxhash.Sum64(fmt.Appendf(nil, "%q", parts))), Number: uint64(at.UnixMilli())}
}

// NoteStop records that the node stops: for a failure, or on request if that is nil.
func (l *Log) NoteStop(failure error) {
	detail := wasStopped
	if failure != nil {
		detail = "could not go on: " + failure.Error()
	}
	self, log := l.cluster.State().Topology.Self(), l.current()
	if _, recorded := log.ongoing(absence(self)); !recorded {
		l.Record(l.about(NodeDown, log.nextTrouble(absence(self)), detail))
	}
}

// NoteLoss records that the node goes on without some of its shard's data. The subject and number tell that loss from all others.
func (l *Log) NoteLoss(subject string, number uint64, detail string) {
	l.Record(l.about(DataLost, Key{Subject: "loss/" + subject, Number: number}, detail))
}

// NoteForget records the loss, if this node was told to forget the last of a shard. Those who
// only watch may miss it, when the slots get their new owner between two of their looks.
func (l *Log) NoteForget(before, after *state.State) {
	l.Record(shardsGivenUp(before, after, time.Now())...)
}

// NoteHotKey records a key of this node that has begun to take much of the cluster's reads.
func (l *Log) NoteHotKey(h hotkeys.Hot, hideName bool) {
	const shownBytes = 60 // escapes may make four of each
	name := strconv.Quote(string(h.Key[:min(len(h.Key), shownBytes)]))
	if len(h.Key) > shownBytes {
		name += "..."
	}
	if hideName {
		name = "a key"
	}
	if h.Database != 0 {
		name += fmt.Sprint(" in database ", h.Database)
	}
	detail := fmt.Sprintf("%s takes %.0f%% of the cluster's reads, %.0f a second", name, 100*h.Share, h.Reads)
	l.Record(l.about(HotKey, once(HotKey, l.cluster.ID(), time.Now(), detail), detail))
}

// NoteSettings records changes of cluster-wide entries. Each has its time and its node in it, so all
// who hear of one make the same event, and need not send it.
func (l *Log) NoteSettings(_ clusterwide.Entries, news []clusterwide.Entry) {
	var events []Event
	for _, entry := range news {
		if through, known := l.cluster.State().Topology.Node(entry.Node); known {
			key := Key{Subject: fmt.Sprintf("setting/%s/%x", entry.Kind, xxhash.Sum64String(entry.Name)), Number: entry.Version}
			through.Shard = ""
			events = append(events, eventOf(through, Setting, key, entry.Time, entry.Describe()))
		}
	}
	l.merge(events)
}
