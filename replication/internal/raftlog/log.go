// Package raftlog keeps the tail of a Raft log in memory.
//
// The Raft library never takes a snapshot here, so it never trims: Trim does,
// as soon as every member has an entry.
//
// Invariants:
//   - entries[0] stands for all that was trimmed. Only its index and term are kept.
//   - Nothing after the applied index or after a Pin is trimmed.
//   - What Backing has not accepted is not in the log.
package raftlog

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// entryOverhead is about what an entry costs in memory besides its data.
const entryOverhead = 96

// Backing is told of every change before the Raft library learns that it was stored.
type Backing interface {
	// Append stores entries, which replace any at the same indexes. Everything up to floor has committed.
	Append(entries []*raft.Log, floor uint64) error
	// SaveGroupState stores the group state at the log's end.
	SaveGroupState(roster.GroupState) error
}

type stored struct {
	term uint64
	kind raft.LogType
	data []byte
	rest *entry.Share // what follows data, if that is kept elsewhere
	end  uint64       // bytes in this and all earlier entries
}

// Log implements raft.LogStore.
type Log struct {
	backing   Backing // set before the Raft library gets the log
	truncated bool    // the saved group state may come from a tail that was dropped

	mu struct {
		sync.Mutex
		base    uint64 // index of entries[0]
		entries []stored
		history []roster.GroupState // by rising Index; the first holds at applied or earlier
		applied roster.SnapshotMeta // without GroupState; never in the middle of a record
		amid    uint64              // the latest fragment that has committed
		pins    []*Pin
	}
}

// New returns a log that starts after the snapshot metadata.
func New(m roster.SnapshotMeta) *Log {
	l := &Log{}
	l.mu.base, l.mu.entries = m.Index, []stored{{term: m.GroupState.Term}}
	l.mu.history = []roster.GroupState{m.GroupState}
	l.mu.applied = roster.SnapshotMeta{Index: m.Index, Seq: m.Seq}
	return l
}

// Attach has later changes go through b.
func (l *Log) Attach(b Backing) { l.backing = b }

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.base, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) { return l.Last().Index, nil }

// Last is the position of the newest entry.
func (l *Log) Last() roster.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return roster.Position{Term: l.newest().term, Index: l.lastIndex()}
}

// EndsWith reports whether the newest entry holds that very slice, which must not be empty.
func (l *Log) EndsWith(data []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	newest := l.newest().data
	return len(newest) > 0 && &newest[0] == &data[0]
}

func (l *Log) lastIndex() uint64 { return l.mu.base + uint64(len(l.mu.entries)) - 1 }
func (l *Log) newest() *stored   { return &l.mu.entries[len(l.mu.entries)-1] }

// GetLog implements raft.LogStore.
func (l *Log) GetLog(index uint64, out *raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index < l.mu.base || index > l.lastIndex() {
		return raft.ErrLogNotFound
	}
	e := &l.mu.entries[index-l.mu.base]
	*out = raft.Log{Index: index, Term: e.term, Type: e.kind, Data: e.rest.After(e.data)}
	return nil
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(e *raft.Log) error { return l.StoreLogs([]*raft.Log{e}) }

// StoreLogs implements raft.LogStore. Only one goroutine stores and deletes.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	group, floor, next := l.mu.history[len(l.mu.history)-1], l.mu.base, l.lastIndex()+1
	l.mu.Unlock()

	var changes []roster.GroupState
	mustSave := l.truncated
	for i, e := range entries {
		if e.Index != next+uint64(i) {
			return fmt.Errorf("entry %d does not follow entry %d", e.Index, next+uint64(i)-1)
		}
		folded, changed, err := entry.Fold(group, e)
		if err != nil {
			return err
		}
		if changed {
			group, changes = folded, append(changes, folded)
			// The library's first entry of a term changes only the term. Nobody serves
			// before the master's own first entry, so the save can wait for that one.
			mustSave = mustSave || e.Type != raft.LogNoop
		}
	}
	if l.backing != nil {
		if err := l.backing.Append(entries, floor); err != nil {
			return err
		}
		if mustSave {
			if err := l.backing.SaveGroupState(group); err != nil {
				return err
			}
			l.truncated = false
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.history = append(l.mu.history, changes...)
	for _, e := range entries {
		l.push(e)
	}
	return nil
}

func (l *Log) push(e *raft.Log) {
	end := l.newest().end + uint64(len(e.Data)) + entryOverhead
	l.mu.entries = append(l.mu.entries, stored{term: e.Term, kind: e.Type, data: e.Data, end: end})
}

// DeleteRange implements raft.LogStore. The library calls it only to drop a
// tail that conflicts with the leader's, and stores the leader's entries next.
func (l *Log) DeleteRange(first, _ uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first <= l.mu.applied.Index || first > l.lastIndex() {
		return fmt.Errorf("cannot drop the entries from %d: %d were applied", first, l.mu.applied.Index)
	}
	l.truncated = true
	l.mu.entries = slices.Delete(l.mu.entries, int(first-l.mu.base), len(l.mu.entries))
	l.mu.history = slices.DeleteFunc(l.mu.history, func(f roster.GroupState) bool { return f.Index >= first })
	return nil
}

// Prepend puts back entries that were trimmed, for members that may still lack
// them. The first serves only as the new base. Unless the last is the present
// base, it does nothing.
func (l *Log) Prepend(entries []raft.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(entries) == 0 || entries[len(entries)-1].Index != l.mu.base {
		return
	}
	later := l.mu.entries[1:]
	l.mu.base, l.mu.entries = entries[0].Index, []stored{{term: entries[0].Term}}
	for _, e := range entries[1:] {
		l.push(&e)
	}
	for _, e := range later {
		l.push(&raft.Log{Term: e.term, Type: e.kind, Data: e.rest.After(e.data)})
		e.rest.Release()
	}
}

// GroupState returns the group state at the end of the log, committed or not.
func (l *Log) GroupState() roster.GroupState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.history[len(l.mu.history)-1]
}

// History returns the group state at the applied entry, and after each later change.
func (l *Log) History() []roster.GroupState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.mu.history)
}

// SetApplied records that the entries up to index, whose last record is seq, were applied.
func (l *Log) SetApplied(index, seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index < l.mu.applied.Index || index > l.lastIndex() {
		panic(fmt.Sprintf("raftlog: entry %d was applied after entry %d, in a log that ends at %d", index, l.mu.applied.Index, l.lastIndex()))
	}
	l.mu.applied = roster.SnapshotMeta{Index: index, Seq: seq}
	for len(l.mu.history) > 1 && l.mu.history[1].Index <= index {
		l.mu.history = l.mu.history[1:]
	}
}

// SetAmid records that the entry at index has committed, and is a fragment of a record that
// goes on. Such entries cannot be trimmed yet. So unless share is nil, the log takes it over
// and lets go of its own copy of those bytes.
func (l *Log) SetAmid(index uint64, share *entry.Share) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.amid = index
	if share != nil {
		e := &l.mu.entries[index-l.mu.base]
		e.data, e.rest = slices.Clone(e.data[:len(e.data)-share.Len()]), share
	}
}

// Applied returns the snapshot metadata for all that was applied.
func (l *Log) Applied() roster.SnapshotMeta {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.mu.applied
	m.GroupState = l.mu.history[0]
	return m
}

// Needed returns the highest index up to which this member itself needs no entry.
func (l *Log) Needed() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.needed()
}

// Consumed returns the last index that was applied, be it in the middle of a record.
func (l *Log) Consumed() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.consumed()
}

func (l *Log) consumed() uint64 { return max(l.mu.applied.Index, l.mu.amid) }

// Passed is Needed, but for the committed fragments of a record that goes on. A copy that
// begins now ends after that record, so no member that it makes will ask for them.
func (l *Log) Passed() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.beforePins(l.consumed())
}

func (l *Log) needed() uint64 { return l.beforePins(l.mu.applied.Index) }

func (l *Log) beforePins(index uint64) uint64 {
	for _, p := range l.mu.pins {
		index = min(index, p.index)
	}
	return index
}

// Trim forgets the entries up to floor, as far as this member needs none of them.
func (l *Log) Trim(floor uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	floor = min(floor, l.needed())
	if floor <= l.mu.base {
		return
	}
	n := int(floor - l.mu.base)
	for i := 1; i <= n; i++ {
		l.mu.entries[i].rest.Release()
	}
	if len(l.mu.entries) <= 64 {
		l.mu.entries = slices.Delete(l.mu.entries, 0, n) // in steady state this reuses one array
	} else {
		clear(l.mu.entries[:n])
		l.mu.entries = l.mu.entries[n:]
	}
	l.mu.entries[0].data, l.mu.entries[0].rest = nil, nil
	l.mu.base = floor
}

// BytesAfter returns the size of the entries that are held after index.
func (l *Log) BytesAfter(index uint64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytesAfter(index)
}

func (l *Log) bytesAfter(index uint64) uint64 {
	index = min(max(index, l.mu.base), l.lastIndex())
	return l.newest().end - l.mu.entries[index-l.mu.base].end
}

// Lag is how far a reader of the log is behind.
type Lag struct {
	Bytes uint64
	Moved time.Time // when it last made progress
}
