package feed

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// A piece is as large as the batch that is asked for, within these bounds. That is less
	// than a replica's, since the clients of the slot wait while a piece is made.
	minPieceBytes, maxPieceBytes = 16 << 10, 64 << 10
	// pieceCost counts for each piece besides its bytes, so that a batch of empty slots ends too.
	pieceCost = 128
)

const (
	errNoLease protocol.Error = "TRYAGAIN This node is not sure that it is still the master"
	errEnded   protocol.Error = "CLUSTERDOWN The feed has ended, since the shard has changed its master"
)

// feed is one client's reading of slots.
type feed struct {
	caller *caller.Caller
	store  *store.Store
	gate   *gate.Gate
	role   gate.Role
	stream gate.Stream // nil on a replica, which holds only what has committed
	ledger *ledger
	ended  atomic.Bool // the node has had another role, or another stream

	// The rest belongs to the caller's goroutine.

	// There are two lanes, so that the changes of other slots need not wait for a big one.
	whole, changes lane
	view           *gate.View // to which the slots were last confined
	libraries      []store.Library
	librariesSent  bool
}

// lane has one slot under way, or none.
type lane struct {
	copy  *store.Copy // nil if it has none
	slot  int
	since time.Time // of the oldest change that it carries
}

func (l *lane) close() {
	if l.copy != nil {
		l.copy.Close()
	}
	*l = lane{}
}

// batch is what a client gets for one request.
type batch struct {
	data   []byte // of all pieces
	pieces []piece
	// lost are the slots that have left the feed, after the pieces.
	lost []int
	// libraries are all that there are, if newLibraries.
	libraries    []store.Library
	newLibraries bool
	// behind is the age of the oldest change that is still to be sent.
	behind time.Duration
	// urgent says that the writers of a slot were waiting for it to be sent.
	urgent bool
	// seq must commit before any of it leaves.
	seq uint64
}

// piece is a part of batch.data.
type piece struct {
	slot     int
	from, to int
	last     bool
}

func (b *batch) cost() int { return len(b.data) + len(b.pieces)*pieceCost }

// confine loses the slots that a View does not serve.
func (f *feed) confine(view *gate.View) {
	if view.Role != f.role || view.Stream != f.stream {
		f.ended.Store(true)
	}
	f.ledger.lose(func(slot int) bool { return f.ended.Load() || !view.Slots.Has(slot) })
}

func (f *feed) add(r slots.Range) {
	f.ledger.add(r)
	f.view = nil
}

// next makes about size bytes of pieces in each lane. They replace what b held.
func (f *feed) next(b *batch, size int) error {
	view := f.gate.Enter()
	defer f.gate.Leave()
	if view != f.view {
		f.confine(view)
		f.view = view
	}
	switch {
	case f.ended.Load():
		return errEnded
	case f.stream != nil && !f.stream.Leased(time.Now()):
		return errNoLease
	}
	*b = batch{data: b.data[:0], pieces: b.pieces[:0]}
	b.urgent = f.whole.copy != nil && f.store.Pace(f.whole.slot) != nil
	opts := store.CopyOptions{PieceBytes: min(max(size, minPieceBytes), maxPieceBytes)}
	for b.cost() < size && f.beginChanges(opts) {
		f.advance(&f.changes, b)
	}
	for end := b.cost() + size; b.cost() < end && f.beginWhole(opts); {
		f.advance(&f.whole, b)
	}
	f.addLibraries(b)

	// This comes before settle, since losing a slot takes its changes out of the count.
	if f.changes.copy != nil {
		b.behind = time.Since(f.changes.since)
	} else if _, since, found := f.ledger.oldest(); found {
		b.behind = time.Since(since)
	}
	b.lost = f.ledger.settle()
	f.dropIfLost(&f.changes)
	f.dropIfLost(&f.whole)
	return nil
}

func (f *feed) dropIfLost(l *lane) {
	if l.copy != nil && !f.ledger.hasBegun(l.slot) {
		l.close()
	}
}

// beginWhole reports whether that lane has a slot, if need be a new one.
func (f *feed) beginWhole(opts store.CopyOptions) bool {
	if f.dropIfLost(&f.whole); f.whole.copy == nil {
		if slot, found := f.ledger.begin(); found {
			f.whole = lane{copy: f.store.CopySlot(slot, opts), slot: slot}
		}
	}
	return f.whole.copy != nil
}

// beginChanges is beginWhole for the other lane.
func (f *feed) beginChanges(opts store.CopyOptions) bool {
	for f.dropIfLost(&f.changes); f.changes.copy == nil; {
		slot, since, found := f.ledger.oldest()
		if !found {
			return false
		}
		if f.whole.copy != nil && f.whole.slot == slot {
			f.ledger.take(slot) // that Copy has seen the changes for itself
			continue
		}
		// The Copy starts before the names are taken. Otherwise it might send one key of a
		// transaction that came in between, and not the other.
		f.changes = lane{f.store.CopyChanges(slot, opts), slot, since}
		byDatabase := map[int][]string{}
		for n := range f.ledger.take(slot) {
			byDatabase[n.database] = append(byDatabase[n.database], n.key)
		}
		for database, keys := range byDatabase {
			f.changes.copy.Include(database, keys)
		}
	}
	return true
}

// advance adds a lane's next piece to b.
func (f *feed) advance(l *lane, b *batch) {
	from := len(b.data)
	var p store.Piece
	b.data, p = l.copy.Next(b.data)
	b.pieces, b.seq = append(b.pieces, piece{l.slot, from, len(b.data), p.Last}), max(b.seq, p.AppliedSeq)
	if p.Last {
		f.ledger.finish(l.slot)
		l.close()
	}
}

func (f *feed) addLibraries(b *batch) {
	libraries, seq := f.store.Libraries()
	if !f.librariesSent || !slices.Equal(libraries, f.libraries) {
		f.libraries, f.librariesSent = libraries, true
		b.libraries, b.newLibraries, b.seq = libraries, true, max(b.seq, seq)
	}
}

// check has a key sent as deleted, if the node lacks it.
func (f *feed) check(database int, key []byte) {
	if slot := store.SlotOf(database, key); f.ledger.hasBegun(slot) && !f.store.Holds(database, key) {
		f.ledger.note(slot, database, key)
	}
}

func (f *feed) committed(b *batch) bool {
	return f.stream == nil || b.seq == 0 || f.stream.Fate(b.seq) == replication.Committed
}

// settled is closed when a record is no longer pending.
type settled chan struct{}

func (s settled) Settled() { close(s) }

// awaitCommit returns nil once the batch may leave.
func (f *feed) awaitCommit(ctx context.Context, b *batch) error {
	if done := make(settled); !f.committed(b) && f.stream.Notify(b.seq, done) {
		select {
		case <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if !f.committed(b) {
		return errEnded
	}
	return nil
}
