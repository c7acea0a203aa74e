// Package memory holds the MEMORY command.
package memory

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

// Family is the command.
var Family = core.Family{
	Group: "server",
	Commands: []*core.Command{{Name: "memory", Arity: -2, Summary: "Holds the MEMORY subcommands.", Subcommands: []*core.Command{
		{Name: "memory|doctor", Arity: 2, Run: doctor, Summary: "Says in words whether memory is being wasted."},
		{Name: "memory|malloc-stats", Arity: 2, Run: allocator, Summary: "Says what the allocators hold."},
		{Name: "memory|purge", Arity: 2, Run: purge, Summary: "Starts giving all freed memory back to the system."},
		{Name: "memory|stats", Arity: 2, Run: stats, Summary: "Says where the node's memory is."},
		{
			Name: "memory|usage", Arity: -3, Flags: core.ReadOnly | core.NoTouch | core.NoMissEvent, Keys: core.KeyRange{First: 2, Last: 2, Step: 1}, Use: use.Peeks,
			Run: usage, Summary: "Returns the bytes that a key and its value take.",
		},
	}}},
}

// usage takes SAMPLES and has no use for it: sizes are kept, not estimated.
func usage(tx *core.Tx, args [][]byte) error {
	for words := args[3:]; len(words) > 0; words = words[2:] {
		if len(words) < 2 || !core.Is(words[0], "samples") {
			return protocol.ErrSyntax
		}
		if n, err := core.Int(words[1]); err != nil {
			return err
		} else if n < 0 {
			return protocol.ErrSyntax
		}
	}
	if it := tx.Find(args[2]); it.Exists() {
		tx.Out.Int(int64(it.Size()))
	} else {
		tx.Out.Null()
	}
	return nil
}

func purge(tx *core.Tx, _ [][]byte) error {
	tx.DB().Purge()
	tx.Out.OK()
	return nil
}

func stats(tx *core.Tx, _ [][]byte) error {
	m, keys := tx.DB().Memory(), int64(tx.DB().Len())
	counts := []struct {
		name  string
		value int64
	}{
		{"peak.allocated", m.Peak}, {"total.allocated", m.Used}, {"overhead.total", m.Index + m.Ghosts},
		{"overhead.db.hashtable.lut", m.Index}, {"overhead.eviction", m.Ghosts},
		{"keys.count", keys}, {"keys.bytes-per-key", m.Used * min(keys, 1) / max(keys, 1)}, {"dataset.bytes", m.Dataset},
		{"allocator-fragmentation.bytes", m.Holes}, {"runtime.bytes", m.Runtime},
		{"rss.bytes", m.Resident}, {"fragmentation.bytes", m.Resident - m.Used},
	}
	ratios := []struct {
		name     string
		part, of int64
	}{{"dataset.percentage", 100 * m.Dataset, m.Used}, {"peak.percentage", 100 * m.Used, m.Peak}, {"fragmentation", m.Resident, m.Used}}
	tx.Out.Map(len(counts) + len(ratios))
	for _, c := range counts {
		tx.Out.BulkString(c.name)
		tx.Out.Int(c.value)
	}
	for _, r := range ratios {
		tx.Out.BulkString(r.name)
		tx.Out.Double(float64(r.part*min(r.of, 1)) / float64(max(r.of, 1)))
	}
	return nil
}

func allocator(tx *core.Tx, _ [][]byte) error {
	m := tx.DB().Memory()
	tx.Out.Verbatim(fmt.Sprintf("arena: %d in entries, %d in the index, %d in holes\ngo: %d in values, %d in eviction history, %d other\n",
		m.Dataset-m.Objects, m.Index, m.Holes, m.Objects, m.Ghosts, m.Runtime))
	return nil
}

func doctor(tx *core.Tx, _ [][]byte) error {
	const mib, notable = 1 << 20, 32 << 20
	m := tx.DB().Memory()
	var report strings.Builder
	fmt.Fprintf(&report, "The data takes %d MiB, and the process %d MiB.\n", m.Used/mib, m.Resident/mib)
	holes, runtime := m.Holes > notable+m.Used/8, m.Runtime > notable+m.Used/4
	if holes {
		fmt.Fprintf(&report, "%d MiB were freed a moment ago, and are being given back.\n", m.Holes/mib)
	}
	if runtime {
		fmt.Fprintf(&report, "%d MiB are buffers, logs and garbage. See CLIENT LIST for slow readers, and raft_log_bytes in INFO.\n", m.Runtime/mib)
	}
	if !holes && !runtime {
		report.WriteString("Nothing is amiss.\n")
	}
	tx.Out.Verbatim(report.String())
	return nil
}
