package entry

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

func TestEntryThatLandsInAnotherTermIsVoid(t *testing.T) {
	l := &raft.Log{Term: 3, Data: append(Header(nil, Meta, 3), "body"...)}
	kind, body, err := Open(l)
	require.NoError(t, err)
	assert.Equal(t, Meta, kind)
	assert.Equal(t, "body", string(body))

	l.Term++
	kind, _, err = Open(l)
	require.NoError(t, err)
	assert.Equal(t, Void, kind)
}

func TestEntryOfALaterBuildIsRefused(t *testing.T) {
	for _, data := range [][]byte{frame.AppendUints(nil, version+1, uint64(Meta), 1), Header(nil, Hollow+1, 1)} {
		_, _, err := Open(&raft.Log{Term: 1, Data: data})
		assert.ErrorContains(t, err, "this build cannot read")
	}
}

func TestFoldFollowsMasterMembersMetaAndTerm(t *testing.T) {
	id := roster.NewID("s", 1, "n", false)
	members := roster.Members{{ID: id, Voter: true}}
	group := roster.GroupState{Term: 1, Index: 1}
	for _, step := range []struct {
		l       raft.Log
		changes bool
	}{
		{raft.Log{Index: 2, Term: 1, Data: append(Header(nil, Meta, 1), "slots"...)}, true},
		{raft.Log{Index: 3, Term: 2, Type: raft.LogNoop}, true},
		{raft.Log{Index: 4, Term: 2, Data: append(Header(nil, Begin, 2), id.String()...)}, true},
		{raft.Log{Index: 5, Term: 2, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members.Raft())}, true},
		{raft.Log{Index: 6, Term: 2, Data: Header(nil, Nudge, 2)}, false},
		{raft.Log{Index: 7, Term: 2, Data: append(Header(nil, Meta, 1), "void"...)}, false},
	} {
		next, changed, err := Fold(group, &step.l)
		require.NoError(t, err)
		assert.Equal(t, step.changes, changed, "entry %d", step.l.Index)
		group = next
	}
	assert.Equal(t, roster.GroupState{Term: 2, Index: 5, Members: members, Master: id, Meta: []byte("slots")}, group)

	_, _, err := Fold(group, &raft.Log{Type: raft.LogConfiguration, Data: []byte{0xc1}})
	assert.ErrorIs(t, err, frame.ErrDamaged)
}

func fragment(seq, offset, total uint64, text string) []byte {
	return append(frame.AppendUints(nil, seq, offset, total), text...)
}

func TestReaderDropsARecordThatItsMasterNeverFinished(t *testing.T) {
	var applied []string
	apply := func(seq uint64, record []byte) error {
		applied = append(applied, fmt.Sprint(seq, " ", string(record)))
		return nil
	}
	r := NewReader(4)
	require.NoError(t, r.Read(Fragment, fragment(5, 0, 6, "old"), apply))
	assert.False(t, r.Between())
	require.NoError(t, r.Read(Begin, nil, apply))
	assert.True(t, r.Between())
	require.NoError(t, r.Read(Fragment, fragment(5, 0, 4, "ne"), apply))
	require.NoError(t, r.Read(Fragment, fragment(5, 2, 4, "xt"), apply))
	assert.Equal(t, []string{"5 next"}, applied)
	assert.EqualValues(t, 5, r.Seq())
}

func TestReaderAppliesNothingOfAMalformedEntry(t *testing.T) {
	apply := func(uint64, []byte) error { t.Error("a record was applied"); return nil }
	assert.ErrorIs(t, NewReader(0).Read(Hollow, nil, apply), ErrHollow)
	assert.ErrorIs(t, NewReader(0).Read(Records, frame.AppendUints(nil, 1, 100), apply), frame.ErrDamaged)
	for _, body := range [][]byte{fragment(1, 2, 4, "xt"), fragment(1, 0, 1, "too long"), {1}} {
		assert.ErrorIs(t, NewReader(0).Read(Fragment, body, apply), frame.ErrDamaged)
	}
}
