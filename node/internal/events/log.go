package events

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/statefile"
)

const (
	fileName    = "shoal-events.json"
	fileVersion = 1
	// savePause is the least time between two saves.
	savePause = time.Second
)

// saved is what the file holds.
type saved struct {
	// Since is when the node first ran with this directory.
	Since int64 `json:"since_ms"`
	// Counts has the number of events since then, by kind.
	Counts map[Kind]int64 `json:"counts"`
	Events []Event        `json:"events"`
}

// Log is a node's copy of the log. Its methods are safe for concurrent use, and none but Fetch and Close waits.
type Log struct {
	cluster state.Source
	bus     *bus.Bus
	file    *statefile.File[saved]

	cancel context.CancelFunc // nil until Start
	tasks  sync.WaitGroup
	// Each of these wakes one task.
	unsaved, unsent, unwatched chan struct{}

	mu struct {
		sync.Mutex
		set    set
		since  int64
		counts map[Kind]int64
		unsent []Event // recorded here, and not yet offered to the peers
	}
}

// Open reads a node's log, and answers its peers from then on.
func Open(cluster state.Source, b *bus.Bus, place statefile.Place) *Log {
	file, was := statefile.Open[saved](place, fileName, fileVersion)
	l := &Log{
		cluster: cluster, bus: b, file: file,
		unsaved: make(chan struct{}, 1), unsent: make(chan struct{}, 1), unwatched: make(chan struct{}, 1),
	}
	l.mu.set, l.mu.since, l.mu.counts = set{}.with(was.Events), was.Since, map[Kind]int64{}
	maps.Copy(l.mu.counts, was.Counts)
	if was.Since == 0 {
		l.mu.since = time.Now().UnixMilli()
	}
	bus.Answer(b, service, l.answer)
	return l
}

// Start begins to watch the cluster, which must have started, and to save and send what is recorded.
func (l *Log) Start() {
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(context.Background())
	doubts := make(chan []doubt)
	l.tasks.Go(func() { l.watch(ctx, doubts) })
	l.tasks.Go(func() { l.settle(ctx, doubts) })
	l.tasks.Go(func() { l.keepShared(ctx) })
	l.tasks.Go(func() { l.keepSaved(ctx) })
}

// Close sends and saves what is left. The cluster must still run.
func (l *Log) Close() error {
	if l.cancel == nil {
		return nil
	}
	l.cancel()
	l.tasks.Wait()
	l.save()
	l.tradeWith(context.Background(), l.peers(), l.takeUnsent())
	return nil
}

// Record adds events that this node is the first to know of.
func (l *Log) Record(events ...Event) {
	if !l.merge(events) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.mu.unsent) < maxEvents { // the others travel with the next trade of whole logs
		l.mu.unsent = append(l.mu.unsent, events...)
	}
	signal(l.unsent)
}

// merge adds events, and reports whether that changed the log.
func (l *Log) merge(events []Event) bool {
	if len(events) == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.mu.set
	if !slices.ContainsFunc(events, func(e Event) bool { return isNews(e.plain(), before.byKey) }) {
		return false
	}
	after := before.with(events)
	if after.digest == before.digest {
		return false
	}
	for _, e := range after.events {
		// A node that joins must not count the cluster's past: that would look like a rise.
		if _, known := before.byKey[e.Key]; !known && e.Time >= l.mu.since {
			l.mu.counts[e.Kind]++
		}
	}
	l.mu.set = after
	signal(l.unsaved)
	signal(l.unwatched)
	return true
}

// forget empties the log of a node that has left its cluster, so that it brings nothing into the next.
func (l *Log) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.set, l.mu.unsent, l.mu.since = set{}, nil, time.Now().UnixMilli()
	signal(l.unsaved)
}

func (l *Log) current() set {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.set
}

// Events returns what this node holds, oldest first, and a number that changes with it. The list must not be changed.
func (l *Log) Events() (events []Event, digest uint64) {
	s := l.current()
	return s.events, s.digest
}

// Fetch is Events after a trade with every node that answers. So it is the same on all of them.
func (l *Log) Fetch(ctx context.Context) []Event {
	l.tradeWith(ctx, l.peers(), nil)
	return l.current().events
}

// Count returns how many events of a kind the cluster has had since this node first ran. A restart does not reset it.
func (l *Log) Count(kind Kind) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.counts[kind]
}

func (l *Log) save() bool {
	l.mu.Lock()
	now := saved{Since: l.mu.since, Counts: maps.Clone(l.mu.counts), Events: l.mu.set.events}
	l.mu.Unlock()
	return l.file.Save(now)
}

func (l *Log) keepSaved(ctx context.Context) {
	for {
		select {
		case <-l.unsaved:
		case <-ctx.Done():
			return
		}
		if !l.save() {
			signal(l.unsaved)
		}
		sleep(ctx, savePause)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
