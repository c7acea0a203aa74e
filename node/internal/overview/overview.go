// Package overview describes the whole cluster from any one node, for the
// dashboard, the readiness probe and "shoal status".
package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/slots"
)

// formatVersion is that of Overview and of what peers answer. Fields may be added without raising it.
const formatVersion = 1

// Overview is the cluster at one moment.
type Overview struct {
	Version int    `json:"version"`
	Time    int64  `json:"time_ms"`
	SeenBy  string `json:"seen_by"`
	// SlotsServed counts the slots that have a master which answers.
	SlotsServed int `json:"slots_served"`
	// Safe says that any one node could be restarted now, as far as the cluster has replicas.
	Safe     bool     `json:"safe"`
	Warnings []string `json:"warnings"`
	Shards   []Shard  `json:"shards"`
	HotKeys  []HotKey `json:"hot_keys"`
	Events   []Event  `json:"events"`
}

// Shard is one shard.
type Shard struct {
	ID            string        `json:"id"`
	Slots         []slots.Range `json:"slots"`
	SlotCount     int           `json:"slot_count"`
	Served        bool          `json:"served"`
	FailoverReady bool          `json:"failover_ready"`
	Witness       string        `json:"witness"` // its host's address
	Nodes         []Node        `json:"nodes"`   // the master first
}

// Node is one node.
type Node struct {
	ID   string `json:"id"`
	Addr string `json:"addr"`
	Zone string `json:"zone"`
	Role string `json:"role"` // master or replica
	// State is online, syncing, leaving or down.
	State string `json:"state"`
	// Lag is how many log entries a replica has yet to apply, as its master sees it.
	Lag uint64 `json:"lag"`
	Figures
}

// Figures are a node's own counts. Those that only rise start from 0 when the node does.
type Figures struct {
	Build       string `json:"build"`
	Keys        int64  `json:"keys"`
	Memory      int64  `json:"memory"`
	MaxMemory   int64  `json:"maxmemory"`
	Clients     int64  `json:"clients"`
	OpsPerSec   int64  `json:"ops_per_sec"`
	Commands    int64  `json:"commands"`
	CommandUsec int64  `json:"command_usec"`
	Hits        int64  `json:"hits"`
	Misses      int64  `json:"misses"`
}

// HotKey is a key that takes much of the traffic.
type HotKey struct {
	Key    string  `json:"key"`   // escaped as in Go's %q, without the quotes
	Shard  string  `json:"shard"` // its id
	Reads  float64 `json:"reads_per_sec"`
	Writes float64 `json:"writes_per_sec"`
	Bytes  float64 `json:"bytes_per_sec"`
	Share  float64 `json:"share"`
}

// report is what one node says of itself.
type report struct {
	Version       int               `json:"version"`
	Figures       Figures           `json:"figures"`
	Master        bool              `json:"master"`
	InSync        bool              `json:"in_sync"`
	FailoverReady bool              `json:"failover_ready"`
	Witness       string            `json:"witness"`
	Lags          map[string]uint64 `json:"lags"` // of the replicas that are in sync
}

// assess puts the nodes' reports together. A shard is expected to have the replicas
// that it lists, and at least wantReplicas. It does no I/O.
func assess(p *cluster.Picture, reports map[string]report, wantReplicas int) Overview {
	o := Overview{Version: formatVersion, SeenBy: p.Topology.Self().ID, Warnings: []string{}, Safe: true}
	hosts := map[string]bool{}
	for _, n := range p.Topology.Nodes() {
		hosts[n.IP] = true
	}
	for _, id := range p.Shards() {
		s := describe(p, id, reports)
		o.Shards = append(o.Shards, s)
		if s.Served {
			o.SlotsServed += s.SlotCount
		}
	}
	slices.SortStableFunc(o.Shards, func(a, b Shard) int { return cmp.Compare(firstSlot(a), firstSlot(b)) })
	if unserved := slots.Count - o.SlotsServed; unserved > 0 {
		o.Safe, o.Warnings = false, append(o.Warnings, fmt.Sprintf("%d slots are not served", unserved))
	}
	for _, s := range o.Shards {
		for _, n := range s.Nodes {
			if n.State == "down" {
				o.Warnings = append(o.Warnings, "node "+n.Addr+" does not answer")
			}
		}
		if s.SlotCount == 0 || !s.Served {
			continue
		}
		why, temporary := weakness(p, s, reports[s.Nodes[0].ID], len(hosts))
		if why != "" {
			o.Warnings = append(o.Warnings, "the shard of "+s.Nodes[0].Addr+" could not survive a failure: "+why)
		}
		o.Safe = o.Safe && !temporary && (len(s.Nodes) > 1 || wantReplicas == 0)
	}
	return o
}

func firstSlot(s Shard) int {
	if len(s.Slots) == 0 {
		return slots.Count
	}
	return s.Slots[0].First
}

// weakness says why a shard could not survive a failure, and whether waiting may cure that.
func weakness(p *cluster.Picture, s Shard, master report, hosts int) (why string, temporary bool) {
	switch {
	case len(s.Nodes) == 1:
		return "it has no replica", false
	case len(master.Lags) == 0:
		return "no replica is in sync", true
	case !s.FailoverReady && len(p.Topology.Nodes()) < 3:
		return "with no third node for a witness, failover is manual", false
	case !s.FailoverReady:
		return "it has no witness yet", true
	}
	ips := map[string]bool{}
	for _, n := range p.Topology.Members(s.ID) {
		ips[n.IP] = true
	}
	if hosts > 1 && len(ips) == 1 {
		return "all its nodes are on one host", false
	}
	return "", false
}

func describe(p *cluster.Picture, id string, reports map[string]report) Shard {
	master, _ := p.Master(id)
	lead := reports[master.ID]
	s := Shard{
		ID: id, Slots: append([]slots.Range{}, p.Topology.Ranges(id)...), SlotCount: p.SlotCount(id),
		Served: lead.Master, FailoverReady: lead.FailoverReady,
	}
	if witness, ok := p.Topology.Node(lead.Witness); ok {
		s.Witness = witness.Addr()
	}
	for _, member := range p.Topology.Members(id) {
		own, answered := reports[member.ID]
		n := Node{ID: member.ID, Addr: member.Addr(), Zone: member.Zone, Role: "replica", State: "online", Lag: lead.Lags[member.ID], Figures: own.Figures}
		switch {
		case !answered:
			n.State = "down"
		case member.Leaving:
			n.State = "leaving"
		case !own.Master && !own.InSync:
			n.State = "syncing"
		}
		if member.ID == master.ID {
			n.Role, s.Nodes = "master", slices.Insert(s.Nodes, 0, Node{})
			s.Nodes[0] = n
		} else {
			s.Nodes = append(s.Nodes, n)
		}
	}
	return s
}

// printable shows any bytes as text that does nothing to a terminal.
func printable(key []byte) string {
	quoted := strconv.Quote(string(key))
	return quoted[1 : len(quoted)-1]
}
