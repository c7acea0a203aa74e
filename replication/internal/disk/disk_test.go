package disk

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// replay opens a log, and returns the indexes of its entries.
func replay(f Folder) (w *WAL, indexes []uint64, torn bool, err error) {
	w, torn, err = f.OpenWAL(false, func(l raft.Log, _ uint64) error {
		indexes = append(indexes, l.Index)
		return nil
	})
	return w, indexes, torn, err
}

// extend writes one more segment, and returns the log's size after each entry.
func extend(t *testing.T, f Folder, indexes ...uint64) (ends []int) {
	w, _, _, err := replay(f)
	require.NoError(t, err)
	for _, index := range indexes {
		require.NoError(t, w.Append([]*raft.Log{{Index: index, Term: 1, Data: []byte("data")}}, 0))
		ends = append(ends, int(w.Size()))
	}
	require.NoError(t, w.Close())
	return ends
}

func contents(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestLogCutAnywhereKeepsItsWholeEntriesAndGoesOn(t *testing.T) {
	source := Folder(t.TempDir())
	all := []uint64{1, 2}
	ends := extend(t, source, all...)
	whole := contents(t, source.segment(1))
	for size := range len(whole) + 1 {
		f := Folder(t.TempDir())
		require.NoError(t, os.WriteFile(f.segment(1), whole[:size], 0o600))
		kept, _ := slices.BinarySearch(ends, size+1)
		_, _, torn, err := replay(f)
		require.NoError(t, err, "cut to %d bytes", size)
		if kept > 0 {
			require.Equal(t, size != ends[kept-1], torn, "cut to %d bytes", size)
		}

		extend(t, f, 9)
		_, indexes, torn, err := replay(f)
		require.NoError(t, err, "cut to %d bytes", size)
		require.False(t, torn)
		require.Equal(t, append(all[:kept:kept], 9), indexes, "cut to %d bytes", size)
	}
}

func TestDamageBeforeTheLastEntryIsAnErrorAndLeftAlone(t *testing.T) {
	f := Folder(t.TempDir())
	first := extend(t, f, 1, 2)[1]
	beforeLast := extend(t, f, 3, 4)[0] - first
	for path, size := range map[string]int{f.segment(1): first, f.segment(2): beforeLast} {
		whole := contents(t, path)
		for at := range size {
			damaged := slices.Clone(whole)
			damaged[at] ^= 0x10
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			_, _, _, err := replay(f)
			require.ErrorIs(t, err, frame.ErrDamaged, "byte %d", at)
			require.ErrorContains(t, err, path)
			require.Equal(t, damaged, contents(t, path))
		}
		require.NoError(t, os.WriteFile(path, whole, 0o600))
	}

	require.NoError(t, os.Truncate(f.segment(1), int64(first-1)))
	_, _, _, err := replay(f)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "only the last segment may be torn")
}

func TestCompactionKeepsWhatIsNeededAndAGapIsNoticed(t *testing.T) {
	f := Folder(t.TempDir())
	for index := range uint64(4) {
		extend(t, f, 2*index+1, 2*index+2)
	}
	w, _, _, err := replay(f)
	require.NoError(t, err)
	require.NoError(t, w.Compact(4))
	_, indexes, _, err := replay(f)
	require.NoError(t, err)
	assert.Equal(t, []uint64{3, 4, 5, 6, 7, 8}, indexes)

	require.NoError(t, os.Remove(f.segment(3)))
	_, _, _, err = replay(f)
	assert.ErrorContains(t, err, "the segment before it is missing")
}

func TestFilesOfALaterVersionAreRefused(t *testing.T) {
	later := func(path string, format frame.Format) {
		var header bytes.Buffer
		format.Version++
		require.NoError(t, frame.WriteJSON(&header, format))
		require.NoError(t, os.WriteFile(path, header.Bytes(), 0o600))
	}
	dir := t.TempDir()
	later(Folder(dir).segment(1), logFormat)
	_, _, _, err := replay(Folder(dir))
	assert.ErrorContains(t, err, "version 2")
	later(NewRecordFile(dir, "s").path(), recordFormat)
	_, err = OpenRecords(dir)
	assert.ErrorContains(t, err, "version 2")
}

func TestRecordIsReadBackWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	f := NewRecordFile(dir, "s")
	want := Record{ID: roster.NewID("s", 1, "n", false), Term: 7, VotedFor: "m", Pledges: []string{"founder"}}
	require.NoError(t, f.Update(func(r *Record) { *r = want; r.Pledge("founder") }))
	files, err := OpenRecords(dir)
	require.NoError(t, err)
	got, _ := files["s"].Get()
	assert.Equal(t, want, got)

	whole := contents(t, f.path())
	for size := range whole {
		require.NoError(t, os.WriteFile(f.path(), whole[:size], 0o600))
		_, err := OpenRecords(dir)
		require.ErrorContains(t, err, f.path(), "cut to %d bytes", size)
	}

	require.NoError(t, os.RemoveAll(dir))
	require.Error(t, f.Update(func(r *Record) { r.Term++ }))
	got, _ = f.Get()
	assert.Equal(t, want, got, "what was not saved does not count")
}

func TestFailedSnapshotLeavesTheLastOne(t *testing.T) {
	f, hungUp := Folder(t.TempDir()), errors.New("the master hung up")
	write := func(text string, outcome error) error {
		return f.WriteSnapshot(func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, outcome)
		})
	}
	require.NoError(t, write("good", nil))
	err := write("half", hungUp)
	assert.ErrorIs(t, err, hungUp)
	assert.NotErrorAs(t, err, &WriteError{}, "the disk is not to blame")
	assert.Equal(t, "good", string(contents(t, f.snapshot())))
	assert.NoFileExists(t, f.snapshot()+".new")
}
