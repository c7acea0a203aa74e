// Package tracking remembers which clients may hold a copy of which key, and tells
// them when it is no longer good. It does no I/O.
//
// Invariants:
//   - A key is forgotten only along with a notice to each client that read it.
//   - The table holds at most MaxKeys keys and maxBytes bytes.
package tracking

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxBytes bounds the table. A key counts as its name, keySize, and readerSize for each reader.
	maxBytes   = 128 << 20
	keySize    = 80
	readerSize = 8
	parts      = 256
)

// Cause is the record behind a notice. The zero Cause is none.
type Cause struct {
	Stream gate.Stream
	Seq    uint64 // the notice must wait until this record is settled
}

// Client is a connection that has tracking on.
type Client struct {
	ID        int64
	Session   *store.Session
	NoLoop    bool     // it is not told of its own writes
	Broadcast bool     // it hears of every key under Prefixes, read or not
	Prefixes  []string // none is the start of another
	// Notify says that keys are stale, or every key if there are none. It must not
	// block, keep the keys or call the Table.
	Notify func(keys [][]byte, cause Cause)
}

// Table is a node's tracking state. The zero Table is empty.
type Table struct {
	maxKeys            atomic.Int64
	keys, readers      atomic.Int64
	bytes, broadcasted atomic.Int64
	parts              [parts]part

	mu       sync.RWMutex // taken after a part's
	clients  map[int64]*Client
	prefixes prefixes
}

// part holds the keys of some slots.
type part struct {
	size atomic.Int32 // len(keys)
	mu   sync.Mutex
	keys map[string]entry
}

type entry struct {
	readers []int64 // sorted ids, of which some may have left
	slot    int     // store.ManySlots if it was read in several databases
}

// partOf goes by a key's name alone. As in Redis, a name is tracked whatever its database.
func (t *Table) partOf(slot int, key []byte) *part {
	if store.DatabaseIn(slot) != 0 {
		slot = slots.Of(key)
	}
	return &t.parts[slot%parts]
}

// SetMaxKeys bounds the keys remembered from now on. 0 leaves only maxBytes.
func (t *Table) SetMaxKeys(n int) { t.maxKeys.Store(int64(n)) }

// Join adds a client, or replaces the one with its id.
func (t *Table) Join(c *Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clients == nil {
		t.clients = map[int64]*Client{}
	}
	t.prefixes.remove(t.clients[c.ID])
	t.clients[c.ID] = c
	t.prefixes.add(c)
	t.broadcasted.Store(int64(len(t.prefixes.clients)))
}

// Leave removes a client. What it read is forgotten as those keys change, or with the last client.
func (t *Table) Leave(id int64) {
	t.mu.Lock()
	t.prefixes.remove(t.clients[id])
	delete(t.clients, id)
	t.broadcasted.Store(int64(len(t.prefixes.clients)))
	last := len(t.clients) == 0
	t.mu.Unlock()
	if last {
		t.forgetSlots(func(int) bool { return true }, true)
	}
}

// Read notes that a client is being sent a key's value, or its absence.
func (t *Table) Read(id int64, slot int, key []byte) {
	p := t.partOf(slot, key)
	p.mu.Lock()
	e, known := p.keys[string(key)]
	if known && e.slot != slot {
		slot, e.slot = store.ManySlots, store.ManySlots
		p.keys[string(key)] = e
	}
	if _, listed := slices.BinarySearch(e.readers, id); listed {
		p.mu.Unlock()
		return
	}
	if !known {
		if p.keys == nil {
			p.keys = map[string]entry{}
		}
		p.size.Add(1)
		t.keys.Add(1)
		t.bytes.Add(int64(len(key) + keySize))
	}
	before := len(e.readers)
	if known && before == cap(e.readers) {
		e.readers = t.present(e.readers)
	}
	at, _ := slices.BinarySearch(e.readers, id)
	e = entry{slices.Insert(e.readers, at, id), slot}
	p.keys[string(key)] = e
	t.countReaders(len(e.readers) - before)
	p.mu.Unlock()
	t.Trim(2) // more than was added, so that a lowered limit is reached too
}

// present drops the ids of clients that have left.
func (t *Table) present(ids []int64) []int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.DeleteFunc(ids, func(id int64) bool { return t.clients[id] == nil })
}

func (t *Table) countReaders(n int) {
	t.readers.Add(int64(n))
	t.bytes.Add(int64(n * readerSize))
}

// Trim invalidates keys at random while the table is over maxBytes, and up to
// effort keys while it is over its limit on keys.
func (t *Table) Trim(effort int) {
	over := func() bool {
		limit := t.maxKeys.Load()
		return t.bytes.Load() > maxBytes || (effort > 0 && limit > 0 && t.keys.Load() > limit)
	}
	for over() {
		p := &t.parts[rand.IntN(parts)]
		if p.size.Load() == 0 {
			continue
		}
		p.mu.Lock()
		for key, e := range p.keys {
			t.forget(p, store.Change{Key: []byte(key)}, e)
			effort--
			break
		}
		p.mu.Unlock()
	}
}

// forget removes a key from its part, which is locked, and tells its readers.
func (t *Table) forget(p *part, change store.Change, e entry) {
	t.remove(p, change.Key, e)
	keys := [][]byte{change.Key}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, id := range e.readers {
		if c := t.clients[id]; c != nil && !c.Broadcast && c.hearsOf(change) {
			c.Notify(keys, CauseOf(change.In, change.Seq))
		}
	}
}

func (t *Table) remove(p *part, key []byte, e entry) {
	delete(p.keys, string(key))
	p.size.Add(-1)
	t.keys.Add(-1)
	t.bytes.Add(-int64(len(key) + keySize))
	t.countReaders(-len(e.readers))
}

func (c *Client) hearsOf(change store.Change) bool {
	own := change.Cause == store.Written && change.By == c.Session
	return !c.NoLoop || !own
}

// Any reports whether a key is tracked.
func (t *Table) Any() bool { return t.keys.Load() != 0 }

// Watching reports whether Changed might have anyone to tell.
func (t *Table) Watching(slot int) bool {
	return t.Any() && (t.parts[slot%parts].size.Load() != 0 || store.DatabaseIn(slot) != 0)
}

// Changed tells those who have read a key.
func (t *Table) Changed(change store.Change) {
	p := t.partOf(change.Slot, change.Key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if e, known := p.keys[string(change.Key)]; known {
		t.forget(p, change, e)
	}
}

// Flushed tells every client that every key is stale.
func (t *Table) Flushed(cause Cause) {
	// In this order, a read that comes in between is remembered or is told.
	t.forgetSlots(func(int) bool { return true }, false)
	t.tellAll(cause, func(*Client) bool { return true })
}

// Lost tells clients of the keys in slots that this node no longer serves.
func (t *Table) Lost(match func(slot int) bool) {
	t.forgetSlots(match, true)
	t.tellAll(Cause{}, func(c *Client) bool { return c.Broadcast })
}

func (t *Table) tellAll(cause Cause, match func(*Client) bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, c := range t.clients {
		if match(c) {
			c.Notify(nil, cause)
		}
	}
}

func (t *Table) forgetSlots(match func(slot int) bool, tell bool) {
	for i := range t.parts {
		p := &t.parts[i]
		p.mu.Lock()
		for key, e := range p.keys {
			switch {
			case e.slot != store.ManySlots && !match(e.slot):
			case tell:
				t.forget(p, store.Change{Key: []byte(key)}, e)
			default:
				t.remove(p, []byte(key), e)
			}
		}
		if len(p.keys) == 0 {
			p.keys = nil // a map never shrinks
		}
		p.mu.Unlock()
	}
}

// Stats is the size of the table.
type Stats struct{ Clients, Keys, Readers, Prefixes int64 }

// Stats returns the size of the table.
func (t *Table) Stats() Stats {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return Stats{int64(len(t.clients)), t.keys.Load(), t.readers.Load(), t.broadcasted.Load()}
}
