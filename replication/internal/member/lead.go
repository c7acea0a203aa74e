package member

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/groupcommit"
	"github.com/shoal-cache/shoal/replication/internal/journal"
	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

const (
	// nudgeAfter is how long the journal stays empty before replicas are told what has committed.
	nudgeAfter = 10 * time.Millisecond
	// throttleLag is how far a replica or a copy that is making progress may fall
	// behind before writes wait for it.
	throttleLag = plan.MaxLag / 2
	// Writes wait sooner, at briskLag, for one that has moved within the last briskPause. It is
	// about to move again, so this costs little and keeps the log small when writes never let up.
	briskLag   = 2 << 20
	briskPause = 30 * time.Millisecond
)

// ErrNotMaster is the answer to what only a serving master can do.
var ErrNotMaster = errors.New("this node is not its shard's master")

// term is one period of leadership.
type term struct {
	number uint64
	ctx    context.Context
	// reconciling is held for a change of membership or a handover. See "Lock order" in docs/architecture.md.
	reconciling wait.Mutex
	// appending is held while an entry without records commits, and by a handover, which must see none.
	appending    wait.Mutex
	reconcileNow chan struct{}
	yielder      groupcommit.Yielder
}

func (m *Member) watchLeadership() {
	var current uint64
	end := func() {}
	defer func() { end() }()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.raft.LeaderCh():
		}
		number := m.raft.CurrentTerm()
		leads := m.transport.Leads(number)
		if leads && number == current {
			continue
		}
		end()
		end = func() {}
		if leads {
			ctx, cancel := context.WithCancel(m.ctx)
			done := make(chan struct{})
			go func() {
				defer close(done)
				m.lead(&term{number: number, ctx: ctx, reconcileNow: make(chan struct{}, 1)})
			}()
			current, end = number, func() {
				cancel()
				m.resign()
				select {
				case <-done:
				case <-m.ctx.Done():
				}
			}
		}
	}
}

func (m *Member) lead(t *term) {
	defer t.yielder.Close()
	if m.state.ID.Witness {
		m.opts.Logger.Info("the witness won the election, and hands over", "term", t.number)
		m.passOn(t)
		return
	}
	if !m.outwaitVouched(t.ctx) { // a sole voter is elected at once, even after a restart
		return
	}
	// Records of an earlier term may be void, if another master came between. That must show before this term begins.
	if m.state.journal.Dirty() && m.raft.Barrier(0).Error() != nil {
		return
	}
	m.state.led.Store(t.number)
	begin := append(entry.Header(nil, entry.Begin, t.number), m.state.ID.String()...)
	if !m.commit(t, begin) || !m.flush(t) {
		return
	}
	m.term.Store(t)
	defer m.term.Store(nil)
	m.setRecording(0)
	m.open(t)
	m.opts.Logger.Info("serving as master", "generation", m.state.ID.Generation.Number(), "term", t.number)
	go m.reconcile(t)
	m.propose(t)
}

// open starts serving, unless the term is over.
func (m *Member) open(t *term) {
	m.phase.Lock()
	defer m.phase.Unlock()
	if t.ctx.Err() == nil && m.transport.Leads(t.number) {
		must(m.state.Log.Applied().GroupState.Master == m.state.ID, "a master serves only after its own first entry has been applied")
		m.serving.Store(t.number)
		m.opts.Changed()
	}
}

// resign stops serving. When it returns, no command runs any more.
func (m *Member) resign() {
	m.phase.Lock()
	defer m.phase.Unlock()
	if m.serving.Swap(0) == 0 {
		return
	}
	m.opts.Changed()
	m.state.journal.Unblock()
	m.resignations++
	this := m.resignations
	// The fate of what is uncommitted may become known yet, but clients cannot wait for ever.
	time.AfterFunc(2*m.opts.Timeout, func() {
		m.phase.Lock()
		defer m.phase.Unlock()
		servedSince := m.serving.Load() != 0 || m.resignations != this
		if !servedSince && m.ctx.Err() == nil {
			m.state.journal.GiveUp(journal.Unknown)
		}
	})
}

// propose keeps one entry in flight, or a few if the replicas are distant. All that
// arrives meanwhile shares the next one.
func (m *Member) propose(t *term) {
	nudge := entry.Header(nil, entry.Nudge, t.number)
	idle := time.NewTimer(nudgeAfter)
	defer idle.Stop()
	for ok := true; ok; {
		select {
		case <-m.state.journal.Ready():
			ok = m.flush(t)
			idle.Reset(nudgeAfter)
		case <-idle.C:
			wait.Signal(m.nudged)
		case <-m.nudged:
			ok = len(m.state.Log.GroupState().Members) == 1 || m.commitAside(t, nudge)
		case <-t.ctx.Done():
			return
		}
	}
}

// flush commits entries until the journal is empty, and reports whether the term goes on.
func (m *Member) flush(t *term) bool {
	for offset := 0; ; {
		if m.state.journal.Dirty() {
			t.yielder.Yield()
		}
		cut := m.state.journal.Cut(t.number, offset)
		offset = cut.Offset
		if cut.Data == nil {
			return true
		}
		var ok bool
		if m.transport.Progress.Distant() && cut.Last != 0 {
			ok = m.overlap(t, cut)
		} else {
			ok = m.commit(t, cut.Data)
		}
		if !ok || !m.throttle(t) {
			return false
		}
	}
}

// commit gets one entry applied, and reports whether that happened in the term.
func (m *Member) commit(t *term, data []byte) bool {
	if t.ctx.Err() != nil {
		return false
	}
	future := m.raft.Apply(data, 0)
	return future.Error() == nil && future.Response() != entry.Void
}

// commitAside is commit for an entry that does not come from the journal, and so may come at any time.
func (m *Member) commitAside(t *term, data []byte) bool {
	t.appending.Lock()
	defer t.appending.Unlock()
	done := make(chan bool, 1)
	go func() { done <- m.commit(t, data) }()
	select {
	case ok := <-done:
		return ok
	case <-t.ctx.Done(): // the library may never answer if it shuts down
		return false
	}
}

// throttle bounds the log. It waits for a slow reader that is making progress,
// and for the removal of one that is too far behind.
func (m *Member) throttle(t *term) bool {
	waits := func(lag raftlog.Lag) bool {
		switch still := time.Since(lag.Moved); {
		case lag.Bytes > plan.MaxLag:
			return true
		case lag.Bytes > throttleLag:
			return still < m.opts.Timeout
		default:
			return lag.Bytes > briskLag && still < briskPause
		}
	}
	// Until the term is open nobody is removed, and nothing new is written.
	for log := m.state.Log; m.term.Load() == t && log.BytesAfter(0) > briskLag; {
		log.BreakPins(plan.MaxLag, m.opts.Timeout)
		if !waits(m.transport.Progress.Lag()) && !waits(log.PinLag()) {
			break
		}
		wait.Signal(t.reconcileNow)
		if !wait.Sleep(t.ctx, time.Millisecond) {
			return false
		}
	}
	return true
}

// setRecording adds to the number of running copies, and turns the journal off
// while the master is alone and has no disk to write to.
func (m *Member) setRecording(copies int) {
	m.copies.Lock()
	defer m.copies.Unlock()
	m.copies.running += copies
	log := m.state.Log
	alone := len(log.GroupState().Members) == 1 && len(log.Applied().GroupState.Members) == 1
	m.recording.Store(!alone || m.copies.running > 0 || m.state.wal != nil)
}

// SetMeta commits the group's own small state, and returns once the node acts on it.
func (m *Member) SetMeta(ctx context.Context, meta []byte) error {
	t := m.term.Load()
	if t == nil {
		return ErrNotMaster
	}
	done := make(chan bool, 1)
	go func() {
		ok := m.commitAside(t, append(entry.Header(nil, entry.Meta, t.number), meta...))
		for ok && m.state.notifyPending.Load() {
			ok = wait.Sleep(t.ctx, time.Millisecond)
		}
		done <- ok && m.awaitTakenBack(t)
	}()
	select {
	case ok := <-done:
		if ok {
			wait.Signal(m.nudged)
			return nil
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	return errors.New("the master lost its place before the change was confirmed")
}

// WaitReplicas waits until want replicas have applied record seq, or ctx ends, and
// returns how many have.
func (m *Member) WaitReplicas(ctx context.Context, seq uint64, want int) (int, error) {
	t := m.term.Load()
	if t == nil {
		return 0, ErrNotMaster
	}
	var index uint64
	for {
		watch := m.transport.Progress.Watch()
		if at := m.state.Log.Applied(); index == 0 && at.Seq >= seq {
			index = at.Index
			wait.Signal(m.nudged)
		}
		have := 0
		for _, f := range m.transport.Progress.Followers(t.number) {
			if index != 0 && f.InSync && !f.Witness && !f.Down && !f.Gone && f.Applied >= index {
				have++
			}
		}
		if have >= want {
			return have, nil
		}
		var committing <-chan time.Time
		if index == 0 {
			committing = time.After(time.Millisecond)
		}
		select {
		case <-watch:
		case <-committing:
		case <-ctx.Done():
			return have, nil
		case <-t.ctx.Done():
			return have, nil
		}
	}
}
