package hotkeys

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// surveyLife is how long one survey answers all who ask.
	surveyLife = 200 * time.Millisecond
	// surveyWait is how long a survey waits for a silent node.
	surveyWait = 400 * time.Millisecond
	// checkEvery is the pause between looks for alarming keys.
	checkEvery = 500 * time.Millisecond
	// A key is logged again only after quietTime without alarm. maxAlarms bounds
	// the keys remembered meanwhile.
	quietTime = 10 * time.Minute
	maxAlarms = 1024
)

// Peers reaches the rest of the cluster.
type Peers interface {
	// Shard returns the id of this node's shard.
	Shard() string
	// Gather returns what Watcher.Answer says on each other node that answers before ctx ends.
	Gather(ctx context.Context) []Answer
}

type alone struct{}

func (alone) Shard() string                   { return "" }
func (alone) Gather(context.Context) []Answer { return nil }

// Answer is a peer's part of a survey.
type Answer struct {
	Shard string
	Reply []byte
}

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

	surveying sync.Mutex
	surveyed  time.Time
	hot       []Hot

	mu       sync.Mutex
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
	return &Watcher{source: source, peers: peers, logger: logger, alarms: map[name]time.Time{}}
}

// Answer returns this node's part of a peer's survey.
func (w *Watcher) Answer() []byte {
	reply, _ := json.Marshal(reportOf(w.source)) // its numbers are finite
	return reply
}

// Survey returns the cluster's hot keys, busiest first. The list must not be changed.
func (w *Watcher) Survey() []Hot {
	w.surveying.Lock()
	defer w.surveying.Unlock()
	if time.Since(w.surveyed) < surveyLife {
		return w.hot
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyWait)
	defer cancel()
	var reports []Report
	for _, answer := range w.peers.Gather(ctx) {
		report := Report{Shard: answer.Shard}
		if json.Unmarshal(answer.Reply, &report) == nil && report.Version == reportVersion {
			reports = append(reports, report)
		}
	}
	own := reportOf(w.source)
	own.Shard = w.peers.Shard()
	w.hot, w.surveyed = merge(append(reports, own)), time.Now()
	return w.hot
}

// Check looks for alarming keys if it is time to. It asks the cluster only about a
// key that is alarming on this node by itself.
func (w *Watcher) Check(now time.Time) {
	if now.Sub(w.checked) < checkEvery {
		return
	}
	w.checked = now
	var found []Hot
	if slices.ContainsFunc(merge([]Report{reportOf(w.source)}), Hot.alarming) {
		shard := w.peers.Shard()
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
