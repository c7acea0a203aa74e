// Package lease lets one caller rebuild a missing key while the rest wait for it.
//
// A stale fill would go: A misses and reads the database; B changes the database
// and deletes the key; A stores what it read. B's delete voids A's token, even
// though the key is missing, and a token is checked and its value stored under
// the same lock of the slot, so nothing comes between them.
//
// Invariants:
//   - A key has at most one token that stands, and no token is ever issued twice.
//   - Whenever a token ends, the key's waiters are told.
package lease

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxBytes bounds the leases that stand at once; each counts as its key and leaseSize.
	maxBytes  = 64 << 20
	leaseSize = 320
	// buckets is how many groups of slots Void can tell apart without a lock.
	buckets = 1024
)

const errFull protocol.Error = "ERR too many fill leases are held on this node"

type lease struct {
	key, token string
	slot       int
	holder     *store.Session
	until      time.Time
	timer      *time.Timer
}

// Stats counts what has become of leases.
type Stats struct {
	Held                            int // now
	Granted, Filled, Lapsed, Voided int64
}

// Table holds a master's leases.
type Table struct {
	ended func(slot int, key []byte)
	busy  [buckets]atomic.Int32

	mu       sync.Mutex
	byKey    map[string]*lease
	byHolder map[*store.Session]map[*lease]struct{}
	bytes    int
	stats    Stats
}

// NewTable returns a Table that calls ended, which must not block, whenever a
// key's lease ends.
func NewTable(ended func(slot int, key []byte)) *Table {
	return &Table{ended: ended, byKey: map[string]*lease{}, byHolder: map[*store.Session]map[*lease]struct{}{}}
}

// grant returns a new token, or "" if another stands. The slot must be locked.
func (t *Table) grant(slot int, key []byte, holder *store.Session, hold time.Duration) (token string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.standing(key) != nil {
		return "", nil
	}
	if t.bytes+len(key)+leaseSize > maxBytes {
		return "", errFull
	}
	l := &lease{key: string(key), token: rand.Text(), slot: slot, holder: holder, until: time.Now().Add(hold)}
	l.timer = time.AfterFunc(hold, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.standing([]byte(l.key))
	})
	if t.byHolder[holder] == nil {
		t.byHolder[holder] = map[*lease]struct{}{}
	}
	t.byKey[l.key], t.byHolder[holder][l] = l, struct{}{}
	t.bytes += len(key) + leaseSize
	t.busy[slot%buckets].Add(1)
	t.stats.Granted++
	return l.token, nil
}

// standing returns the key's lease, after ending one whose time is up.
func (t *Table) standing(key []byte) *lease {
	l := t.byKey[string(key)]
	if l != nil && !time.Now().Before(l.until) {
		t.end(l)
		t.stats.Lapsed++
		return nil
	}
	return l
}

func (t *Table) end(l *lease) {
	l.timer.Stop()
	delete(t.byKey, l.key)
	if delete(t.byHolder[l.holder], l); len(t.byHolder[l.holder]) == 0 {
		delete(t.byHolder, l.holder)
	}
	t.bytes -= len(l.key) + leaseSize
	t.busy[l.slot%buckets].Add(-1)
	t.ended(l.slot, []byte(l.key))
}

// redeem calls use if token stands, and reports whether it does.
func (t *Table) redeem(key, token []byte, use func(*lease)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.standing(key)
	if l == nil || l.token != string(token) {
		return false
	}
	use(l)
	return true
}

// fill ends a lease whose value is about to be stored. The slot must be locked.
func (t *Table) fill(key, token []byte) bool {
	return t.redeem(key, token, func(l *lease) {
		t.end(l)
		t.stats.Filled++
	})
}

func (t *Table) release(key, token []byte) bool { return t.redeem(key, token, t.end) }

func (t *Table) extend(key, token []byte, hold time.Duration) bool {
	return t.redeem(key, token, func(l *lease) {
		l.until = time.Now().Add(hold)
		l.timer.Reset(hold)
	})
}

// Void ends the lease on a key that is written or deleted. The slot must be locked.
func (t *Table) Void(slot int, key []byte) {
	if t.busy[slot%buckets].Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[string(key)]; l != nil {
		t.void(l)
	}
}

func (t *Table) void(l *lease) {
	t.end(l)
	t.stats.Voided++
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

// VoidHolder ends the leases of a connection that has gone.
func (t *Table) VoidHolder(holder *store.Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for l := range t.byHolder[holder] {
		t.void(l)
	}
}

// Stats returns the counts.
func (t *Table) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	stats := t.stats
	stats.Held = len(t.byKey)
	return stats
}

// ResetStats sets the counts of past leases to zero.
func (t *Table) ResetStats() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stats = Stats{}
}
