// Package meter measures where a node's traffic goes, by key and by slot. It holds the commands that show hot keys.
package meter

import (
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/stats"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Meters are safe for concurrent use.
type Meters struct {
	gate     *gate.Gate
	sampler  *hotkeys.Sampler
	profiler hotkeys.Profiler
	slots    [slots.Count]struct{ nanos, bytesIn, bytesOut atomic.Int64 }

	Watcher *hotkeys.Watcher
}

// New returns Meters. peers may be nil if there are none.
func New(g *gate.Gate, peers hotkeys.Peers, logger *slog.Logger) *Meters {
	sampler := hotkeys.NewSampler(time.Now())
	return &Meters{gate: g, sampler: sampler, Watcher: hotkeys.NewWatcher(sampler, peers, logger)}
}

// SlotLoad estimates, from a sample, what a slot's commands have cost since the
// node started or CONFIG RESETSTAT.
func (m *Meters) SlotLoad(slot int) (cpu time.Duration, bytesIn, bytesOut int64) {
	load := &m.slots[slot]
	return time.Duration(load.nanos.Load()), load.bytesIn.Load(), load.bytesOut.Load()
}

func (m *Meters) resetSlots() {
	for i := range m.slots {
		m.slots[i].nanos.Store(0)
		m.slots[i].bytesIn.Store(0)
		m.slots[i].bytesOut.Store(0)
	}
}

// Advance is called several times a second.
func (m *Meters) Advance(now time.Time) {
	m.sampler.Advance(now)
	if m.profiler.Active() {
		m.profiler.Advance(moment())
	}
}

func moment() hotkeys.Moment {
	user, system := stats.CPUTime()
	return hotkeys.Moment{Time: time.Now(), User: user, System: system}
}

// Weight returns how many commands the next one stands for, which is mostly 0.
func (m *Meters) Weight(random uint32) int { return m.sampler.Weight(random) }

// Profiling reports whether every command must be recorded, for a HOTKEYS session.
func (m *Meters) Profiling() bool { return m.profiler.Active() }

// Sample is a command that has run.
type Sample struct {
	Spec       *store.Command
	Args       [][]byte
	Slot       int
	Weight     int
	Took       time.Duration
	ReplyBytes int
	Wrote      bool
}

// Record counts a command that has a Weight, or that ran while Profiling.
func (m *Meters) Record(s Sample) {
	var room [8]int
	keys, requestBytes := s.Spec.KeyIndexes(room[:0], s.Args), wireSize(s.Args)
	if s.Weight > 0 && len(keys) > 0 {
		// One key stands for all, so that a long MGET makes no more samples than a GET.
		key := s.Args[keys[rand.IntN(len(keys))]]
		m.sampler.Record(hotkeys.Access{Key: key, Write: s.Wrote, Bytes: (requestBytes + s.ReplyBytes) / len(keys)}, s.Weight*len(keys))
		load := &m.slots[slots.Of(key)]
		load.nanos.Add(int64(s.Weight) * int64(s.Took))
		load.bytesIn.Add(int64(s.Weight * requestBytes))
		load.bytesOut.Add(int64(s.Weight * s.ReplyBytes))
	}
	if m.profiler.Active() {
		names := make([][]byte, len(keys))
		for i, at := range keys {
			names[i] = s.Args[at]
		}
		m.profiler.Record(s.Slot, names, hotkeys.Cost{Time: s.Took, Bytes: int64(requestBytes + s.ReplyBytes)})
	}
}

// wireSize returns the length of a request in RESP.
func wireSize(args [][]byte) int {
	header := func(n int) int {
		size := len("$0\r\n")
		for ; n > 9; n /= 10 {
			size++
		}
		return size
	}
	size := header(len(args))
	for _, arg := range args {
		size += header(len(arg)) + len(arg) + len("\r\n")
	}
	return size
}
