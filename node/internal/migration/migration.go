// Package migration moves slots between shards, a batch at a time.
//
// The source copies a batch while it serves, freezes it through its log, sends
// again what has changed, and asks the target to commit. The target has put all
// data through its own log, and now logs that it owns the slots at a higher epoch.
// The source then drops them.
//
// Say that shard A claims slot 7 at epoch 1, and moves it to B. The move is in three log entries:
//
//	A: 7 is frozen for handoff h    A holds its commands, and nobody serves it.
//	B: 7 at epoch 2, h accepted     The slot changes hands here, and B serves it.
//	A: h is closed, 7 is gone       A has dropped its keys.
//
// If A hears no answer, or its master dies, after the first entry, A cannot tell whether the second
// exists. To serve again might make two owners, and to drop the keys might leave none. So A asks B.
// If B's log has the entry, A goes on to the third. If not, B first aborts the batch, so that the entry
// never comes, and A closes the handoff and serves slot 7 at epoch 1 as before.
//
// Invariants:
//   - Only the target's log decides. The source, whoever its master is, stays
//     frozen until a leased master of the target has said which way it went.
//   - A handoff lives within one leader epoch of each shard. So a later master of the
//     target that does not find it accepted knows that it never will be.
//   - The target accepts only what the source has committed.
//   - A move never writes to a slot that its shard serves.
//   - A slot that the shard gains holds a whole batch, what DELSLOTS left in it, or nothing.
package migration

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// retryPause separates tries of a step that needs another shard.
	retryPause = 50 * time.Millisecond
	// leasePause separates looks at a lease that has lapsed. Nothing announces its renewal.
	leasePause = 5 * time.Millisecond
)

// Mover is one node's part in moves, as source and as target.
type Mover struct {
	cluster  state.Source
	editor   *ownership.Editor
	bus      *bus.Bus
	store    *store.Store
	gate     *gate.Gate
	logger   *slog.Logger
	platform platform.Platform
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	// sending is held, by sending to it, while a batch leaves or its verdict is applied.
	// See "Lock order" in docs/architecture.md.
	sending chan struct{}

	mu struct {
		sync.Mutex
		role     *masterRole
		reserved reservations
		open     map[int]OpenSlot
		history  []*Task // oldest first

		transfers   []*replication.Transfer
		lastFailure struct {
			cause string
			at    time.Time
		}
	}
}

// New returns a Mover that answers peers, and carries on whatever its shard's log says is due.
func New(c state.Source, editor *ownership.Editor, b *bus.Bus, data *store.Store, g *gate.Gate, logger *slog.Logger, on platform.Platform) *Mover {
	m := &Mover{cluster: c, editor: editor, bus: b, store: data, gate: g, logger: logger, platform: on, sending: make(chan struct{}, 1)}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.mu.open = map[int]OpenSlot{}
	b.Handle(service, m.serve)
	m.tasks.Go(m.watch)
	return m
}

// Close ends all moves. When it returns, the Mover no longer uses the store.
func (m *Mover) Close() {
	m.mu.Lock()
	m.cancel() // under mu, so that no task starts afterwards
	m.mu.Unlock()
	m.editor.StopEdits() // not sooner: an edit that is cut short may still commit, so no verdict may follow it
	m.tasks.Wait()
}

// masterRole is the Mover during one leader epoch in which the node is the master.
type masterRole struct {
	*Mover
	leaderEpoch state.LeaderEpoch
	shard       string
	stream      gate.Stream
	ctx         context.Context
	end         context.CancelFunc
}

func (m *Mover) watch() {
	for {
		changed := m.cluster.State().Changed()
		_ = m.asMaster(func(*masterRole) error { return nil }) // to begin and end roles
		select {
		case <-changed:
		case <-m.ctx.Done():
			return
		}
	}
}

// asMaster runs do in the present leader epoch, if the node is a master.
func (m *Mover) asMaster(do func(*masterRole) error) error {
	r, err := m.begin()
	if err != nil {
		return err
	}
	defer m.tasks.Done()
	return do(r)
}

func (m *Mover) begin() (*masterRole, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.cluster.State()
	old := m.mu.role
	if old != nil && (old.leaderEpoch != s.LeaderEpoch() || old.shard != s.Status.Shard) {
		old.end()
		m.mu.role = nil
		clear(m.mu.open)
	}
	if !s.IsMaster() || m.ctx.Err() != nil {
		return nil, ownership.ErrDeposed
	}
	if m.mu.role == nil {
		r := &masterRole{Mover: m, leaderEpoch: s.LeaderEpoch(), shard: s.Status.Shard, stream: s.View.Stream}
		r.ctx, r.end = context.WithCancel(m.ctx)
		m.mu.role = r
		m.tasks.Go(r.keepSwept)
		m.tasks.Go(r.keepResolving)
		m.tasks.Go(r.keepImporting)
	}
	m.tasks.Add(1)
	return m.mu.role, nil
}

// trace logs that a handoff has reached a stage.
func (r *masterRole) trace(stage string) {
	r.logger.Debug("moving slots", "stage", stage)
	if hook := r.platform.OnMoveStage; hook != nil {
		hook(stage)
	}
}

// sleep waits for d, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// leased runs do inside the gate, at a time when the node is sure that it is still this leader epoch's master.
func (r *masterRole) leased(do func(*state.State, store.Env) error) error {
	for r.ctx.Err() == nil {
		view := r.gate.Enter()
		now := time.Now()
		// The lease first: a State read after it cannot lack what an earlier leader epoch logged.
		leased := view.Stream == r.stream && r.stream.Leased(now)
		s := r.cluster.State()
		current := s.View == view && s.LeaderEpoch() == r.leaderEpoch
		if leased && current {
			defer r.gate.Leave()
			return do(s, store.Env{Now: now.UnixMilli(), Journal: r.stream})
		}
		r.gate.Leave()
		select {
		case <-s.Changed():
		case <-time.After(leasePause):
		case <-r.ctx.Done():
		}
	}
	return ownership.ErrDeposed
}

// write has do change a slot through the log, if allowed says so. It waits for room, and heeds the pace of copies.
func (r *masterRole) write(slot int, allowed func(*state.State) bool, do func(*state.State, store.Env) error) error {
	r.await(r.store.Pace(slot))
	r.await(r.stream.Room())
	return r.leased(func(s *state.State, env store.Env) error {
		if !allowed(s) {
			return nil
		}
		must(!s.View.Slots.Has(slot), "a move never writes to a slot that is served, as %d is", slot)
		return do(s, env)
	})
}

// await waits for a channel, unless it is nil.
func (r *masterRole) await(ready <-chan struct{}) {
	if ready != nil {
		select {
		case <-ready:
		case <-r.ctx.Done():
		}
	}
}

// empty drops the keys of those slots for which allowed says so, and waits until that has committed.
func (r *masterRole) empty(ranges []slots.Range, allowed func(s *state.State, slot int) bool) error {
	var last uint64
	for slot := range each(ranges) {
		seq, err := r.drop(slot, func(s *state.State) bool { return allowed(s, slot) })
		if err != nil {
			return err
		}
		last = max(last, seq)
	}
	return r.awaitCommit(last)
}

type fateKnown chan struct{}

func (s fateKnown) Settled() { close(s) }

func (r *masterRole) awaitCommit(seq uint64) error {
	done := make(fateKnown)
	if r.stream.Notify(seq, done) {
		select {
		case <-done:
		case <-r.ctx.Done():
		}
	}
	if r.stream.Fate(seq) != replication.Committed {
		return ownership.ErrDeposed
	}
	return nil
}

// each yields the slots of ranges.
func each(ranges []slots.Range) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range ranges {
			for slot := r.First; slot <= r.Last; slot++ {
				if !yield(slot) {
					return
				}
			}
		}
	}
}
