package member

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/journal"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
)

// ErrDiverged reports that the machine holds writes which the group never committed.
var ErrDiverged = errors.New("another master took over while writes were uncommitted")

// State is all that one identity holds: its log, and the machine as far as the
// log was applied. It outlives a Member, which runs Raft on it.
type State struct {
	ID         roster.ID
	Log        *raftlog.Log
	Durability roster.Durability

	file    *disk.MemberFile
	wal     *disk.WAL // nil if memory-only
	machine transfer.Machine
	journal *journal.Journal
	ballot  ballot // the Raft library owns it

	// led is the last term that this process served. Its records are in the machine already.
	led atomic.Uint64
	// notifyPending says that a group state has committed which the node has yet to hear of. One
	// that lands amid the fragments of a record counts as applied only once it is whole.
	notifyPending atomic.Bool
	// Whoever applies entries owns these.
	reader  *entry.Reader
	applied uint64
}

func newState(file *disk.MemberFile, id roster.ID, machine transfer.Machine, d roster.Durability, at roster.SnapshotMeta) *State {
	reader := entry.NewReader(at.Seq)
	reader.Expect = machine.Expect
	return &State{
		ID: id, Log: raftlog.New(at), Durability: d,
		file: file, machine: machine, journal: journal.New(at.Seq), reader: reader, applied: at.Index,
	}
}

// Create starts a new identity from what the machine holds, which is the state at the snapshot metadata.
func Create(file *disk.MemberFile, id roster.ID, machine transfer.Machine, d roster.Durability, at roster.SnapshotMeta) (*State, error) {
	s := newState(file, id, machine, d, at)
	if d != roster.MemoryOnly {
		if _, err := s.writeSnapshot(context.Background(), nil); err != nil {
			file.Folder(id).Remove()
			return nil, err
		}
	}
	return s, s.adopt()
}

// Received is a copy that has arrived whole, and is not yet anybody's State.
type Received struct{ state *State }

// Receive loads a copy from r into the machine. A durable member's first
// snapshot is those same bytes.
func Receive(file *disk.MemberFile, id roster.ID, machine transfer.Machine, d roster.Durability, r io.Reader, progress *transfer.Progress) (Received, error) {
	var at roster.SnapshotMeta
	load := func(w io.Writer) (err error) {
		at, err = transfer.Receive(io.TeeReader(r, w), machine, progress)
		return err
	}
	var err error
	if d == roster.MemoryOnly {
		err = load(io.Discard)
	} else {
		err = file.Folder(id).WriteSnapshot(load)
	}
	return Received{newState(file, id, machine, d, at)}, err
}

// Adopt makes the copy the node's state in its shard.
func (r Received) Adopt() (*State, error) { return r.state, r.state.adopt() }

// adopt replaces the node's earlier identity in the shard, and its files.
func (s *State) adopt() error {
	if s.Durability != roster.MemoryOnly {
		s.wal = s.file.Folder(s.ID).NewWAL(s.Durability == roster.SyncAlways)
	}
	group := s.Log.GroupState()
	err := s.file.Update(func(r *disk.HardState) {
		*r = disk.HardState{ID: s.ID, Term: group.Term, GroupState: group}
		s.markOpen(r)
	})
	if err == nil {
		_ = s.file.RemoveFolders(s.ID) // what stays only takes room, until the next start
	}
	return err
}

func (s *State) markOpen(r *disk.HardState) {
	r.Durability, r.Boot, r.Synced = s.Durability, s.file.BootID(), s.Durability == roster.SyncAlways
}

// Load reads the state of the member file's identity from disk. If its log may have
// lost its end, Load notes that in the member file.
func Load(file *disk.MemberFile, machine transfer.Machine, d roster.Durability) (*State, error) {
	saved, _ := file.Get()
	folder := file.Folder(saved.ID)
	var at roster.SnapshotMeta
	err := folder.ReadSnapshot(func(r io.Reader) (err error) {
		at, err = transfer.Receive(r, machine, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	s := newState(file, saved.ID, machine, d, at)
	s.ballot = ballot{term: saved.Term, voteTerm: saved.VoteTerm, votedFor: saved.VotedFor}
	replay := replayer{state: s, snapshot: at.Index}
	// With SyncAlways that is only the last append, which nobody was told of.
	unsynced := !saved.Synced || saved.Durability == roster.SyncAlways
	markTailMayBeLost := func() error { return file.Update(func(r *disk.HardState) { r.TailMayBeLost = true }) }
	wal, _, err := folder.OpenWAL(d == roster.SyncAlways, disk.Replay{Visit: replay.visit, Unsynced: unsynced, OnTorn: markTailMayBeLost})
	if err != nil {
		return nil, err
	}
	s.wal = wal
	s.Log.Prepend(replay.earlier)
	err = file.Update(func(r *disk.HardState) {
		sameBoot := r.Boot != "" && r.Boot == file.BootID()
		shorter := r.GroupState.Index > s.Log.Last().Index
		rebootedUnsynced := !r.Synced && !sameBoot
		r.TailMayBeLost = r.TailMayBeLost || shorter || rebootedUnsynced
		if !r.TailMayBeLost {
			r.GroupState = s.Log.GroupState()
		}
		s.markOpen(r)
	})
	if err != nil {
		return nil, err
	}
	_ = file.RemoveFolders(s.ID) // what stays only takes room, until the next start
	return s, nil
}

// replayer applies a log as it is read, so that only its tail is ever in memory.
type replayer struct {
	state    *State
	snapshot uint64
	earlier  []raft.Log // in the snapshot, but perhaps not yet on every member
}

func (r *replayer) visit(l raft.Log, floor uint64) error {
	log := r.state.Log
	if first := max(l.Index, r.snapshot+1); first <= log.Last().Index {
		if err := log.DeleteRange(first, log.Last().Index); err != nil {
			return err
		}
	}
	if l.Index <= r.snapshot {
		if n := len(r.earlier); n > 0 && r.earlier[n-1].Index+1 != l.Index {
			r.earlier = slices.DeleteFunc(r.earlier, func(e raft.Log) bool { return e.Index >= l.Index })
		}
		r.earlier = append(r.earlier, l)
		for r.earlier[0].Index < min(floor, l.Index) {
			r.earlier = r.earlier[1:]
		}
		return nil
	}
	if err := log.StoreLog(&l); err != nil {
		return err
	}
	if err := r.state.applyUpTo(floor); err != nil {
		return err
	}
	log.Trim(floor)
	return nil
}

func (s *State) applyUpTo(index uint64) error {
	for s.applied < index {
		var l raft.Log
		if err := s.Log.GetLog(s.applied+1, &l); err != nil {
			return err
		}
		if _, err := s.apply(&l, func() {}); err != nil {
			return err
		}
	}
	return nil
}

// apply takes one committed entry. Before another master's term begins it calls
// resign, after which nothing may be appended to the journal.
func (s *State) apply(l *raft.Log, resign func()) (entry.Kind, error) {
	kind, body, err := entry.Open(l)
	switch {
	case err != nil || l.Index <= s.applied:
		return entry.Void, err
	case s.ID.Witness:
	case l.Term == s.led.Load():
		err = s.reader.Read(kind, body, nil)
		must(s.reader.Seq() <= s.journal.Last(), "a master commits only records that it has executed")
	default:
		if kind == entry.Begin {
			resign()
			if s.journal.Dirty() {
				s.journal.GiveUp(journal.Void)
				return kind, ErrDiverged
			}
		}
		err = s.reader.Read(kind, body, s.machine.Apply)
	}
	if err != nil {
		return kind, fmt.Errorf("entry %d: %w", l.Index, err)
	}
	s.applied = l.Index
	if s.reader.Between() {
		s.Log.SetApplied(l.Index, s.reader.Seq())
	} else if kind == entry.Fragment {
		s.Log.SetAmid(l.Index, s.reader.Share())
	}
	s.journal.Commit(s.reader.Seq())
	return kind, nil
}

// HasData reports whether Finish can bring the machine to the end of the log.
func (s *State) HasData() bool {
	return !s.ID.Witness && (!s.journal.Dirty() || s.Log.GroupState().Master == s.ID)
}

// Memberships returns every membership that may be in force, if this member began the last
// master's term that has committed. Otherwise it returns nil.
func (s *State) Memberships() (all []roster.Members) {
	for _, f := range s.Log.History() {
		if f.Master != s.ID {
			return nil
		}
		all = append(all, f.Members)
	}
	return all
}

// Finish applies the rest of the log, committed or not, for a new generation to
// start from. It returns the sequence number of the machine's last record.
func (s *State) Finish() (uint64, error) {
	err := s.applyUpTo(s.Log.Last().Index)
	return s.journal.Last(), err
}

// Close syncs the log and says so in the member file, so that the identity outlives a reboot.
func (s *State) Close() error {
	if s.wal == nil {
		return nil
	}
	if err := s.wal.Close(); err != nil {
		return err
	}
	return s.file.Update(func(r *disk.HardState) { r.Synced = true })
}

// Abandon releases a state that will not run again.
func (s *State) Abandon() {
	if s.wal != nil {
		_ = s.wal.Close()
	}
}

func (s *State) writeSnapshot(ctx context.Context, progress *transfer.Progress) (at roster.SnapshotMeta, err error) {
	pin, from := s.Log.Pin()
	defer pin.Release()
	err = s.file.Folder(s.ID).WriteSnapshot(func(w io.Writer) error {
		source := transfer.Source{Machine: s.machine, Log: s.Log, Pin: pin, From: from, Progress: progress}
		if at, err = transfer.Send(ctx, w, source); err != nil || s.wal == nil {
			return err
		}
		return s.wal.Sync() // the log on disk must reach the snapshot
	})
	return at, err
}
