package acl

import (
	"slices"
	"sync"
	"time"
)

// A denial is counted under a like one among the last groupDepth entries, if that was within groupTime.
const (
	groupDepth = 10
	groupTime  = time.Minute
)

// Entry is a denial that happened one or more times.
type Entry struct {
	Denial
	Context     string // toplevel, multi or lua
	Client      string // the latest, as CLIENT INFO shows it
	ID, Count   int64
	First, Last time.Time
}

// Log holds the latest denials. The zero Log is empty.
type Log struct {
	mu      sync.Mutex
	entries []Entry // oldest first
	nextID  int64
	totals  map[Reason]int64
}

// Add records a denial, and keeps at most limit entries.
func (l *Log) Add(d Denial, context, client string, now time.Time, limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.totals == nil {
		l.totals = map[Reason]int64{}
	}
	l.totals[d.Reason]++
	entry, from := Entry{Denial: d, Context: context, ID: l.nextID, First: now}, max(len(l.entries)-groupDepth, 0)
	if i := slices.IndexFunc(l.entries[from:], func(e Entry) bool {
		return e.Denial == d && e.Context == context && now.Sub(e.Last) < groupTime
	}); i >= 0 {
		entry = l.entries[from+i]
		l.entries = slices.Delete(l.entries, from+i, from+i+1)
	} else {
		l.nextID++
	}
	entry.Client, entry.Last, entry.Count = client, now, entry.Count+1
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(len(l.entries)-limit, 0):]
}

// Latest returns up to n entries, newest first.
func (l *Log) Latest(n int) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries[max(len(l.entries)-n, 0):])
	slices.Reverse(entries)
	return entries
}

// Clear forgets the entries.
func (l *Log) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// Total returns how many denials there have been for a reason.
func (l *Log) Total(reason Reason) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals[reason]
}

// ResetTotals sets every Total to zero.
func (l *Log) ResetTotals() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals = nil
}
