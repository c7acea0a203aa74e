package gossip

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
)

// This file lets nodes of different versions share records.
//
// An older node drops the fields that it does not know, and passes the stripped record
// on with the same revision. So each node keeps what its peers have said of themselves,
// and calls a peer whose latest record it has only from hearsay.

// word is what is kept of a record that came from its own node. The map of these is copied for each, so they are small.
type word struct {
	life, boot, revision uint64
	features             []string
}

// compare orders the records of one node.
func (w word) compare(other word) int {
	return cmp.Or(cmp.Compare(w.life, other.life), cmp.Compare(w.boot, other.boot), cmp.Compare(w.revision, other.revision))
}

func wordOf(n Node) word { return word{n.Life, n.Boot, n.Revision, n.Features} }

func sameWord(a, b word) bool { return a.compare(b) == 0 }

// Understands reports whether a node has itself said, since it last started, that it has a feature.
func (t *Topology) Understands(node, feature string) bool {
	own := t.firstHand[node]
	return own.boot == t.records.Nodes[node].Boot && slices.Contains(own.features, feature)
}

// isHearsay reports whether a node's latest record has only come through others.
func (t *Topology) isHearsay(node string) bool {
	own, heard := t.firstHand[node]
	return !heard || own.compare(wordOf(t.records.Nodes[node])) < 0
}

// hearFirstHand notes a record that came from its own node. The next Topology shows it.
func (g *Gossip) hearFirstHand(n Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old, heard := g.mu.firstHand[n.ID]; !heard || old.compare(wordOf(n)) < 0 {
		g.mu.firstHand = maps.Clone(g.mu.firstHand)
		known := g.Topology().records.Nodes
		maps.DeleteFunc(g.mu.firstHand, func(id string, _ word) bool {
			_, isKnown := known[id]
			return !isKnown
		})
		g.mu.firstHand[n.ID] = wordOf(n)
	}
}

// publishFirstHand has the Topology show what hearFirstHand has noted, when no record has changed.
func (g *Gossip) publishFirstHand() {
	g.amend(func(t *Topology) bool {
		changed := !maps.EqualFunc(t.firstHand, g.mu.firstHand, sameWord)
		t.firstHand = g.mu.firstHand
		return changed
	})
}

// replaces reports whether n is a later record than old, or the same one with less stripped from it.
func (n Node) replaces(old Node) bool {
	if order := n.compare(old); order != 0 {
		return order > 0
	}
	return !sameRecord(n, old) && n.size() > old.size()
}

func sameRevision(a, b Node) bool { return a.compare(b) == 0 }

func sameRecord(a, b Node) bool { return reflect.DeepEqual(a, b) }

func (n Node) size() int {
	text, _ := json.Marshal(n) // a Node holds nothing that cannot be encoded
	return len(text)
}
