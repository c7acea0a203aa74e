package node

import (
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/statefile"
)

// openEvents reads the event log, and has the parts of the node report to it.
func (n *Node) openEvents(cfg *config.Config) {
	n.events = events.Open(n.cluster.Observer, n.cluster.Bus, n.historyPlace(cfg))
	n.server.Commands.Add(n.events.Family())
	n.cluster.Slots.OnLoss = n.events.NoteLoss
	n.cluster.Members.OnForget = n.events.NoteForget
	n.cluster.Wide.OnChange(n.events.NoteSettings)
	n.server.Meters.Watcher.OnAlarm = func(h hotkeys.Hot) { n.events.NoteHotKey(h, n.config.Current().HideUserData) }
}

// historyPlace is where the events and the charts are saved.
func (n *Node) historyPlace(cfg *config.Config) statefile.Place {
	place := statefile.Place{Storage: n.platform.Disk, Logger: n.logger}
	if keepsFiles(cfg) {
		place.Dir = cfg.Dir
	}
	return place
}
