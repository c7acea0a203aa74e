// Package parking keeps the commands that wait for a key to change, and decides
// which of them should try again. It does no I/O.
//
// Waiters that compete for the same thing, such as a list's next element, form a
// line. A change wakes only its head, and a waiter that leaves wakes the next. So a
// push costs two tries however many workers wait, and they are served in order.
//
// Invariant: after a change to a key, each of its waiters is woken, or stands in
// line behind one that is.
package parking

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store"
)

// Line names what waiters compete for. If one of a line finds nothing under a key,
// so would all behind it.
type Line string

// NoLine is for waiters that do not compete: a change wakes them all.
const NoLine Line = ""

// buckets is how many groups of slots Changed can tell apart without a lock.
const buckets = 1024

// Lot holds a node's waiters. The zero Lot is empty.
type Lot struct {
	// These count the keys that have waiters.
	all  atomic.Int32
	busy [buckets]atomic.Int32

	mu   sync.Mutex
	keys map[name]*bay
}

// name tells a key from all others.
type name struct {
	database int
	key      string
}

// bay is the waiters for one key.
type bay struct {
	name  name
	slot  int
	lines map[Line]*list.List // of *Waiter; never empty
	needy int                 // waiters that need the key
}

// Waiter is one parked command.
type Waiter struct {
	woken     chan struct{}
	line      Line
	needsKeys bool
	places    map[*bay]*list.Element
}

// Woken receives when the command should try again.
func (w *Waiter) Woken() <-chan struct{} { return w.woken }

func (w *Waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// Park adds a waiter for keys. It misses earlier changes, so the command must try
// once more before it sleeps. needsKeys says that a key's deletion ends the wait.
func (l *Lot) Park(line Line, database int, keys [][]byte, needsKeys bool) *Waiter {
	w := &Waiter{woken: make(chan struct{}, 1), line: line, needsKeys: needsKeys, places: map[*bay]*list.Element{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keys == nil {
		l.keys = map[name]*bay{}
	}
	for _, key := range keys {
		b := l.keys[name{database, string(key)}]
		if b == nil {
			b = &bay{name: name{database, string(key)}, slot: store.SlotOf(database, key), lines: map[Line]*list.List{}}
			l.keys[b.name] = b
			l.all.Add(1)
			l.busy[b.slot%buckets].Add(1)
		}
		if b.lines[line] == nil {
			b.lines[line] = list.New()
		}
		if w.places[b] != nil {
			continue
		}
		if w.places[b] = b.lines[line].PushBack(w); needsKeys {
			b.needy++
		}
	}
	return w
}

// Leave removes a waiter, and passes its turn on.
func (l *Lot) Leave(w *Waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b, place := range w.places {
		line := b.lines[w.line]
		wasHead := line.Front() == place
		if line.Remove(place); w.needsKeys {
			b.needy--
		}
		if line.Len() == 0 {
			delete(b.lines, w.line)
		} else if wasHead && w.line != NoLine {
			line.Front().Value.(*Waiter).wake()
		}
		if len(b.lines) == 0 {
			delete(l.keys, b.name)
			l.all.Add(-1)
			l.busy[b.slot%buckets].Add(-1)
		}
	}
}

// Any reports whether there is a waiter.
func (l *Lot) Any() bool { return l.all.Load() != 0 }

// Changed wakes those whose turn it is for a key.
func (l *Lot) Changed(slot, database int, key []byte) {
	if l.busy[slot%buckets].Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.keys[name{database, string(key)}]; b != nil {
		b.wake(false)
	}
}

// AllChanged is Changed for every key.
func (l *Lot) AllChanged() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.keys {
		b.wake(false)
	}
}

// WakeAll wakes every waiter in the slots that match.
func (l *Lot) WakeAll(match func(slot int) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.keys {
		if match(b.slot) {
			b.wake(true)
		}
	}
}

func (b *bay) wake(all bool) {
	for kind, line := range b.lines {
		for e := line.Front(); e != nil; e = e.Next() {
			if e.Value.(*Waiter).wake(); !all && kind != NoLine {
				break
			}
		}
	}
}

// Keys returns how many keys have waiters.
func (l *Lot) Keys() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.keys)
}

// NeededKeys returns how many keys have a waiter that needs them.
func (l *Lot) NeededKeys() (needed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.keys {
		if b.needy > 0 {
			needed++
		}
	}
	return needed
}
