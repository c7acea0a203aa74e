package operate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/slots"
)

// overview is as much of the reply to CLUSTER OVERVIEW as a terminal shows.
type overview struct {
	SlotsServed  int `json:"slots_served"`
	Hosts, Zones int
	Warnings     []string
	Shards       []struct {
		ID        string
		SlotCount int `json:"slot_count"`
		Witness   string
		Nodes     []nodeStatus
	}
	Databases []struct {
		Database, Slot, Keys int64
		Shard                string
	}
	HotKeys []hotKey `json:"hot_keys"`
	Events  []struct {
		Time           int64 `json:"time_ms"`
		Kind, From, To string
		Slots          int
		Planned        bool
	}
	Losses []logEntry `json:"recent_losses"`
}

type nodeStatus struct {
	ID, Addr, Zone, Role, State string
	Spare                       bool
	Lag, Keys, Hits, Misses     int64
	Resident                    int64  `json:"memory"`
	UsedMemory                  *int64 `json:"used_memory"` // nil from an older node
	MaxMemory                   int64
	OpsPerSec                   int64 `json:"ops_per_sec"`
}

type hotKey struct {
	Key      string   `json:"key"`
	Database int      `json:"database"`
	Shard    string   `json:"shard"`
	Reads    float64  `json:"reads_per_sec"`
	Writes   float64  `json:"writes_per_sec"`
	Bytes    float64  `json:"bytes_per_sec"`
	Share    float64  `json:"share"`
	HotBy    []string `json:"hot_by,omitempty"` // the first release does not say
}

func (o *Operator) overview(ctx context.Context) (v overview, raw []byte, err error) {
	reply, err := o.ask(ctx, o.Seed, "CLUSTER", "OVERVIEW")
	if err != nil {
		return v, nil, err
	}
	text, err := reply.Text()
	if err != nil {
		return v, nil, err
	}
	return v, []byte(text), json.Unmarshal([]byte(text), &v)
}

func (o *Operator) table(header string, rows func(io.Writer)) {
	table := tabwriter.NewWriter(o.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	rows(table)
	table.Flush()
}

// Status prints the cluster. It fails if any slot is not served, or if it is strict and there is a warning.
func (o *Operator) Status(ctx context.Context, asJSON, strict bool) error {
	v, raw, err := o.overview(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		err = o.printJSON(raw)
	} else {
		o.printStatus(v)
	}
	if v.SlotsServed < slots.Count {
		return fmt.Errorf("%d slots are not served", slots.Count-v.SlotsServed)
	}
	if strict && len(v.Warnings) > 0 {
		return fmt.Errorf("--strict allows no warning, and there is this: %s", v.Warnings[0])
	}
	return err
}

func (o *Operator) printNodes(v overview) {
	o.table("SLOTS\tNODE\tROLE\tSTATE\tWITNESS\tLAG\tKEYS\tMEMORY\tRESIDENT\tOPS/S\tHITS\tID\tZONE", func(w io.Writer) {
		for _, s := range v.Shards {
			owned, witness := fmt.Sprint(s.SlotCount), s.Witness
			for _, n := range s.Nodes {
				role, lag := n.Role, ""
				switch {
				case n.Spare:
					role = "spare"
				case s.SlotCount == 0 && len(s.Nodes) == 1:
					role = "blank"
				case n.Role == "replica" && n.State == "online":
					lag = fmt.Sprint(n.Lag)
				}
				zone := strconv.Quote(cmp.Or(n.Zone, "-"))
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%.8s\t%s\n", owned, n.Addr, role, n.State, witness, lag, n.figures(), n.ID, zone[1:len(zone)-1])
				owned, witness = "", ""
			}
		}
	})
}

// figures returns the columns from KEYS to HITS.
func (n nodeStatus) figures() string {
	if n.State == "down" {
		return "-\t-\t-\t-\t-"
	}
	memory, hits := "-", "-"
	if n.UsedMemory != nil {
		memory = size(*n.UsedMemory)
	}
	if n.MaxMemory > 0 {
		memory += " of " + size(n.MaxMemory)
	}
	if reads := n.Hits + n.Misses; reads > 0 {
		hits = percent(n.Hits, reads)
	}
	return fmt.Sprintf("%d\t%s\t%s\t%d\t%s", n.Keys, memory, size(n.Resident), n.OpsPerSec, hits)
}

func (o *Operator) printStatus(v overview) {
	const shownEvents = 5
	o.printNodes(v)
	if len(v.Databases) > 0 {
		fmt.Fprintln(o.Out)
		o.printDatabases(v)
	}
	if len(v.HotKeys) > 0 {
		fmt.Fprintln(o.Out)
		o.printHotKeys(v)
	}
	fmt.Fprintln(o.Out)
	for _, e := range v.Events[:min(len(v.Events), shownEvents)] {
		if e.Planned {
			e.Kind = "handover"
		}
		fmt.Fprintf(o.Out, "%s  %s of %d slots from %s to %s\n", time.UnixMilli(e.Time).Format(time.DateTime), e.Kind, e.Slots, e.From, e.To)
	}
	for _, e := range v.Losses[max(0, len(v.Losses)-shownEvents):] {
		fmt.Fprintf(o.Out, "DATA LOST at %s: %s %s\n", e.Time.Local().Format(time.DateTime), e.Node, e.Detail)
	}
	if earlier := len(v.Losses) - shownEvents; earlier > 0 {
		fmt.Fprintf(o.Out, "Losses of data earlier in the last hour: %d. See shoal events.\n", earlier)
	}
	if v.Hosts > 0 { // an older node does not count them
		fmt.Fprintf(o.Out, "Hosts: %d. Zones: %d.\n", v.Hosts, v.Zones)
	}
	for _, warning := range v.Warnings {
		fmt.Fprintln(o.Out, "WARNING:", warning)
	}
	if len(v.Warnings) == 0 {
		fmt.Fprintln(o.Out, "All slots are served, and every shard can survive a failure of any one "+v.survivable()+".")
	}
}

// survivable says what a cluster without warnings can lose. It takes three hosts or zones to outlast one.
func (v overview) survivable() string {
	switch {
	case v.Hosts >= 3 && v.Zones >= 3:
		return "node, host or zone"
	case v.Hosts >= 3:
		return "node or host"
	}
	return "node"
}

// masters returns the address of each shard's.
func (v overview) masters() map[string]string {
	masters := map[string]string{}
	for _, s := range v.Shards {
		masters[s.ID] = s.Nodes[0].Addr
	}
	return masters
}

func (o *Operator) printDatabases(v overview) {
	masters := v.masters()
	o.table("DATABASE\tSLOT\tMASTER\tKEYS", func(w io.Writer) {
		for _, d := range v.Databases {
			fmt.Fprintf(w, "%d\t%d\t%s\t%d\n", d.Database, d.Slot, masters[d.Shard], d.Keys)
		}
	})
}

func (o *Operator) printHotKeys(v overview) {
	if len(v.HotKeys) == 0 {
		fmt.Fprintln(o.Out, "No key is hot.")
		return
	}
	masters := v.masters()
	o.table("SHARE\tREADS/S\tWRITES/S\tBYTES/S\tHOT BY\tMASTER\tHOT KEY", func(w io.Writer) {
		for _, k := range v.HotKeys {
			if k.Database != 0 {
				k.Key += fmt.Sprintf(" (database %d)", k.Database)
			}
			hotBy := cmp.Or(strings.Join(k.HotBy, ","), "accesses")
			fmt.Fprintf(w, "%.1f%%\t%.0f\t%.0f\t%s\t%s\t%s\t%s\n", 100*k.Share, k.Reads, k.Writes, humanize.IBytes(uint64(k.Bytes)), hotBy, masters[k.Shard], k.Key)
		}
	})
}

// HotKeys prints the cluster's hot keys: once, or if watch is set every second until ctx ends.
func (o *Operator) HotKeys(ctx context.Context, asJSON, watch bool) error {
	for {
		v, _, err := o.overview(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case asJSON:
			err = json.NewEncoder(o.Out).Encode(v.HotKeys)
		default:
			if watch {
				fmt.Fprintf(o.Out, "\n%s %s\n", time.Now().Format(time.TimeOnly), strings.Repeat("-", 40))
			}
			o.printHotKeys(v)
		}
		if err != nil || !watch || sleep(ctx, time.Second) != nil {
			return err
		}
	}
}
