package latency

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// What is kept of a slow command.
const (
	maxArgs    = 32
	maxArgSize = 128
)

// Slow is a command that took long.
type Slow struct {
	ID           int64
	At           time.Time
	Took         time.Duration
	Args         []string
	Client, Name string
}

// SlowLog holds the latest slow commands. The zero SlowLog is empty.
type SlowLog struct {
	mu      sync.Mutex
	entries []Slow // oldest first
	nextID  int64
	limit   int
}

// Abridge copies what is kept of a command.
func Abridge(args [][]byte) (kept []string) {
	for i, arg := range args {
		switch {
		case i == maxArgs-1 && len(args) > maxArgs:
			return append(kept, fmt.Sprintf("... (%d more arguments)", len(args)-i))
		case len(arg) > maxArgSize:
			kept = append(kept, fmt.Sprintf("%s... (%d more bytes)", arg[:maxArgSize], len(arg)-maxArgSize))
		default:
			kept = append(kept, string(arg))
		}
	}
	return kept
}

// SetLimit says how many entries are kept.
func (l *SlowLog) SetLimit(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = limit
	l.trim()
}

func (l *SlowLog) trim() { l.entries = l.entries[max(len(l.entries)-l.limit, 0):] }

// Add records a command, under the next ID.
func (l *SlowLog) Add(s Slow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.ID = l.nextID
	l.nextID++
	l.entries = append(l.entries, s)
	l.trim()
}

// Latest returns up to n entries, newest first.
func (l *SlowLog) Latest(n int) []Slow {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries[max(len(l.entries)-n, 0):])
	slices.Reverse(entries)
	return entries
}

// Len returns the number of entries.
func (l *SlowLog) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

// Clear forgets the entries.
func (l *SlowLog) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}
