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
)

// replay opens a log, and returns the indexes of its entries.
func replay(f Folder) (w *WAL, indexes []uint64, torn bool, err error) {
	w, torn, err = f.OpenWAL(false, Replay{Unsynced: true, Visit: func(l raft.Log, _ uint64) error {
		indexes = append(indexes, l.Index)
		return nil
	}})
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
	source := Folder{OS{}, t.TempDir()}
	all := []uint64{1, 2}
	ends := extend(t, source, all...)
	whole := contents(t, source.segment(1))
	for size := range len(whole) + 1 {
		f := Folder{OS{}, t.TempDir()}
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
	f := Folder{OS{}, t.TempDir()}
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
	f := Folder{OS{}, t.TempDir()}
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
	later(Folder{OS{}, dir}.segment(1), logFormat)
	_, _, _, err := replay(Folder{OS{}, dir})
	assert.ErrorContains(t, err, "version 2")
	later(NewMemberFile(OS{}, dir, "s").file.path, memberFormat)
	_, err = OpenMemberFiles(OS{}, dir)
	assert.ErrorContains(t, err, "version 3")
}

func TestLostPageIsATornEndUnlessItHadBeenSynced(t *testing.T) {
	const entries, lostPage = 20, 2
	write := func(syncAfter uint64) Folder {
		f := Folder{OS{}, t.TempDir()}
		w := f.NewWAL(false)
		for index := uint64(1); index <= entries; index++ {
			require.NoError(t, w.Append([]*raft.Log{{Index: index, Term: 1, Data: bytes.Repeat([]byte("d"), 1000)}}, 0))
			if index == syncAfter {
				require.NoError(t, w.Sync())
			}
		}
		require.NoError(t, w.Close())
		data := contents(t, f.segment(1))
		clear(data[lostPage*pageSize:][:pageSize]) // from the eighth entry on
		require.NoError(t, os.WriteFile(f.segment(1), data, 0o600))
		return f
	}

	_, indexes, torn, err := replay(write(5))
	require.NoError(t, err)
	assert.True(t, torn)
	assert.Equal(t, []uint64{1, 2, 3, 4, 5, 6, 7}, indexes)

	_, _, _, err = replay(write(15))
	assert.ErrorIs(t, err, frame.ErrDamaged, "later entries vouch for the page")

	_, _, err = write(5).OpenWAL(false, Replay{Visit: func(raft.Log, uint64) error { return nil }})
	assert.ErrorIs(t, err, frame.ErrDamaged, "the log was closed in good order")
}

func TestFailedSnapshotLeavesTheLastOne(t *testing.T) {
	f, hungUp := Folder{OS{}, t.TempDir()}, errors.New("the master hung up")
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

func TestTornEndStaysUntilItsCallerHasTakenNote(t *testing.T) {
	f := Folder{OS{}, t.TempDir()}
	end := extend(t, f, 1, 2)[1]
	require.NoError(t, os.Truncate(f.segment(1), int64(end-1)))
	full := errors.New("the disk is full")
	_, _, err := f.OpenWAL(false, Replay{Visit: func(raft.Log, uint64) error { return nil }, OnTorn: func() error { return full }})
	require.ErrorIs(t, err, full)
	_, _, torn, err := replay(f)
	require.NoError(t, err)
	assert.True(t, torn)
}
