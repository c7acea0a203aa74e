// Package gate tells connections what this node may serve, and keeps that from
// changing under a running command.
//
// Invariants:
//   - Every use of the store for a client, and all expiry and eviction, happens
//     between Enter and Leave.
//   - Once Publish returns, nothing runs under an older View.
//   - Nobody waits for a socket, a commit or a timer between Enter and Leave.
package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// Role is what the node may do with its store.
type Role uint8

const (
	// Closed serves nothing: the node is loading, electing or handing over.
	Closed Role = iota
	// Replica serves reads to clients that asked for them with READONLY.
	Replica
	// Master serves reads and writes while its Stream is leased.
	Master
)

// Elsewhere stands in for the reply to a command that the View does not allow and
// that another node would serve. The store turns it into a redirection.
const Elsewhere = "elsewhere"

// Stream carries a master's effects to its shard. Sequence number 0 stands for
// "nothing", and is always committed.
type Stream interface {
	// Recording reports whether effects must be appended. Ask under the slot's lock.
	Recording() bool
	// Append copies one atomic record into the stream and returns its sequence number.
	Append(record []byte) uint64
	// Leased reports whether no other master can exist at now, which must have
	// been read after the command arrived. The lease is short: it is kept up while this is asked, and lapses otherwise.
	Leased(now time.Time) bool
	// InTouch reports whether a majority has lately answered this master. That allows no read,
	// but a lease that has lapsed is then worth waiting for.
	InTouch(now time.Time) bool
	// AwaitLease returns when the Stream is Leased, when it is not InTouch, or when ctx ends. Call it outside the gate.
	AwaitLease(ctx context.Context)
	// Vouch returns for how long after now no other master will exist. It is short, and 0 without a lease.
	Vouch(now time.Time) time.Duration
	// Withhold keeps the records that are appended from now on from committing, until release is
	// called. A handover, and a move of slots, wait for that too.
	Withhold() (release func())
	// Fate says what became of record seq.
	Fate(seq uint64) replication.Fate
	// Notify calls w.Settled once, when record seq is no longer pending. If that is
	// so already, it returns false and calls nothing.
	Notify(seq uint64, w replication.Waiter) bool
	// Room returns nil if more may be appended, else a channel that is closed
	// when it is worth asking again.
	Room() <-chan struct{}
	// SaveError says why there is no room, if that is because the disk takes no writes.
	SaveError() error
}

// View is what the node serves. It never changes once published.
type View struct {
	Role   Role
	Slots  slots.Set
	Frozen bool   // some slots of the shard are not in Slots, until a move has gone one way or the other
	Stream Stream // set for a Master only
}

// MayRenew reports whether a renewal of the lease is all that the node may need to serve a slot, or with a negative one a command without keys.
func (v *View) MayRenew(slot int) bool {
	return v.Role == Master && (slot < 0 || v.Slots.Has(slot)) && v.Stream.InTouch(time.Now())
}

// Gate holds the current View. The zero Gate is closed.
type Gate struct {
	mu       sync.RWMutex // see "Lock order" in docs/architecture.md
	view     atomic.Pointer[View]
	wanted   atomic.Bool
	electing atomic.Bool
	closed   View
}

// Enter returns the current View, which stays current until Leave.
func (g *Gate) Enter() *View {
	g.mu.RLock()
	return g.Peek()
}

// Peek returns the current View. It stays current only for a caller that has entered.
func (g *Gate) Peek() *View {
	if view := g.view.Load(); view != nil {
		return view
	}
	return &g.closed
}

// Leave ends what Enter began.
func (g *Gate) Leave() { g.mu.RUnlock() }

// Publish replaces the View, after waiting for the commands that run under the old one.
func (g *Gate) Publish(v *View) {
	g.wanted.Store(true)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wanted.Store(false)
	g.view.Store(v)
}

// SetElecting says whether the node is a replica that has lost its master.
func (g *Gate) SetElecting(electing bool) { g.electing.Store(electing) }

// Wanted reports whether Publish is waiting, or will be once an election has ended.
// A script, which may never end, must ask.
func (g *Gate) Wanted() bool { return g.wanted.Load() || g.electing.Load() }
