package disk

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

func reopen(t *testing.T, fs FS, dir string) (*MemberFile, HardState) {
	t.Helper()
	files, err := OpenMemberFiles(fs, dir)
	require.NoError(t, err)
	t.Cleanup(files["s"].Close)
	state, _ := files["s"].Get()
	return files["s"], state
}

func savedRecord(t *testing.T, fs FS) (*MemberFile, HardState) {
	f := NewMemberFile(fs, t.TempDir(), "s")
	t.Cleanup(f.Close)
	want := HardState{ID: roster.NewID("s", 1, "n", false), Term: 7, VotedFor: "m", RecoveryVotes: []string{"founder"}}
	require.NoError(t, f.Update(func(r *HardState) { r.Term = 6 }))
	require.NoError(t, f.Update(func(r *HardState) { *r = want; r.AddRecoveryVote("founder") }))
	return f, want
}

func TestRecordSurvivesDamageToEitherTwinButNotToBoth(t *testing.T) {
	f, want := savedRecord(t, OS{})
	whole := contents(t, f.file.path)
	damage := func(twins ...int) {
		damaged := slices.Clone(whole)
		for _, twin := range twins {
			damaged[f.file.offset(twin)+40] ^= 1
		}
		require.NoError(t, os.WriteFile(f.file.path, damaged, 0o600))
	}
	for twin := range 2 {
		damage(twin)
		reopened, got := reopen(t, OS{}, f.dir)
		assert.Equal(t, want, got)
		assert.Equal(t, twin, reopened.file.next, "the sound twin is not overwritten first")
	}
	damage(0, 1)
	_, err := OpenMemberFiles(OS{}, f.dir)
	assert.ErrorIs(t, err, frame.ErrDamaged)

	for size := 0; size < len(whole); size += 512 {
		require.NoError(t, os.WriteFile(f.file.path, whole[:size], 0o600))
		_, err := OpenMemberFiles(OS{}, f.dir)
		require.ErrorContains(t, err, f.file.path, "cut to %d bytes", size)
	}
}

func TestRecordOfVersion1IsReadAndConverted(t *testing.T) {
	f, want := savedRecord(t, OS{})
	var old bytes.Buffer
	require.NoError(t, errors.Join(frame.WriteJSON(&old, frame.Format{Name: "shoal-member", Version: 1}), frame.WriteJSON(&old, want)))
	require.NoError(t, os.WriteFile(f.file.path, old.Bytes(), 0o600))

	f, got := reopen(t, OS{}, f.dir)
	assert.Equal(t, want, got)
	want.Term++
	require.NoError(t, f.Update(func(r *HardState) { r.Term++ }))
	_, got = reopen(t, OS{}, f.dir)
	assert.Equal(t, want, got)
}

// exhausted opens no more files once it is told so.
type exhausted struct {
	OS
	now bool
}

func (e *exhausted) OpenFile(path string, flag int) (File, error) {
	if e.now {
		return nil, syscall.EMFILE
	}
	return e.OS.OpenFile(path, flag)
}

func TestVoteNeedsNoNewFileUntilTheRecordOutgrowsIt(t *testing.T) {
	fs := &exhausted{}
	f, want := savedRecord(t, fs)
	size := len(contents(t, f.file.path))
	fs.now = true
	want.Term++
	require.NoError(t, f.Update(func(r *HardState) { r.Term++ }))
	assert.Len(t, contents(t, f.file.path), size)

	grow := func(r *HardState) { r.GroupState.Meta = make([]byte, minTwinSize) }
	require.True(t, Failed(f.Update(grow)))
	got, _ := f.Get()
	assert.Equal(t, want, got, "what was not saved does not count")

	fs.now = false
	require.NoError(t, f.Update(grow))
	grow(&want)
	_, got = reopen(t, fs, f.dir)
	assert.Equal(t, want, got)
}
