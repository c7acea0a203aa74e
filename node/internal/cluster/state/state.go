// Package state is what a node knows of its cluster at one moment: gossip's topology, the
// status of its own shard, and what follows from the two. It does no I/O.
//
// The gate's View follows the shard's own log. Gossip can only take slots away from it.
package state

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// FeaturePieces is the log record that holds a piece of a slot.
const FeaturePieces = "pieces"

// FeaturePlacement is listed by the nodes that spread masters, grow the cluster and heed its Policy.
const FeaturePlacement = "placement"

// Policy is what operators have asked of the whole cluster's layout.
type Policy struct {
	// Masters is how many shards the cluster is to grow to, or 0.
	Masters int
	// Drained are the hosts that are to have no master and no vote, in order.
	Drained []string
}

// Drains reports whether a node is on a drained host.
func (p Policy) Drains(n gossip.Node) bool { return slices.Contains(p.Drained, n.IP) }

// Source is a node's latest State, for those who only read it.
type Source interface {
	// ID returns the node's id.
	ID() string
	State() *State
	// HoldLimit is how long a command is held for a shard without a master.
	HoldLimit() time.Duration
}

// State is what a node knew at one moment. It never changes once published.
type State struct {
	Topology *gossip.Topology
	Status   replication.Status
	View     *gate.View
	Policy   Policy
	// Owned is the slot list in the log of the node's shard.
	Owned slotlist.List
	// FrozenSince is when this node first saw the open handoff.
	FrozenSince time.Time
	// WasWhole says that every slot has had an owner at some time since the node started.
	WasWhole bool

	preferHostname func() bool
	defect         platform.Defect
	sharedFeatures []string
	// led is the last leader epoch of the node's shard in which it knew the master.
	led LeaderEpoch
	// troubled says since when each shard has been without a master, or suspected of it.
	troubled map[string]time.Time
	changed  chan struct{} // closed when the State is replaced
}

// LeaderEpoch names one master's time in office. It has nothing to do with the epochs of slots.
type LeaderEpoch struct{ generation, term uint64 }

// next returns the State that follows s. It keeps s's View if that is still right.
func (s *State) next(status replication.Status, topology *gossip.Topology, now time.Time) (n *State, err error) {
	n = &State{
		Topology: topology, Status: status, View: s.View, WasWhole: s.WasWhole, preferHostname: s.preferHostname,
		defect: s.defect, Owned: s.Owned, troubled: map[string]time.Time{}, changed: make(chan struct{}),
	}
	if !bytes.Equal(status.Meta, s.Status.Meta) {
		n.Owned, err = slotlist.Parse(status.Meta)
	}
	if status.Master != "" {
		n.led = LeaderEpoch{status.Generation, status.Term}
	} else if status.Shard == s.Status.Shard {
		n.led = s.led
	}
	if h := n.Owned.Handoff; h != nil {
		n.FrozenSince = now
		if s.Owned.Handoff != nil && s.Owned.Handoff.ID == h.ID {
			n.FrozenSince = s.FrozenSince
		}
	}
	assigned := 0
	for _, shard := range n.Shards() {
		assigned += n.SlotCount(shard)
		if n.suspect(shard) {
			n.troubled[shard] = cmp.Or(s.troubled[shard], now)
		}
	}
	n.WasWhole = n.WasWhole || assigned == slots.Count
	n.sharedFeatures = n.findSharedFeatures()
	if view := n.view(); view != *s.View {
		n.View = &view
	}
	return n, err
}

func (s *State) view() (v gate.View) {
	switch s.Status.Role {
	case replication.Unready:
		return v
	case replication.Replica:
		v.Role = gate.Replica
	case replication.Master:
		v.Role, v.Stream = gate.Master, s.defect.Stream(s.Status.Stream)
	}
	owned := s.Topology.Unbeaten(s.Status.Shard, s.Owned.Claims)
	v.Slots = slotset.Without(owned, s.Owned.Frozen())
	v.Frozen = v.Slots != owned
	return v
}

// IsMaster reports whether this node is its shard's master.
func (s *State) IsMaster() bool { return s.Status.Role == replication.Master }

// LeaderEpoch returns the one in which this node is the master, or else the zero LeaderEpoch.
func (s *State) LeaderEpoch() LeaderEpoch {
	if !s.IsMaster() {
		return LeaderEpoch{}
	}
	return s.led
}

// Changed returns a channel that is closed when the State has been replaced.
func (s *State) Changed() <-chan struct{} { return s.changed }

// Shards returns every shard that has a node, in order of their first nodes' ids.
func (s *State) Shards() []string {
	var shards []string
	for _, n := range s.Topology.Nodes() {
		if n.Shard != "" && s.Topology.Members(n.Shard)[0].ID == n.ID {
			shards = append(shards, n.Shard)
		}
	}
	return shards
}

// SlotCount returns how many slots a shard owns.
func (s *State) SlotCount(shard string) (n int) {
	for _, r := range s.Topology.Ranges(shard) {
		n += r.Last - r.First + 1
	}
	return n
}

// Master returns the last known master of a shard, alive or not.
func (s *State) Master(shard string) (gossip.Node, bool) {
	record := s.Topology.Shard(shard)
	if shard == s.Status.Shard && s.Status.Master != "" && !s.gossipIsAhead() {
		return s.Topology.Node(s.Status.Master) // Raft knows before gossip does
	}
	if members := s.Topology.Members(shard); record.Master == "" && len(members) == 1 {
		return members[0], true // it has yet to announce its new shard
	}
	return s.Topology.Master(shard)
}

// Endpoint returns the host that clients are sent to for a node.
func (s *State) Endpoint(n gossip.Node) string {
	if n.Hostname != "" && s.preferHostname() {
		return n.Hostname
	}
	return n.ClientIP()
}

// Served reports whether a shard has a master that clients can be sent to.
func (s *State) Served(shard string) bool {
	master, ok := s.Master(shard)
	// In its own shard Raft knows better than gossip, unless gossip names a master that Raft has yet to hear from.
	knownToRaft := master.ID == s.Status.Master || master.ID == s.Topology.Self().ID
	if shard == s.Status.Shard && knownToRaft {
		return s.Status.Master != ""
	}
	alive := ok && s.Topology.Health(master.ID) != gossip.Failed
	return alive && !master.Loading && !master.Electing
}

// gossipIsAhead reports whether gossip knows of a later master of this node's shard than its Raft member does.
func (s *State) gossipIsAhead() bool {
	record := s.Topology.Shard(s.Status.Shard)
	return cmp.Or(cmp.Compare(record.Generation, s.led.generation), cmp.Compare(record.Term, s.led.term)) > 0
}

// TroubledSince returns since when a shard has been without a master, or suspected of it. It is zero if all is well.
func (s *State) TroubledSince(shard string) time.Time { return s.troubled[shard] }

// suspect reports whether a shard's master is, or may be, about to change.
func (s *State) suspect(shard string) bool {
	if !s.Served(shard) {
		return true
	}
	if shard == s.Status.Shard {
		return s.Status.Master == "" && !s.gossipIsAhead()
	}
	master, _ := s.Master(shard)
	return slices.ContainsFunc(s.Topology.Members(shard), func(n gossip.Node) bool {
		return n.Electing && n.ID != master.ID && s.Topology.Health(n.ID) != gossip.Failed
	})
}

// CurrentEpoch returns the highest epoch of any shard or slot.
func (s *State) CurrentEpoch() uint64 {
	epoch := s.Owned.HighestEpoch()
	for _, shard := range s.Shards() {
		record := s.Topology.Shard(shard)
		epoch = max(epoch, slotlist.List{Epoch: record.Epoch, Claims: record.Claims}.HighestEpoch())
	}
	return epoch
}
