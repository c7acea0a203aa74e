// Package meter holds the commands that show hot keys: CLUSTER HOTKEYS and Redis's HOTKEYS.
package meter

import (
	"log/slog"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/stats"
	"github.com/shoal-cache/shoal/store"
)

// Meters are safe for concurrent use.
type Meters struct {
	gate     *gate.Gate
	profiler hotkeys.Profiler

	Watcher *hotkeys.Watcher
}

// New returns Meters. peers may be nil if there are none.
func New(data *store.Store, g *gate.Gate, peers hotkeys.Peers, logger *slog.Logger) *Meters {
	return &Meters{gate: g, profiler: hotkeys.Profiler{Store: data}, Watcher: hotkeys.NewWatcher(data, peers, logger)}
}

// Advance ends a HOTKEYS session whose time is up. It is called several times a second.
func (m *Meters) Advance() {
	if m.profiler.Active() {
		m.profiler.Advance(moment())
	}
}

func moment() hotkeys.Moment {
	user, system := stats.CPUTime()
	return hotkeys.Moment{Time: time.Now(), User: user, System: system}
}
