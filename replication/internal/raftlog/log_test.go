package raftlog

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// meta returns an entry that sets the group's small state to one byte: its own index.
func meta(index, term uint64) *raft.Log {
	return &raft.Log{Index: index, Term: term, Data: append(entry.Header(nil, entry.Meta, term), byte(index))}
}

var entrySize = uint64(len(meta(1, 1).Data)) + entryOverhead

// filled returns a log that starts after entry 1 and ends at last.
func filled(t *testing.T, last uint64) *Log {
	l := New(roster.SnapshotMeta{Index: 1, GroupState: roster.GroupState{Term: 1, Index: 1}})
	for index := uint64(2); index <= last; index++ {
		require.NoError(t, l.StoreLog(meta(index, 1)))
	}
	return l
}

func requireHolds(t *testing.T, l *Log, base, last uint64) {
	t.Helper()
	var got raft.Log
	require.ErrorIs(t, l.GetLog(base-1, &got), raft.ErrLogNotFound)
	require.ErrorIs(t, l.GetLog(last+1, &got), raft.ErrLogNotFound)
	for index := base + 1; index <= last; index++ {
		require.NoError(t, l.GetLog(index, &got))
		require.Equal(t, meta(index, got.Term), &got)
	}
	require.Equal(t, (last-base)*entrySize, l.BytesAfter(0))
}

func TestTrimSparesWhatIsUnappliedOrPinned(t *testing.T) {
	l := filled(t, 100)
	l.SetApplied(10, 0)
	l.Trim(100)
	requireHolds(t, l, 10, 100)

	pin, from := l.Pin()
	assert.EqualValues(t, 10, from)
	l.SetApplied(90, 0)
	pin.Advance(50)
	l.BreakPins(40*entrySize, 0)
	l.BreakPins(39*entrySize, time.Hour) // it has moved lately
	l.Trim(100)
	requireHolds(t, l, 50, 100)
	assert.Equal(t, 40*entrySize, l.PinLag().Bytes)

	l.BreakPins(39*entrySize, 0)
	l.Trim(100)
	requireHolds(t, l, 90, 100)

	l.Prepend([]raft.Log{*meta(87, 1), *meta(88, 1)}) // they leave a gap
	requireHolds(t, l, 90, 100)
	l.Prepend([]raft.Log{*meta(88, 1), *meta(89, 1), *meta(90, 1)})
	requireHolds(t, l, 88, 100)
}

func TestAPinThatMovesIsBrokenIfItFallsEverFurtherBehind(t *testing.T) {
	l := filled(t, 100)
	l.SetApplied(10, 0)
	pin, _ := l.Pin()
	step := func(pinned, applied uint64) uint64 {
		l.SetApplied(applied, 0)
		pin.Advance(pinned)
		l.BreakPins(10*entrySize, time.Hour)
		return l.Needed()
	}
	assert.EqualValues(t, 11, step(11, 60), "one long record may do this")
	assert.EqualValues(t, 12, step(12, 71))
	assert.EqualValues(t, 73, step(13, 73))
}

type backing struct {
	err   error
	group roster.GroupState
}

func (b *backing) Append([]*raft.Log, uint64) error { return b.err }

func (b *backing) SaveGroupState(f roster.GroupState) error {
	b.group = f
	return nil
}

func TestDroppedTailTakesItsFactsWithIt(t *testing.T) {
	l, saved := filled(t, 8), &backing{}
	l.Attach(saved)
	l.SetApplied(4, 0)
	assert.Equal(t, []byte{4}, l.Applied().GroupState.Meta)
	assert.Equal(t, []byte{8}, l.GroupState().Meta)

	require.Error(t, l.DeleteRange(4, 8), "it was applied")
	require.NoError(t, l.DeleteRange(6, 8))
	requireHolds(t, l, 1, 5)
	require.NoError(t, l.StoreLog(&raft.Log{Index: 6, Term: 1, Type: raft.LogNoop}))
	assert.Equal(t, []byte{5}, l.GroupState().Meta)
	assert.Equal(t, l.GroupState(), saved.group)
}

func TestRefusedEntryLeavesNoTrace(t *testing.T) {
	l, full := filled(t, 3), errors.New("the disk is full")
	assert.ErrorContains(t, l.StoreLogs([]*raft.Log{meta(4, 1), meta(6, 1)}), "does not follow")
	l.Attach(&backing{err: full})
	assert.ErrorIs(t, l.StoreLog(meta(4, 2)), full)
	requireHolds(t, l, 1, 3)
	assert.Equal(t, roster.GroupState{Term: 1, Index: 3, Meta: []byte{3}}, l.GroupState())
}
