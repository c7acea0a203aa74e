package events

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/slots"
)

// This file decides when a node is down or back, and when slots are unserved or served again. It does no I/O.
//
// Those in trouble cannot report it, so every other node watches for it. They take turns, and as a rule
// the first spares the others the work. A node that is cut off sees all the rest fail, so a trouble
// begins as a doubt, which is recorded only if a roll call bears it out.

const (
	// turnLength is how long each node gives the one before it to record a trouble.
	turnLength = 250 * time.Millisecond
	// doubtEvery is the pause before a doubt that was not recorded comes up again.
	doubtEvery = time.Second

	wasStopped = "was stopped"
	// unowned stands for a shard in the subject of slots that have none.
	unowned = "unowned"
)

// absence is the subject of the troubles of one start of a node.
func absence(n gossip.Node) string { return "absence/" + n.ID + "/" + strconv.FormatUint(n.Boot, 10) }

func outage(shard string) string { return "outage/" + shard }

type condition uint8

const (
	unsure condition = iota
	well
	troubled
)

// spell is the time for which a subject has been in one condition, as this node sees it.
type spell struct {
	condition condition
	since     time.Time
	recorded  bool      // its trouble has been in the log
	doubted   time.Time // when it last came up as a doubt
}

// troubles is what a node remembers from one look to the next.
type troubles struct {
	spells  map[string]*spell      // by subject
	nodes   map[string]gossip.Node // by id, as last seen
	started bool                   // the node's own start has been recorded
}

// recorders is how many nodes, the first in turn, record a return or a restart at once. All see it at
// the same moment, and each that records it calls every other. The rest leave a restart to them,
// and wait their turn for a return, since the first may never have seen the trouble.
const recorders = 6

// findings are the result of one look.
type findings struct {
	certain []Event
	doubts  []doubt
	// pending says that a trouble or its end has yet to be recorded, and returned that a peer is within reach again.
	pending, returned bool
}

// look is one pass over a state.
type look struct {
	findings
	state      *state.State
	log        set
	now        time.Time
	wait       time.Duration // for the nodes whose turn comes first
	isRecorder bool
	was        map[string]*spell
	spells     map[string]*spell
}

// look compares a state with the log. Slots count as unserved after grace, which an election does not take.
func (t *troubles) look(s *state.State, log set, now time.Time, grace time.Duration) findings {
	ahead := turn(s.Topology)
	k := &look{state: s, log: log, now: now, wait: time.Duration(ahead) * turnLength, isRecorder: ahead < recorders, was: t.spells, spells: map[string]*spell{}}
	self, nodes := s.Topology.Self(), map[string]gossip.Node{}
	for _, n := range s.Topology.Nodes() {
		if n.ID == self.ID {
			continue
		}
		if old, known := t.nodes[n.ID]; known && old.Boot != n.Boot && k.isRecorder {
			k.atRestart(old, n)
		}
		k.atNode(n)
		nodes[n.ID] = n
	}
	owned := 0
	for _, shard := range s.Shards() {
		if count := s.SlotCount(shard); count > 0 {
			k.atShard(shard, grace)
			owned += count
		}
	}
	if s.WasWhole && s.Topology.Formed() {
		k.atUnowned(slots.Count-owned, grace)
		k.atVanishedShards(owned == slots.Count)
	}
	if knowsAddress := self.IP != "" || self.BusPort == 0; knowsAddress && !t.started {
		k.certain, t.started = append(k.certain, start(self)), true
	}
	t.spells, t.nodes = k.spells, nodes
	return k.findings
}

// start returns the event of a node's start, whose time is in its record.
func start(n gossip.Node) Event {
	key := Key{Subject: "start/" + n.ID, Number: n.Boot}
	e := eventOf(n, NodeUp, key, time.UnixMilli(int64(n.Boot)), "has started")
	e.Shard = "" // it may not know its own yet
	return e
}

// follow returns a subject's spell, which is a new one if its condition has changed.
func (k *look) follow(subject string, now condition) *spell {
	s := k.was[subject]
	if s == nil || s.condition != now {
		s = &spell{condition: now, since: k.now}
	}
	if _, ongoing := k.log.ongoing(subject); ongoing {
		s.recorded = true
	}
	k.spells[subject] = s
	return s
}

// isDue reports whether a spell is a trouble that should now come up as a doubt.
func (k *look) isDue(s *spell, grace time.Duration) bool {
	if s.condition != troubled || s.recorded {
		return false
	}
	k.pending = true
	if k.now.Sub(s.since) < grace+k.wait || k.now.Sub(s.doubted) < doubtEvery {
		return false
	}
	s.doubted = k.now
	return true
}

// ending returns the Key that ends a subject's trouble in the log, and how long that has lasted, if the spell is its end.
func (k *look) ending(subject string, s *spell) (end Key, lasted time.Duration, ok bool) {
	began, ongoing := k.log.ongoing(subject)
	lasted = s.since.Sub(time.UnixMilli(began.Time))
	if !ongoing || s.condition != well || lasted <= 0 {
		return Key{}, 0, false
	}
	if !k.isRecorder && k.now.Sub(s.since) < k.wait {
		k.pending = true
		return Key{}, 0, false
	}
	return Key{Subject: subject, Number: began.Key.Number, Ends: true}, lasted.Round(100 * time.Millisecond), true
}

func (k *look) atNode(n gossip.Node) {
	now := unsure
	switch health := k.state.Topology.Health(n.ID); {
	case health == gossip.Failed:
		now = troubled
	case health == gossip.Alive && !n.Leaving:
		now = well
	}
	subject := absence(n)
	s := k.follow(subject, now)
	if now == well && s != k.was[subject] {
		k.returned = true
	}
	// A node that has just joined may still be told that the one it replaces is alive.
	if end, lasted, ok := k.ending(subject, s); ok && !k.isReplaced(n) {
		k.certain = append(k.certain, eventOf(n, NodeUp, end, s.since, fmt.Sprintf("answers again after %v, and has not restarted", lasted)))
	}
	if k.isDue(s, 0) {
		at, detail := k.describeEnd(n, s.since)
		k.doubts = append(k.doubts, doubt{eventOf(n, NodeDown, k.log.nextTrouble(subject), at, detail), false})
	}
}

// isHeir reports whether a node has started at the address of another, after that one.
func isHeir(n, of gossip.Node) bool { return n.Addr() == of.Addr() && n.Boot > of.Boot }

func (k *look) isReplaced(n gossip.Node) bool {
	return slices.ContainsFunc(k.state.Topology.Nodes(), func(other gossip.Node) bool { return isHeir(other, n) })
}

// describeEnd says when and how a node has ended that was first missed at some time. That
// must not come after the start of another node at its address, which would seem to be the one that is down.
func (k *look) describeEnd(n gossip.Node, missed time.Time) (at time.Time, detail string) {
	for _, heir := range k.state.Topology.Nodes() {
		if isHeir(heir, n) && int64(heir.Boot) <= missed.UnixMilli() {
			return time.UnixMilli(int64(heir.Boot) - 1), "had ended by this time, when a new node was started at its address"
		}
	}
	if n.Leaving {
		return missed, wasStopped
	}
	return missed, "does not answer " + k.state.Topology.Self().Addr()
}

// atRestart sees to it that a restart is in the log, with the end before it, however quick it was.
func (k *look) atRestart(old, n gossip.Node) {
	if !keepsLog(k.state.Topology, n.ID) {
		k.certain = append(k.certain, start(n))
	}
	subject := absence(old)
	if _, ongoing := k.log.ongoing(subject); ongoing {
		return
	}
	at, detail := time.UnixMilli(int64(n.Boot)-1), "had ended by this time, when it was started again"
	if s := k.was[subject]; s != nil && s.condition == troubled && s.since.Before(at) {
		at, detail = s.since, "did not answer "+k.state.Topology.Self().Addr()
	}
	k.certain = append(k.certain, eventOf(old, NodeDown, k.log.nextTrouble(subject), at, detail))
}

func (k *look) atShard(shard string, grace time.Duration) {
	master, _ := k.state.Master(shard)
	health, now := k.state.Topology.Health(master.ID), unsure
	if !k.state.Served(shard) {
		now = troubled
	} else if health == gossip.Alive {
		now = well
	}
	if master.ID == "" { // it has been forgotten, or has left
		master = k.state.Topology.Members(shard)[0]
	}
	subject, count := outage(shard), k.state.SlotCount(shard)
	s := k.follow(subject, now)
	if end, lasted, ok := k.ending(subject, s); ok {
		k.certain = append(k.certain, eventOf(master, SlotsServed, end, s.since, fmt.Sprintf("serves %s again, after %v", slotCount(count), lasted)))
	}
	if k.isDue(s, grace) {
		detail := fmt.Sprintf("its shard has no master for %s: %s", slotCount(count), describe(k.state.Topology.Ranges(shard)))
		k.doubts = append(k.doubts, doubt{eventOf(master, SlotsUnserved, k.log.nextTrouble(subject), s.since, detail), health != gossip.Failed})
	}
}

func (k *look) atUnowned(count int, grace time.Duration) {
	now := well
	if count > 0 {
		now = troubled
	}
	subject, self := outage(unowned), k.state.Topology.Self()
	self.Shard = ""
	s := k.follow(subject, now)
	if end, lasted, ok := k.ending(subject, s); ok {
		k.certain = append(k.certain, eventOf(self, SlotsServed, end, s.since, fmt.Sprintf("sees an owner for every slot again, after %v", lasted)))
	}
	if k.isDue(s, grace) {
		k.doubts = append(k.doubts, doubt{eventOf(self, SlotsUnserved, k.log.nextTrouble(subject), s.since, "sees no owner for "+slotCount(count)), true})
	}
}

// atVanishedShards ends the outages of the shards that were given up, once all slots have owners again.
func (k *look) atVanishedShards(allOwned bool) {
	now := unsure
	if allOwned {
		now = well
	}
	for subject := range k.was {
		began, ongoing := k.log.ongoing(subject)
		if !ongoing || began.Kind != SlotsUnserved || k.spells[subject] != nil {
			continue
		}
		s, self := k.follow(subject, now), k.state.Topology.Self()
		self.Shard = began.Shard
		if end, lasted, ok := k.ending(subject, s); ok {
			detail := fmt.Sprintf("sees new owners for the slots of %s, after %v", began.Node, lasted)
			k.certain = append(k.certain, eventOf(self, SlotsServed, end, s.since, detail))
		}
	}
}

// response is how a node takes a call.
type response uint8

const (
	silent response = iota
	refuses
	answers
)

// rollCall has the response of every node, this one included.
type rollCall map[string]response

func (r rollCall) count(wanted response) (n int) {
	for _, got := range r {
		if got == wanted {
			n++
		}
	}
	return n
}

// cutOff reports whether so many nodes are silent that the fault may well be the caller's.
func (r rollCall) cutOff() bool { return 2*r.count(silent) > len(r) }

// doubt is an event that may be an illusion of this node.
type doubt struct {
	Event
	// despiteAnswer says that it holds even if its node answers, since it rests on that node's own word.
	despiteAnswer bool
}

// judge returns the event, if a roll call bears it out.
func (d doubt) judge(roll rollCall) (Event, bool) {
	switch roll[d.NodeID] {
	case refuses:
		return d.Event, true
	case answers:
		return d.Event, d.despiteAnswer && !roll.cutOff()
	}
	return d.Event, !roll.cutOff()
}
