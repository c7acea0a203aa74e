package cluster

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// This file decides what a node serves and where it sends the rest. It does no I/O.

const (
	errUnassigned protocol.Error = "CLUSTERDOWN Hash slot not served"
	errNoMaster   protocol.Error = "CLUSTERDOWN The shard of this slot has no master"
	errFrozen     protocol.Error = "TRYAGAIN The slot is moving to a shard that has not answered yet"
	errLoading    protocol.Error = "LOADING Shoal is loading the dataset in memory"
	errReadOnly   protocol.Error = "READONLY You can't write against a read only replica."
)

// Picture is what a node knew at one moment. It never changes once published.
type Picture struct {
	Topology *gossip.Topology
	Status   replication.Status
	View     *gate.View
	// WasWhole says that every slot has had an owner at some time since the node started.
	WasWhole bool

	preferHostname bool
	defect         platform.Defect
	owned          ownership
	// led is the last reign of the node's shard in which it knew the master.
	led Reign
	// troubled says since when each shard has been without a master, or suspected of it.
	troubled map[string]time.Time
	frozen   time.Time     // since when the shard's handoff has been open
	changed  chan struct{} // closed when the Picture is replaced
}

// Reign names one master's time in office.
type Reign struct{ generation, term uint64 }

func (r Reign) after(other Reign) bool {
	return cmp.Or(cmp.Compare(r.generation, other.generation), cmp.Compare(r.term, other.term)) > 0
}

// next returns the Picture that follows p. It keeps p's View if that is still right.
func (p *Picture) next(status replication.Status, topology *gossip.Topology, now time.Time) (n *Picture, err error) {
	n = &Picture{
		Topology: topology, Status: status, View: p.View, WasWhole: p.WasWhole, preferHostname: p.preferHostname,
		defect: p.defect, owned: p.owned, troubled: map[string]time.Time{}, changed: make(chan struct{}),
	}
	if !bytes.Equal(status.Meta, p.Status.Meta) {
		n.owned, err = parseOwnership(status.Meta)
	}
	if status.Master != "" {
		n.led = Reign{status.Generation, status.Term}
	} else if status.Shard == p.Status.Shard {
		n.led = p.led
	}
	if h := n.owned.Handoff; h != nil {
		if n.frozen = now; p.owned.Handoff != nil && p.owned.Handoff.ID == h.ID {
			n.frozen = p.frozen
		}
	}
	assigned := 0
	for _, shard := range n.Shards() {
		assigned += n.SlotCount(shard)
		if n.suspect(shard) {
			n.troubled[shard] = cmp.Or(p.troubled[shard], now)
		}
	}
	n.WasWhole = n.WasWhole || assigned == slots.Count
	if view := n.view(); view != *p.View {
		n.View = &view
	}
	return n, err
}

func (p *Picture) view() (v gate.View) {
	switch p.Status.Role {
	case replication.Unready:
		return v
	case replication.Replica:
		v.Role = gate.Replica
	case replication.Master:
		v.Role, v.Stream = gate.Master, p.defect.Stream(p.Status.Stream)
	}
	v.Slots = p.Topology.Unbeaten(p.Status.Shard, p.owned.Claims)
	v.Slots = without(v.Slots, p.owned.frozen())
	return v
}

// IsMaster reports whether this node is its shard's master.
func (p *Picture) IsMaster() bool { return p.Status.Role == replication.Master }

// Reign returns this node's reign as master, or the zero Reign.
func (p *Picture) Reign() Reign {
	if !p.IsMaster() {
		return Reign{}
	}
	return p.led
}

// Changed returns a channel that is closed when the Picture has been replaced.
func (p *Picture) Changed() <-chan struct{} { return p.changed }

// Shards returns every shard that has a node, in order of their first nodes' ids.
func (p *Picture) Shards() []string {
	var shards []string
	for _, n := range p.Topology.Nodes() {
		if n.Shard != "" && p.Topology.Members(n.Shard)[0].ID == n.ID {
			shards = append(shards, n.Shard)
		}
	}
	return shards
}

// SlotCount returns how many slots a shard owns.
func (p *Picture) SlotCount(shard string) (n int) {
	for _, r := range p.Topology.Ranges(shard) {
		n += r.Last - r.First + 1
	}
	return n
}

// Master returns the last known master of a shard, alive or not.
func (p *Picture) Master(shard string) (gossip.Node, bool) {
	record := p.Topology.Shard(shard)
	if shard == p.Status.Shard && p.Status.Master != "" && !(Reign{record.Generation, record.Term}).after(p.led) {
		return p.Topology.Node(p.Status.Master) // Raft knows before gossip does
	}
	if members := p.Topology.Members(shard); record.Master == "" && len(members) == 1 {
		return members[0], true // it has yet to announce its new shard
	}
	return p.Topology.Master(shard)
}

// Endpoint returns the host that clients are sent to for a node.
func (p *Picture) Endpoint(n gossip.Node) string {
	if p.preferHostname && n.Hostname != "" {
		return n.Hostname
	}
	return n.IP
}

// Served reports whether a shard has a master that clients can be sent to.
func (p *Picture) Served(shard string) bool {
	master, ok := p.Master(shard)
	if shard == p.Status.Shard && (master.ID == p.Status.Master || master.ID == p.Topology.Self().ID) {
		return p.Status.Master != ""
	}
	return ok && p.Topology.Health(master.ID) != gossip.Failed && !master.Loading && !master.Electing
}

// suspect reports whether a shard's master is, or may be, about to change.
func (p *Picture) suspect(shard string) bool {
	if !p.Served(shard) {
		return true
	}
	if shard == p.Status.Shard {
		record := p.Topology.Shard(shard)
		return p.Status.Master == "" && !(Reign{record.Generation, record.Term}).after(p.led)
	}
	master, _ := p.Master(shard)
	return slices.ContainsFunc(p.Topology.Members(shard), func(n gossip.Node) bool {
		return n.Electing && n.ID != master.ID && p.Topology.Health(n.ID) != gossip.Failed
	})
}

// refuse answers a command for slot, or -1, that the View does not allow. While
// patient it returns "" to have it held, unless its shard's trouble began before
// stale: a shard that stays down must not slow the connections that it shares with others.
func (p *Picture) refuse(slot int, patient bool, stale time.Time) protocol.Error {
	shard := p.Status.Shard
	if slot >= 0 && !p.View.Slots.Has(slot) {
		if shard = p.Topology.Owner(slot); shard == "" {
			return errUnassigned
		}
	}
	master, _ := p.Master(shard)
	mine := master.ID == p.Topology.Self().ID
	since, troubled := p.troubled[shard]
	if !troubled && mine && slot >= 0 && p.Frozen(slot) {
		if p.Stranded() {
			return protocol.Error("CLUSTERDOWN " + p.HandoffError().Error())
		}
		if patient && p.frozen.After(stale) {
			return ""
		}
		return errFrozen
	}
	switch {
	case patient && (troubled && since.After(stale) || !troubled && mine):
		return ""
	case slot >= 0 && !mine && p.Served(shard):
		return protocol.Moved(slot, p.Endpoint(master)+":"+strconv.Itoa(master.Port))
	case slot < 0 && p.Status.Role == replication.Unready:
		return errLoading
	case slot < 0 && !mine:
		return errReadOnly
	}
	return errNoMaster
}

// CurrentEpoch returns the highest epoch of any shard or slot.
func (p *Picture) CurrentEpoch() uint64 {
	epoch := p.owned.highestEpoch()
	for _, shard := range p.Shards() {
		record := p.Topology.Shard(shard)
		epoch = max(epoch, ownership{Epoch: record.Epoch, Claims: record.Claims}.highestEpoch())
	}
	return epoch
}
