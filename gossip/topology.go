package gossip

import (
	"maps"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// Health says whether a node is alive.
type Health uint8

const (
	// Unheard is a node that was learned of a moment ago.
	Unheard Health = iota
	// Alive is a node that answers probes.
	Alive
	// Failed is a node that does not.
	Failed
)

// Topology is one node's view of the cluster. It never changes once published.
type Topology struct {
	self    string
	records records
	digest  []byte
	health  map[string]Health
	nodes   []Node
	members map[string][]Node
	table   *slots.Table
	ranges  map[string][]slots.Range
	// firstHand is the latest record that each node has sent of itself.
	firstHand map[string]word
}

// newTopology shares the slot table of the one before, if any, when no claim has changed.
func newTopology(self string, r records, health map[string]Health, before *Topology) *Topology {
	t := &Topology{self: self, records: r, digest: r.digest(), health: health, members: make(map[string][]Node, len(r.Shards))}
	t.nodes = make([]Node, 0, len(r.Nodes))
	for _, id := range slices.Sorted(maps.Keys(r.Nodes)) {
		n := r.Nodes[id]
		t.nodes = append(t.nodes, n)
		t.members[n.Shard] = append(t.members[n.Shard], n)
	}
	sameClaims := func(a, b Shard) bool { return slices.Equal(a.Claims, b.Claims) }
	if before != nil && maps.EqualFunc(r.Shards, before.records.Shards, sameClaims) {
		t.table, t.ranges = before.table, before.ranges
		return t
	}
	t.table = &slots.Table{}
	for id, s := range r.Shards {
		t.table.Merge(id, s.Claims)
	}
	t.ranges = t.table.Ranges()
	return t
}

// Self returns this node's own record.
func (t *Topology) Self() Node { return t.records.Nodes[t.self] }

// Node returns the node with that id.
func (t *Topology) Node(id string) (Node, bool) {
	n, ok := t.records.Nodes[id]
	return n, ok
}

// Nodes returns all nodes, by rising id. Do not change the slice.
func (t *Topology) Nodes() []Node { return t.nodes }

// Forgotten reports whether the node with that id was ever forgotten.
func (t *Topology) Forgotten(id string) bool {
	_, ok := t.records.Forgotten[id]
	return ok
}

// Health says whether the node with that id is alive.
func (t *Topology) Health(id string) Health { return t.health[id] }

// Shard returns the record of a shard. It is zero if no master has announced one.
func (t *Topology) Shard(id string) Shard { return t.records.Shards[id] }

// Members returns the nodes of a shard, by rising id. Do not change the slice.
func (t *Topology) Members(shard string) []Node { return t.members[shard] }

// Master returns the last known master of a shard, unless it has left the shard.
func (t *Topology) Master(shard string) (Node, bool) {
	n, ok := t.records.Nodes[t.records.Shards[shard].Master]
	return n, ok && n.Shard == shard
}

// Owner returns the shard that owns a slot, or "".
func (t *Topology) Owner(slot int) string { return t.table.Owner(slot) }

// Unbeaten returns the slots in a shard's claims for which no other shard is known to have a better claim.
func (t *Topology) Unbeaten(shard string, claims []slots.Claim) slots.Set {
	return t.table.Unbeaten(shard, claims)
}

// Ranges returns the slots that a shard owns, as the fewest ranges. Do not change the slice.
func (t *Topology) Ranges(shard string) []slots.Range { return t.ranges[shard] }

// PastEpoch returns the highest epoch of a claim by any shard that has been forgotten.
// A new claim to its slots must beat that, since one of its nodes may yet return.
func (t *Topology) PastEpoch() uint64 { return t.records.PastEpoch }

// Formed reports whether any slot has an owner, or is planned to.
func (t *Topology) Formed() bool { return t.records.formed() }
