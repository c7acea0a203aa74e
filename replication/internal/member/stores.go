package member

import (
	"bytes"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file fits a Member to the interfaces of the Raft library.

var errNoSnapshots = errors.New("the Raft library takes no snapshots here")

// fsm implements raft.ConfigurationStore.
type fsm struct{ *Member }

// Apply returns the entry's kind, by which its author learns whether it was void.
func (f fsm) Apply(l *raft.Log) any {
	if f.ctx.Err() != nil {
		return entry.Void
	}
	kind, err := f.state.apply(l, f.resign)
	if err != nil {
		f.cancel(err)
		return entry.Void
	}
	f.state.Log.Trim(f.transport.Floor())
	wait.Signal(f.applied)
	if kind == entry.Begin || kind == entry.Meta || l.Type == raft.LogConfiguration {
		f.state.notifyPending.Store(true)
	}
	if f.state.notifyPending.Load() && f.state.reader.Between() {
		f.transport.Progress.DropDeparted()
		f.opts.Changed()
		f.state.notifyPending.Store(false)
	}
	return kind
}

func (f fsm) StoreConfiguration(index uint64, _ raft.Configuration) {
	var l raft.Log
	if f.state.Log.GetLog(index, &l) == nil {
		f.Apply(&l)
	}
}

func (fsm) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (fsm) Restore(io.ReadCloser) error         { return errNoSnapshots }

// snapshotStore implements raft.SnapshotStore. It tells the library where the log starts.
type snapshotStore roster.SnapshotMeta

func (m snapshotStore) meta() *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: m.Index, Term: m.GroupState.Term,
		Configuration: m.GroupState.Members.Raft(), ConfigurationIndex: m.Index,
	}
}

func (m snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	return []*raft.SnapshotMeta{m.meta()}, nil
}

func (m snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return m.meta(), io.NopCloser(bytes.NewReader(nil)), nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}
