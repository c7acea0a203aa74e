// Package tokens keeps the fill leases that stand, each known by its token.
//
// A stale fill would go: A misses and reads the database; B changes the database
// and deletes the key; A stores what it read. B's delete voids A's token, even
// though the key is missing, and a token is checked and its value stored under
// the same lock of the slot, so nothing comes between them.
//
// Invariants:
//   - A key has at most one token that stands, and no token is ever issued twice.
//   - Whenever a token ends, the key's waiters are told.
package tokens

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	// maxBytes bounds the leases that stand at once; each counts as its key and leaseSize.
	maxBytes  = 64 << 20
	leaseSize = 320
	// buckets is how many groups of slots Void can tell apart without a lock.
	buckets = 1024
)

const errFull protocol.Error = "ERR too many fill leases are held on this node"

// Holder is a pointer that tells one client from another.
type Holder any

// name tells keys apart. Those of two databases differ in their slots.
type name struct {
	slot int
	key  string
}

type lease struct {
	name
	token  string
	holder Holder
	until  time.Time
	timer  *time.Timer
}

// Counts say what has become of leases.
type Counts struct {
	Held                            atomic.Int64 // now
	Granted, Filled, Lapsed, Voided atomic.Int64
}

// Table holds a master's leases. The zero Table is empty.
type Table struct {
	// Ended, if set, is called whenever a key's lease ends. It must not block or use the Table.
	Ended  func(slot int, key []byte)
	Counts Counts

	busy [buckets]atomic.Int32

	mu       sync.Mutex
	byKey    map[name]*lease
	byHolder map[Holder]map[*lease]struct{}
	bytes    int
}

// Grant returns a new token, or "" if another stands. The slot must be locked.
func (t *Table) Grant(slot int, key []byte, holder Holder, hold time.Duration) (token string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.standing(slot, key) != nil {
		return "", nil
	}
	if t.bytes+len(key)+leaseSize > maxBytes {
		return "", errFull
	}
	l := &lease{name: name{slot, string(key)}, token: rand.Text(), holder: holder, until: time.Now().Add(hold)}
	l.timer = time.AfterFunc(hold, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.standing(slot, []byte(l.key))
	})
	if t.byKey == nil {
		t.byKey, t.byHolder = map[name]*lease{}, map[Holder]map[*lease]struct{}{}
	}
	if t.byHolder[holder] == nil {
		t.byHolder[holder] = map[*lease]struct{}{}
	}
	t.byKey[l.name], t.byHolder[holder][l] = l, struct{}{}
	t.bytes += len(key) + leaseSize
	t.busy[slot%buckets].Add(1)
	t.Counts.Held.Add(1)
	t.Counts.Granted.Add(1)
	return l.token, nil
}

// Holds reports whether the key's lease is holder's.
func (t *Table) Holds(slot int, key []byte, holder Holder) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.standing(slot, key)
	return l != nil && l.holder == holder
}

// standing returns the key's lease, after ending one whose time is up.
func (t *Table) standing(slot int, key []byte) *lease {
	l := t.byKey[name{slot, string(key)}]
	if l != nil && !time.Now().Before(l.until) {
		t.end(l)
		t.Counts.Lapsed.Add(1)
		return nil
	}
	return l
}

func (t *Table) end(l *lease) {
	l.timer.Stop()
	delete(t.byKey, l.name)
	if delete(t.byHolder[l.holder], l); len(t.byHolder[l.holder]) == 0 {
		delete(t.byHolder, l.holder)
	}
	t.bytes -= len(l.key) + leaseSize
	t.busy[l.slot%buckets].Add(-1)
	t.Counts.Held.Add(-1)
	if t.Ended != nil {
		t.Ended(l.slot, []byte(l.key))
	}
}

// redeem calls use if token stands, and reports whether it does.
func (t *Table) redeem(slot int, key, token []byte, use func(*lease)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.standing(slot, key)
	if l == nil || l.token != string(token) {
		return false
	}
	use(l)
	return true
}

// Fill ends a lease whose value is about to be stored. The slot must be locked.
func (t *Table) Fill(slot int, key, token []byte) bool {
	return t.redeem(slot, key, token, func(l *lease) {
		t.end(l)
		t.Counts.Filled.Add(1)
	})
}

// Release ends a lease whose holder gives up.
func (t *Table) Release(slot int, key, token []byte) bool { return t.redeem(slot, key, token, t.end) }

// Extend has a lease stand for hold from now.
func (t *Table) Extend(slot int, key, token []byte, hold time.Duration) bool {
	return t.redeem(slot, key, token, func(l *lease) {
		l.until = time.Now().Add(hold)
		l.timer.Reset(hold)
	})
}

// Void ends the lease on a key that is written or deleted. The slot must be locked.
func (t *Table) Void(slot int, key []byte) {
	if t.Counts.Held.Load() != 0 && t.busy[slot%buckets].Load() != 0 {
		t.voidKey(slot, key)
	}
}

// voidKey is apart from Void so that Void, which every write calls, is inlined.
func (t *Table) voidKey(slot int, key []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[name{slot, string(key)}]; l != nil {
		t.void(l)
	}
}

func (t *Table) void(l *lease) {
	t.end(l)
	t.Counts.Voided.Add(1)
}

// VoidSlots ends the leases in the slots that match.
func (t *Table) VoidSlots(match func(slot int) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.byKey {
		if match(l.slot) {
			t.void(l)
		}
	}
}

// VoidHolder ends the leases of a client that has gone.
func (t *Table) VoidHolder(holder Holder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for l := range t.byHolder[holder] {
		t.void(l)
	}
}

// ResetCounts sets the counts of past leases to zero.
func (t *Table) ResetCounts() {
	t.Counts.Granted.Store(0)
	t.Counts.Filled.Store(0)
	t.Counts.Lapsed.Store(0)
	t.Counts.Voided.Store(0)
}
