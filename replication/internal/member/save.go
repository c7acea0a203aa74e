package member

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/journal"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file puts a member's log and votes on disk, and decides what it does when it cannot.

const (
	// stallPause separates the tries of a member that waits for its disk.
	stallPause = 100 * time.Millisecond
	// slowShare is the part of the timeout from which a save is too slow: an election needs several in a row.
	slowShare = 4
)

// Stall is a time in which a master that is the only voter waits for its disk.
type Stall struct {
	Err error
	// Over is closed when the Stall ends.
	Over chan struct{}
}

// Stalled returns the present Stall, or nil. Meanwhile the master may be read, but not written.
func (m *Member) Stalled() *Stall { return m.stall.Load() }

// stopOn stops a member that could not save. It then neither votes nor acknowledges.
func (m *Member) stopOn(err error) error {
	if err != nil {
		m.cancel(err)
	}
	return err
}

// save runs a write that Raft waits for. If it fails, the member stops and the others go on.
// But a sole voter has no others, so it stalls until the write succeeds.
func (m *Member) save(write func() error) error {
	began := time.Now()
	err := write()
	if took := time.Since(began); took > m.opts.Timeout/slowShare && !m.warnedOfDisk.Swap(true) {
		m.opts.Logger.Warn("the disk is slow, which delays failover; if elections fail, raise cluster-node-timeout", "save took", took.Round(time.Millisecond))
	}
	if err == nil || errors.Is(err, disk.ErrBroken) || !m.isSoleVoter() {
		return m.stopOn(err)
	}

	stall := &Stall{Err: err, Over: make(chan struct{})}
	m.stall.Store(stall)
	defer close(stall.Over)
	defer m.stall.Store(nil)
	m.opts.Logger.Error("this node cannot save, so it refuses writes until it can", "error", err)
	for err != nil && !errors.Is(err, disk.ErrBroken) {
		m.state.journal.GiveUp(journal.Unknown) // they stay queued, and commit if the disk recovers
		if !wait.Sleep(m.ctx, stallPause) {
			return m.ctx.Err()
		}
		err = write()
	}
	if err == nil {
		m.opts.Logger.Info("this node can save again")
	}
	return m.stopOn(err)
}

func (m *Member) isSoleVoter() bool {
	voters := m.state.Log.GroupState().Members.Voters()
	return len(voters) == 1 && voters[0].ID == m.state.ID
}

func (m *Member) saveHardState(change func(*disk.HardState)) error {
	return m.save(func() error { return m.state.file.Update(change) })
}

func (m *Member) saveCover(replica uint64) error {
	m.covering.Lock()
	defer m.covering.Unlock()
	if err := m.ctx.Err(); err != nil {
		return err // the member file may be another identity's by now
	}
	return m.saveHardState(func(r *disk.HardState) { r.CoveredBy = replica })
}

// backing implements raftlog.Backing.
type backing struct{ *Member }

func (b backing) Append(entries []*raft.Log, floor uint64) error {
	if err := b.ctx.Err(); err != nil || b.state.wal == nil {
		return err
	}
	return b.save(func() error { return b.state.wal.Append(entries, floor) })
}

func (b backing) SaveGroupState(group roster.GroupState) error {
	if b.state.wal != nil {
		// A member file that is ahead of the log marks the log as cut short.
		if err := b.save(b.state.wal.Sync); err != nil {
			return err
		}
	}
	if err := b.saveHardState(func(r *disk.HardState) { r.GroupState = group }); err != nil {
		return err
	}
	b.transport.Progress.SetMembers(group.Members)
	return nil
}

// ballot is a member's term and its last vote.
type ballot struct {
	term, voteTerm uint64
	votedFor       string
}

// votes implements raft.StableStore, with as few syncs as Raft allows.
//
// A new term alone is not saved. It must outlive a restart only once the member has voted in
// it or stored an entry of it, and then the vote or the log has it. A memory-only member saves
// no vote at all, since its identity ends with its process.
type votes struct{ *Member }

const keyTerm = "CurrentTerm"

func (v votes) SetUint64(key []byte, value uint64) error {
	b := &v.state.ballot
	if string(key) != keyTerm {
		b.voteTerm = value // Set comes next, with the candidate
		return nil
	}
	must(value >= b.term, "the term never goes back")
	b.term = value
	return nil
}

func (v votes) Set(_, candidate []byte) error {
	b := &v.state.ballot
	b.votedFor = string(candidate)
	if v.state.Durability == roster.MemoryOnly {
		return nil
	}
	return v.saveHardState(func(r *disk.HardState) { r.Term, r.VoteTerm, r.VotedFor = b.term, b.voteTerm, b.votedFor })
}

func (v votes) GetUint64(key []byte) (uint64, error) {
	b := &v.state.ballot
	if string(key) != keyTerm {
		return b.voteTerm, nil
	}
	return max(b.term, v.state.Log.Last().Term), nil
}

func (v votes) Get([]byte) ([]byte, error) {
	if votedFor := v.state.ballot.votedFor; votedFor != "" {
		return []byte(votedFor), nil
	}
	return nil, nil
}
