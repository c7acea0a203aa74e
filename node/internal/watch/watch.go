// Package watch remembers which keys each client has named in WATCH, and whether
// any of them has changed since.
package watch

import (
	"iter"
	"sync"
	"sync/atomic"
)

const (
	stripes = 64
	// entryOverhead is about what a watch takes besides its key.
	entryOverhead = 256
)

// Key is a key with its state when it was watched.
type Key struct {
	Name     string
	Slot     int
	Database int
	Exists   bool
	// Expiry is the Unix millisecond after which it, or a part of it, is gone, or 0.
	Expiry int64
}

// place tells a key from all others.
type place struct {
	database int
	name     string
}

func (k Key) place() place { return place{k.Database, k.Name} }

// Set is one client's watches. Only that client may use it. The zero Set is empty.
type Set struct {
	keys    []Key
	size    int64
	changed atomic.Bool
}

// Len returns the number of watched keys.
func (s *Set) Len() int { return len(s.keys) }

// Size returns about how much memory the watches take.
func (s *Set) Size() int64 { return s.size }

// Slots yields the slot of each watched key.
func (s *Set) Slots() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, key := range s.keys {
			if !yield(key.Slot) {
				return
			}
		}
	}
}

// Broken reports whether a key has changed, or has expired by now. The answer
// lasts for as long as the caller holds the locks of the Slots.
func (s *Set) Broken(now int64) bool {
	for _, key := range s.keys {
		if key.Expiry != 0 && key.Expiry < now {
			return true
		}
	}
	return s.changed.Load()
}

// Table holds every client's watches. The zero Table is empty.
type Table struct {
	clients atomic.Int64 // Sets that are not empty
	stripes [stripes]struct {
		mu   sync.Mutex
		keys map[place]map[*Set]Key
	}
}

// Add watches a key, whose slot the caller has locked. Watching it again changes nothing.
func (t *Table) Add(s *Set, key Key) {
	stripe := &t.stripes[key.Slot%stripes]
	stripe.mu.Lock()
	defer stripe.mu.Unlock()
	if _, again := stripe.keys[key.place()][s]; again {
		return
	}
	if stripe.keys == nil {
		stripe.keys = map[place]map[*Set]Key{}
	}
	if stripe.keys[key.place()] == nil {
		stripe.keys[key.place()] = map[*Set]Key{}
	}
	stripe.keys[key.place()][s] = key
	if s.keys = append(s.keys, key); len(s.keys) == 1 {
		t.clients.Add(1)
	}
	s.size += int64(len(key.Name) + entryOverhead)
}

// Clear empties a Set.
func (t *Table) Clear(s *Set) {
	if len(s.keys) == 0 {
		return
	}
	for _, key := range s.keys {
		stripe := &t.stripes[key.Slot%stripes]
		stripe.mu.Lock()
		if delete(stripe.keys[key.place()], s); len(stripe.keys[key.place()]) == 0 {
			delete(stripe.keys, key.place())
		}
		if len(stripe.keys) == 0 {
			stripe.keys = nil // a map never shrinks
		}
		stripe.mu.Unlock()
	}
	t.clients.Add(-1)
	s.keys, s.size = nil, 0
	s.changed.Store(false)
}

// Count returns how many clients watch something, and how many different keys.
func (t *Table) Count() (clients, keys int64) {
	for i := range t.stripes {
		stripe := &t.stripes[i]
		stripe.mu.Lock()
		keys += int64(len(stripe.keys))
		stripe.mu.Unlock()
	}
	return t.clients.Load(), keys
}

// Any reports whether a client watches a key.
func (t *Table) Any() bool { return t.clients.Load() != 0 }

// Changed breaks the watches of a key, whose slot the caller has locked.
func (t *Table) Changed(slot, database int, key []byte) {
	if !t.Any() {
		return
	}
	stripe := &t.stripes[slot%stripes]
	stripe.mu.Lock()
	defer stripe.mu.Unlock()
	for s := range stripe.keys[place{database, string(key)}] {
		s.changed.Store(true)
	}
}

// Break breaks the watches that match.
func (t *Table) Break(match func(Key) bool) {
	for i := range t.stripes {
		stripe := &t.stripes[i]
		stripe.mu.Lock()
		for _, watchers := range stripe.keys {
			for s, key := range watchers {
				if match(key) {
					s.changed.Store(true)
				}
			}
		}
		stripe.mu.Unlock()
	}
}
