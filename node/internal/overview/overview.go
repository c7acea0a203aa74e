// Package overview describes the whole cluster from any one node, for the
// dashboard, the readiness probe and "shoal status".
package overview

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/latency"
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
	// Hosts and Zones count those that nodes are in.
	Hosts int `json:"hosts"`
	Zones int `json:"zones"`
	// Safe says that any one node could be lost now, as far as the cluster has replicas;
	// and any one host or zone, if there are three or more.
	Safe      bool       `json:"safe"`
	Warnings  []string   `json:"warnings"`
	Drained   []string   `json:"drained"` // hosts
	GrowTo    int        `json:"grow_to"` // the cluster-wide cluster-masters, or 0
	Shards    []Shard    `json:"shards"`
	Databases []Database `json:"databases"`
	HotKeys   []HotKey   `json:"hot_keys"`
	Events    []Event    `json:"events"`
	// Losses are the data-lost events of the last hour, oldest first.
	Losses []events.Entry `json:"recent_losses"`
}

// Shard is one shard.
type Shard struct {
	ID            string        `json:"id"`
	Slots         []slots.Range `json:"slots"`
	SlotCount     int           `json:"slot_count"`
	Served        bool          `json:"served"`
	FailoverReady bool          `json:"failover_ready"`
	FatalLoss     string        `json:"fatal_loss"` // a host or zone that it could not lose, such as "zone east"
	Witness       string        `json:"witness"`    // its host's address
	Nodes         []Node        `json:"nodes"`      // the master first
	// Growing says that spares have founded it, and that it has yet to take its share of the slots.
	Growing bool `json:"growing,omitempty"`
	// Voters are the ids of the replicas and witnesses that vote, if it is served.
	Voters []string `json:"voters,omitempty"`
	// Frozen are the slots that it is handing to the shard FrozenFor at this moment.
	Frozen    []slots.Range `json:"frozen,omitempty"`
	FrozenFor string        `json:"frozen_for,omitempty"`
}

// Node is one node.
type Node struct {
	ID   string `json:"id"`
	Addr string `json:"addr"`
	Host string `json:"host"`
	Zone string `json:"zone"`
	Role string `json:"role"` // master or replica
	// Spare says that it waits for a shard to need it. Its Role is then master.
	Spare bool `json:"spare"`
	// State is online, syncing, leaving or down.
	State string `json:"state"`
	// Lag is how many log entries a replica has yet to apply, as its master sees it.
	Lag uint64 `json:"lag"`
	// SaveError says why it cannot write its disk, and so does not vote.
	SaveError string `json:"save_error"`
	// LongScripts are those that hold up other commands.
	LongScripts []LongScript `json:"long_scripts,omitempty"`
	Figures

	// These are for the charts. Boot tells the node's starts apart.
	Boot      uint64         `json:"-"`
	Durations latency.Counts `json:"-"`
}

// LongScript is a script that is busy, or has run for seconds.
type LongScript struct {
	Kind      string `json:"kind"` // script or function
	Name      string `json:"name"` // a script's is its SHA-1
	RunningMS int64  `json:"running_ms"`
}

// Figures are a node's own counts. Those that only rise start from 0 when the node does.
type Figures struct {
	Build       string `json:"build"`
	Keys        int64  `json:"keys"`
	Memory      int64  `json:"memory"`                // resident
	UsedMemory  *int64 `json:"used_memory,omitempty"` // what counts toward MaxMemory; nil from an older build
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
	Key      string   `json:"key"` // escaped as in Go's %q, without the quotes
	Database int      `json:"database"`
	Shard    string   `json:"shard"` // its id
	Reads    float64  `json:"reads_per_sec"`
	Writes   float64  `json:"writes_per_sec"`
	Bytes    float64  `json:"bytes_per_sec"`
	Share    float64  `json:"share"`
	HotBy    []string `json:"hot_by"`
}

// report is what one node says of itself.
type report struct {
	Version       int               `json:"version"`
	Figures       Figures           `json:"figures"`
	Master        bool              `json:"master"`
	Joins         bool              `json:"joins"` // it runs with --join
	InSync        bool              `json:"in_sync"`
	FailoverReady bool              `json:"failover_ready"`
	Witness       string            `json:"witness"`
	Lags          map[string]uint64 `json:"lags"`          // of the replicas that are in sync
	FatalLoss     *string           `json:"fatal_loss"`    // nil from an older build
	Configuration *Configuration    `json:"configuration"` // nil from an older build
	SaveError     string            `json:"save_error"`
	Databases     []KeyCount        `json:"databases"`
	LongScripts   []LongScript      `json:"long_scripts"`
	Durations     latency.Counts    `json:"durations"` // of all commands
	Voters        []string          `json:"voters"`
	Frozen        []slots.Range     `json:"frozen"`
	FrozenFor     string            `json:"frozen_for"`
}

// assess puts the nodes' reports together. A shard is expected to have the replicas
// that it lists, and at least wantReplicas. It does no I/O.
func assess(p *state.State, reports map[string]report, wantReplicas int) Overview {
	o := Overview{Version: formatVersion, SeenBy: p.Topology.Self().ID}
	for _, id := range p.Shards() {
		o.Shards = append(o.Shards, describe(p, id, reports))
	}
	slices.SortStableFunc(o.Shards, func(a, b Shard) int { return cmp.Compare(firstSlot(a), firstSlot(b)) })
	o.Databases = databasesOf(o.Shards, reports)
	o.judge(reports, wantReplicas)
	o.judgeLayout(p)
	return o
}

func firstSlot(s Shard) int {
	if len(s.Slots) == 0 {
		return slots.Count
	}
	return s.Slots[0].First
}

func describe(p *state.State, id string, reports map[string]report) Shard {
	master, _ := p.Master(id)
	lead := reports[master.ID]
	s := Shard{
		ID: id, Slots: append([]slots.Range{}, p.Topology.Ranges(id)...), SlotCount: p.SlotCount(id),
		Served: lead.Master, FailoverReady: lead.FailoverReady, Voters: lead.Voters, Frozen: lead.Frozen, FrozenFor: lead.FrozenFor,
		Growing: p.Topology.Shard(id).Growing,
	}
	if witness, ok := p.Topology.Node(lead.Witness); ok {
		s.Witness = witness.Addr()
	}
	for _, member := range p.Topology.Members(id) {
		own, answered := reports[member.ID]
		n := Node{
			ID: member.ID, Addr: member.Addr(), Host: member.IP, Zone: member.Zone, Role: "replica", State: "online",
			Lag: lead.Lags[member.ID], SaveError: own.SaveError, LongScripts: own.LongScripts, Figures: own.Figures,
			Boot: member.Boot, Durations: own.Durations,
		}
		n.Spare = own.Joins && p.Topology.Shard(id).Epoch == 0 && s.SlotCount == 0 && len(p.Topology.Members(id)) == 1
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
