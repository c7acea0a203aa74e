// Package grants is the owner's side of hot keys on the proxy port. It lets entry nodes, the
// holders, answer reads of a key from a copy, and recalls those copies when the key changes.
//
// Invariants:
//   - A grant ends within the time for which the master has vouched, and before any deadline of its key.
//   - A holder is only sent a value that has committed.
//   - From a change to a key until its holders have dropped their copies or their grants have lapsed,
//     the shard's records are withheld. Whatever shows the change waits for one of those to commit.
//   - The loss of a slot, or of the role of master, counts as a change to its keys.
package grants

import (
	"context"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxKeys bounds the keys that are guarded. Each has at most one grant for each holder.
	maxKeys = 1024
	// keepFor is how long a key stays guarded after the last Ask, and so keeps its debt.
	keepFor = 2 * time.Second
)

// Table holds the grants that a node has made.
type Table struct {
	store   *store.Store
	gate    *gate.Gate
	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup // it grows only under mu, while ctx is live

	// mu guards what follows, and all that is in keys. It is taken under a slot's lock.
	mu     sync.Mutex
	keys   map[Key]*guarded
	serial uint64 // of the last version or recall
}

// guarded is a key of whose changes the store tells the Table.
type guarded struct {
	Key
	slot    int
	version uint64
	grants  map[*holder]time.Time // when each lapses
	recalls int                   // under way
	askedAt time.Time
	debt    debt
}

// New returns a Table, which must be closed.
func New(s *store.Store, g *gate.Gate) *Table {
	t := &Table{store: s, gate: g, keys: map[Key]*guarded{}}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// Serve answers a holder until its connection ends, and closes that.
func (t *Table) Serve(socket net.Conn) {
	conn := NewConn(socket)
	defer conn.Close()
	t.mu.Lock()
	open := t.ctx.Err() == nil
	if open {
		t.serving.Add(1)
	}
	t.mu.Unlock()
	if open {
		defer t.serving.Done()
		defer context.AfterFunc(t.ctx, conn.Close)()
		newHolder(t, conn).serve()
	}
}

// Close ends all connections. The grants that stand are left to lapse.
func (t *Table) Close() {
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.serving.Wait()
}

func (t *Table) nextSerial() uint64 {
	t.serial++
	return t.serial
}

// guard returns a key that is locked, or nil if there is no room for another. It needs mu.
func (t *Table) guard(tx store.Tx, key Key, slot int) *guarded {
	g := t.keys[key]
	if g == nil && len(t.keys) < maxKeys {
		g = &guarded{Key: key, slot: slot, version: t.nextSerial(), grants: map[*holder]time.Time{}}
		t.keys[key] = g
		tx.Guard([]byte(key.Name), func(in store.Journal) bool { return t.changed(g, in) })
	}
	return g
}

// changed runs under the key's lock, before the record of the change is appended.
func (t *Table) changed(g *guarded, in store.Journal) (withheld bool) {
	stream, isMaster := in.(gate.Stream)
	if !isMaster {
		return false // ViewChanged has recalled it
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	g.debt.add(now, writeCost)
	t.recall(g, stream, now)
	return g.recalls > 0
}

// recall ends a key's version and its grants. It needs mu.
func (t *Table) recall(g *guarded, stream gate.Stream, now time.Time) {
	g.version = t.nextSerial()
	for h, lapse := range g.grants {
		if lapse.After(now) {
			h.recall(g, lapse, stream.Withhold())
		}
	}
	clear(g.grants)
}

// ViewChanged recalls the keys that the node no longer serves. It must be called after each View is published.
func (t *Table) ViewChanged(before, after *gate.View) {
	if before == nil || before.Role != gate.Master {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range t.keys {
		if after.Stream != before.Stream || !after.Slots.Has(g.slot) {
			t.recall(g, before.Stream, time.Now())
		}
	}
}

// Sweep forgets the grants that have lapsed, and the keys that nobody asks for.
func (t *Table) Sweep(now time.Time) {
	// askedAt alone proves nothing: the last Ask to get the key's lock may have waited long for it.
	unwanted := func(g *guarded) bool {
		inUse := len(g.grants) > 0 || g.recalls > 0
		return !inUse && now.Sub(g.askedAt) > keepFor
	}
	var found []*guarded
	t.mu.Lock()
	for _, g := range t.keys {
		maps.DeleteFunc(g.grants, func(_ *holder, lapse time.Time) bool { return lapse.Before(now) })
		if unwanted(g) {
			found = append(found, g)
		}
	}
	t.mu.Unlock()
	for _, g := range found {
		newLocker(t.store).with(g.Key, store.Env{Replica: true}, func(tx store.Tx) {
			t.mu.Lock()
			defer t.mu.Unlock()
			if unwanted(g) {
				delete(t.keys, g.Key)
				tx.Guard([]byte(g.Name), nil)
			}
		})
	}
}
