// Package member runs one identity of a Raft group: a master, a replica or a witness.
//
// Invariants:
//   - A master serves only after it has applied every entry up to the one that
//     begins its term, and emptied its journal.
//   - It has stopped serving before another master's first entry is applied.
//   - A witness that wins an election serves nobody and changes no membership.
package member

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/journal"
	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/transport"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// Options is what a Member needs of the node around it.
type Options struct {
	// Context ends the member's work, and every wait for it, when the node stops. Stop is due all the same.
	Context context.Context
	Timeout time.Duration
	// These four are as in transport.Options.
	ShortPromise, MaxVouch time.Duration
	ReadsShortPromise      func(node string) bool
	BreaksPromises         bool
	// Restarted says that the identity has run before.
	Restarted bool
	// Vouched is until when an earlier process may have vouched as this identity.
	Vouched time.Time
	Dial    func(ctx context.Context, from, to roster.ID) (net.Conn, error)
	// Places returns where nodes run, and which may host this shard's witness.
	Places func() (places map[string]plan.Place, hosts []string)
	// StartWitness has id's node start it.
	StartWitness func(ctx context.Context, id roster.ID, at roster.SnapshotMeta, d roster.Durability) error
	// Changed is called when Status may have changed. Once it returns, the node acts on the new one.
	Changed func()
	// ReadsCover reports whether a witness's node understands a report on the replica.
	ReadsCover func(node string) bool
	Transfers  *transfer.Board
	Logger     *slog.Logger
	// UncheckedRemovals is plan.Group.Unchecked.
	UncheckedRemovals bool
	// MinLogBytes is how much the log on disk must grow before a snapshot is taken, or 0 for the usual.
	MinLogBytes int64
}

// Member is a running Raft instance.
type Member struct {
	opts      Options
	state     *State
	raft      *raft.Raft
	transport *transport.Transport
	ctx       context.Context
	cancel    context.CancelCauseFunc
	upkeep    sync.WaitGroup

	applied chan struct{} // an entry was applied
	nudged  chan struct{} // the replicas should learn now what has committed

	// serving is the term in which this member is the master, or 0. Changing it
	// and telling the node happen together under phase. See "Lock order" in docs/architecture.md.
	serving atomic.Uint64
	phase   sync.Mutex
	// resignations counts how often it has ceased to serve, under phase.
	resignations uint64
	// term is set while this member leads, from when its first entry has committed.
	term atomic.Pointer[term]

	stall        atomic.Pointer[Stall]
	warnedOfDisk atomic.Bool
	covering     wait.Mutex // held while a witness's connection writes the member file

	recording atomic.Bool
	copies    struct {
		sync.Mutex
		running int
	}
}

// Start runs Raft on a state. The sole voter of a group becomes its master at once.
func Start(state *State, opts Options) (*Member, error) {
	m := &Member{opts: opts, state: state, applied: make(chan struct{}, 1), nudged: make(chan struct{}, 1)}
	m.ctx, m.cancel = context.WithCancelCause(opts.Context)
	m.recording.Store(true)
	saved, _ := state.file.Get()
	m.transport = transport.New(m.ctx, transport.Options{
		Self: state.ID, Log: state.Log, Timeout: opts.Timeout, Durability: state.Durability, Restarted: opts.Restarted,
		Dial:         func(ctx context.Context, to roster.ID) (net.Conn, error) { return opts.Dial(ctx, state.ID, to) },
		AwaitApplied: m.awaitApplied,
		Changed:      opts.Changed,
		ReadsCover:   opts.ReadsCover, CoveredBy: saved.CoveredBy, SaveCover: m.saveCover,
		ShortPromise: opts.ShortPromise, ReadsShortPromise: opts.ReadsShortPromise, MaxVouch: opts.MaxVouch, BreaksPromises: opts.BreaksPromises,
	})
	m.transport.Promise().Vouch(opts.Vouched)
	state.Log.Attach(backing{m})

	config := raft.DefaultConfig()
	config.LocalID, _ = state.ID.Server()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = opts.Timeout, opts.Timeout, opts.Timeout
	config.CommitTimeout = idleAppendPause(opts.Timeout)
	config.MaxAppendEntries = transport.MaxEntries
	config.SnapshotThreshold, config.NoSnapshotRestoreOnStart = math.MaxUint64, true
	config.ShutdownOnRemove, config.NoLegacyTelemetry = false, true
	config.Logger = hclog.NewNullLogger() // it repeats itself for every failed call; we log what follows from them

	var err error
	m.raft, err = raft.NewRaft(config, fsm{m}, state.Log, votes{m}, snapshotStore(state.Log.Applied()), m.transport)
	if err != nil {
		m.cancel(err)
		return nil, err
	}
	m.transport.Bind(m.raft)
	go m.watchLeadership()
	m.upkeep.Go(m.watchLeader)
	m.upkeep.Go(m.keepHouse)
	if state.wal != nil {
		m.upkeep.Go(m.keepSnapshot)
	}
	if m.isSoleVoter() {
		m.transport.Campaign(m.raft.CurrentTerm())
	}
	return m, nil
}

// idleAppendPause returns the least pause between the empty appends that the library sends besides its heartbeats.
// The longest is twice that. They spread what has committed, but nudges do so sooner.
func idleAppendPause(timeout time.Duration) time.Duration {
	const defaultTimeout = 500 * time.Millisecond
	if timeout <= defaultTimeout {
		return defaultTimeout
	}
	// An operator raises the timeout one node at a time. Heartbeats are then too rare for a voter that still has the default.
	return defaultTimeout * 2 / 5
}

// Stop ends the Raft instance and leaves the state as it is. Unless the node is stopping,
// it returns only when what the member has vouched for is over.
func (m *Member) Stop() {
	m.cancel(nil)
	m.resign()
	_ = m.raft.Shutdown().Error()
	m.upkeep.Wait()
	m.outwaitVouched(m.opts.Context)
	m.covering.Lock() // waits out a save that began before the cancellation
	defer m.covering.Unlock()
	m.state.journal.GiveUp(journal.Unknown)
}

// Restart replaces the Member by one with other options. A master stays the master.
func (m *Member) Restart(opts Options) (*Member, error) {
	t := m.term.Load()
	if t != nil {
		m.drain(t)
	}
	m.Stop()
	next, err := Start(m.state, opts)
	if err == nil && t != nil {
		next.transport.Campaign(t.number)
	}
	return next, err
}

// Done is closed when the member stops. If it stopped itself, Err says why.
func (m *Member) Done() <-chan struct{} { return m.ctx.Done() }

// Err returns nil while the member runs.
func (m *Member) Err() error { return context.Cause(m.ctx) }

// Timeout returns the election timeout with which the member was started.
func (m *Member) Timeout() time.Duration { return m.opts.Timeout }

// Serve answers another member's Raft calls.
func (m *Member) Serve(conn net.Conn, from roster.ID) { m.transport.Serve(conn, from) }

// Journal returns the queue of this member's records.
func (m *Member) Journal() *journal.Journal { return m.state.journal }

// Recording reports whether anybody needs the master's records. While some are withheld,
// later writes need theirs too, or they would show first and give the earlier ones away.
func (m *Member) Recording() bool { return m.recording.Load() || m.state.journal.Withholding() }

// Leased reports whether this member is the master, and no other can exist at now. Asking keeps the lease up.
func (m *Member) Leased(now time.Time) bool { return m.transport.Leased(now) && m.isMaster() }

// InTouch reports whether this member is the master, and a majority has answered it within about a timeout before now.
func (m *Member) InTouch(now time.Time) bool {
	return m.transport.Progress.InTouch(now) && m.isMaster()
}

// isMaster must be asked after the lease. That counts this member's own vote, which it casts only after leaving its term.
func (m *Member) isMaster() bool {
	// One that has stopped applies nothing more, though entries may still commit.
	return m.transport.Leads(m.serving.Load()) && m.ctx.Err() == nil
}

// AwaitLease returns when this member has its lease, is not InTouch, or ctx ends.
func (m *Member) AwaitLease(ctx context.Context) {
	for !m.Leased(time.Now()) && m.InTouch(time.Now()) {
		select {
		case <-m.transport.Renew():
		case <-m.ctx.Done():
		case <-ctx.Done():
			return
		}
	}
}

// Serving returns all who may be members, if this one is the master and has its lease.
func (m *Member) Serving() roster.Members {
	if !m.Leased(time.Now()) {
		return nil
	}
	return slices.Concat(m.state.Log.Applied().GroupState.Members, m.state.Log.GroupState().Members)
}

// Status is a member's view of its group.
type Status struct {
	ID      roster.ID
	Term    uint64
	Serving bool
	Leading bool
	// HandedOver says that it serves because the master before asked it to.
	HandedOver bool
	// Readable says that the machine holds committed records only, and was in sync at some time.
	Readable bool
	Contact  transport.Contact
	Applied  roster.SnapshotMeta
	Members  roster.Members // by the last entry, committed or not
	LogBytes uint64
	// Followers is set while Leading.
	Followers []transport.Follower
}

// Status returns the member's present view.
func (m *Member) Status() Status {
	s := Status{
		ID: m.state.ID, Term: m.raft.CurrentTerm(), Contact: m.transport.Contact(),
		Applied: m.state.Log.Applied(), Members: m.state.Log.GroupState().Members, LogBytes: m.state.Log.BytesAfter(0),
	}
	if m.ctx.Err() != nil {
		return s
	}
	s.Leading = m.transport.Leads(s.Term)
	if s.Leading {
		s.Followers = m.transport.Progress.Followers(s.Term)
	}
	if term := m.serving.Load(); term != 0 {
		s.Serving, s.Term, s.HandedOver = true, term, m.transport.HandedOver(term)
	}
	s.Readable = (s.Contact.InSync || m.state.led.Load() != 0) && !m.state.journal.Dirty()
	return s
}

func (m *Member) awaitApplied(index uint64) {
	const limit = 20 * time.Millisecond
	for timeout := time.After(limit); m.state.Log.Consumed() < index; {
		select {
		case <-m.applied:
		case <-timeout:
			return
		}
	}
}

// keepHouse does what no entry triggers.
func (m *Member) keepHouse() {
	for wait.Sleep(m.ctx, wait.OnTick(time.Second)) {
		m.state.Log.BreakPins(plan.MaxLag, m.opts.Timeout)
		m.state.Log.Trim(m.transport.Floor())
		m.transport.Prune()
		if m.state.Durability == roster.SyncEverySecond {
			_ = m.stopOn(m.state.wal.Sync())
		}
	}
}

// keepSnapshot compacts the log on disk whenever it has outgrown the snapshot. If the
// disk has no room for that, the log grows on for as long as it can.
func (m *Member) keepSnapshot() {
	const (
		pause      = 250 * time.Millisecond
		retryPause = 10 * time.Second
	)
	minLogSize := cmp.Or(m.opts.MinLogBytes, 32<<20)
	folder, wal := m.state.file.Folder(m.state.ID), m.state.wal
	var covered uint64 // by the newest snapshot
	var kept int64     // of the log, at its last compaction, for members that lag
	compact := func() error {
		if size := wal.Size() - kept; size > minLogSize && size > folder.SnapshotSize() {
			progress := m.opts.Transfers.Begin(transfer.Status{Kind: "snapshot"})
			defer progress.End()
			at, err := m.state.writeSnapshot(m.ctx, progress)
			if err != nil {
				return err
			}
			covered, kept = at.Index, math.MaxInt64
		}
		base, _ := m.state.Log.FirstIndex()
		defer func() { kept = min(kept, wal.Size()) }()
		return wal.Compact(min(covered, base))
	}
	for wait.Sleep(m.ctx, wait.OnTick(pause)) {
		switch err := compact(); {
		case errors.Is(err, disk.ErrBroken):
			m.cancel(err)
		case err != nil && m.ctx.Err() == nil:
			m.opts.Logger.Warn("cannot compact the log; trying again later", "error", err)
			wait.Sleep(m.ctx, retryPause)
		}
	}
}

// must panics if one of this package's own invariants is broken. Going on could lose writes.
func must(holds bool, invariant string) {
	if !holds {
		panic("member: broken invariant: " + invariant)
	}
}

// await waits for a future, which the library may never answer if it shuts down.
func await(ctx context.Context, submit func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- submit().Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
