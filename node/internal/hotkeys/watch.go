package hotkeys

import (
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// answerLife is how long one Report answers all the nodes of the first release, which each make their own surveys.
	answerLife = 100 * time.Millisecond
	// checkEvery is the pause between looks for alarming keys.
	checkEvery = 500 * time.Millisecond
	// A key is logged again only after quietTime without alarm. maxAlarms bounds
	// the keys remembered meanwhile.
	quietTime = 10 * time.Minute
	maxAlarms = 1024
)

// name tells a key from all others.
type name struct {
	database int
	key      string
}

// Watcher surveys the cluster's hot keys, and logs those of this node that are alarming.
type Watcher struct {
	// OnAlarm, if set before the first Check, hears of each key that is logged.
	OnAlarm func(Hot)

	source Source
	peers  Peers
	logger *slog.Logger

	surveying chan struct{} // held, by sending to it, while a list is fetched; it guards the two below
	expires   time.Time
	hot       []Hot

	mu       sync.Mutex
	answer   []byte
	answered time.Time
	checked  time.Time
	alarms   map[name]time.Time // when each key was last alarming
	alarming int
	detected int64
}

// NewWatcher returns a Watcher for the node whose store is source. peers may be nil.
func NewWatcher(source Source, peers Peers, logger *slog.Logger) *Watcher {
	if peers == nil {
		peers = alone{}
	}
	return &Watcher{source: source, peers: peers, logger: logger, surveying: make(chan struct{}, 1), alarms: map[name]time.Time{}}
}

// Answer returns this node's Report, for a survey that a node of the first release makes.
func (w *Watcher) Answer() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.answered) >= answerLife {
		w.answer, _ = json.Marshal(reportOf(w.source)) // its numbers are finite
		w.answered = time.Now()
	}
	return w.answer
}

// Check looks for alarming keys if it is time to. It asks the cluster only about a
// key that is alarming on this node by itself.
func (w *Watcher) Check(now time.Time) {
	if now.Sub(w.checked) < checkEvery {
		return
	}
	w.checked = now
	var found []Hot
	if own := w.own(); slices.ContainsFunc(own.hot(), Hot.alarming) {
		shard := w.peers.ShardOf(w.peers.ID())
		found = slices.DeleteFunc(slices.Clone(w.Survey()), func(h Hot) bool { return h.Shard != shard || !h.alarming() })
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.alarming = len(found)
	for key, last := range w.alarms {
		if now.Sub(last) > quietTime || (len(w.alarms) > maxAlarms && now.Sub(last) > 4*checkEvery) {
			delete(w.alarms, key)
		}
	}
	for _, h := range found {
		key := name{h.Database, string(h.Key)}
		if _, logged := w.alarms[key]; !logged {
			w.detected++
			w.logger.Warn("hot key", "key", key.key, "reads_per_sec", int64(h.Reads), "share_of_reads", math.Round(h.Share*100)/100, "database", h.Database)
			if w.OnAlarm != nil {
				w.OnAlarm(h)
			}
		}
		w.alarms[key] = now
	}
}

// Alarms returns how many of this node's keys are alarming now, and how many have been logged.
func (w *Watcher) Alarms() (now int, logged int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.alarming, w.detected
}
