package node

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/store"
)

// limitToContainer gives maxmemory its default under a container's memory limit.
func limitToContainer(cfg *config.Config) {
	if limit, err := memlimit.FromCgroup(); err == nil && limit < math.MaxInt64 && !cfg.MaxMemoryGiven {
		cfg.MaxMemory = safeShare(int64(limit))
	}
}

// safeShare leaves room for a quarter above maxmemory, and for a full replication log.
func safeShare(limit int64) int64 { return max(limit/4*3-64<<20, limit/4) }

// governMemory has the store follow maxmemory and its policy, and report in INFO.
func (n *Node) governMemory(ownsProcess bool) {
	n.config.OnChange(func(cfg *config.Config) {
		n.store.Exempt(cfg.ExemptDatabases)
		opts := store.Options{
			MaxMemory: cfg.MaxMemory, Policy: cfg.MaxMemoryPolicy,
			StreamIdmpDuration: time.Duration(cfg.StreamIdmpSeconds) * time.Second, StreamIdmpMaxSize: cfg.StreamIdmpMaxSize,
		}
		if err := n.store.Configure(opts); err != nil {
			n.logger.Error("maxmemory is not in force", "error", err)
		}
	})
	n.server.Commands.Add(command.Family{Info: []command.Section{{Title: "Memory", Write: n.infoMemory}}})
	if ownsProcess {
		ctx, stop := context.WithCancel(context.Background())
		go n.store.GovernRuntime(ctx)
		n.closers = append(n.closers, func() error { stop(); return nil })
	}
}

func (n *Node) infoMemory(i *command.Info) {
	m, cfg := n.store.Memory(), n.config.Current()
	i.Size("used_memory", m.Used)
	i.Size("used_memory_rss", m.Resident)
	i.Size("used_memory_peak", m.Peak)
	i.Text("used_memory_peak_perc", fmt.Sprintf("%.2f%%", 100*float64(m.Used)/float64(max(m.Peak, 1))))
	i.Int("used_memory_dataset", m.Dataset)
	i.Int("used_memory_overhead", m.Index+m.Ghosts)
	i.Int("used_memory_runtime", m.Runtime)
	if total, err := memlimit.FromSystem(); err == nil {
		i.Size("total_system_memory", int64(total))
	}
	i.Size("maxmemory", cfg.MaxMemory)
	if cfg.MaxMemory > 0 {
		i.Int("maxmemory_room", max(n.store.Stats().Room, 0))
	}
	i.Text("maxmemory_policy", cfg.MaxMemoryPolicy)
	i.Int("allocator_frag_bytes", m.Holes)
	// Against all that is in use, or an empty node would look fragmented.
	i.Text("mem_fragmentation_ratio", fmt.Sprintf("%.2f", float64(m.Resident)/float64(m.Used+m.Runtime)))
	i.Int("mem_fragmentation_bytes", m.Resident-m.Used-m.Runtime)
	i.Text("mem_allocator", "shoal")
}
