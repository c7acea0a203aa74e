package store_test

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

type keyIn struct {
	database int
	name     string
}

type mergedValue struct {
	payload  []byte
	deadline int64
}

// merged is what a Merger has shown.
type merged map[keyIn]mergedValue

func (m merged) put(key store.MergedKey) error {
	if at := (keyIn{key.Database, string(key.Name)}); key.Deleted {
		delete(m, at)
	} else {
		m[at] = mergedValue{key.Payload(), key.Deadline}
	}
	return nil
}

// digest is that of a Store into which the keys were restored, before any of them had expired.
func (m merged) digest(t *testing.T) string {
	s := store.New(store.Options{})
	defer s.Close()
	c := connect(t, s, nil)
	c.env.Now = 1
	for key, value := range m {
		deadline := []byte(strconv.FormatInt(value.deadline, 10))
		reply := c.in(key.database).exec([]byte("RESTORE"), []byte(key.name), deadline, value.payload, []byte("ABSTTL"))
		require.Equal(t, "+OK\r\n", string(reply))
	}
	return s.Digest(0)
}

// dumped is what a Merger must show of the shared slot.
func dumped(c *client) merged {
	all, reader := merged{}, connect(c.t, c.store, nil)
	reader.env.Now, reader.env.Replica = 1, true
	for _, database := range []int{0, sharedDatabase} {
		reader.in(database)
		for _, line := range bytes.Split(bytes.Clone(reader.exec([]byte("KEYS"), []byte("*"))), []byte("\r\n")) {
			if !bytes.HasPrefix(line, []byte(sharedTag)) {
				continue
			}
			_, payload, _ := bytes.Cut(bytes.Clone(reader.exec([]byte("DUMP"), line)), []byte("\r\n"))
			deadline, _ := strconv.ParseInt(string(bytes.Trim(reader.exec([]byte("PEXPIRETIME"), line), ":\r\n")), 10, 64)
			all[keyIn{database, string(line)}] = mergedValue{payload[:len(payload)-2], max(deadline, 0)}
		}
	}
	return all
}

func newMerger(t testing.TB, memoryBytes int) (m *store.Merger, spills *int) {
	dir, spills := t.TempDir(), new(int)
	m = store.NewMerger(store.MergeOptions{MemoryBytes: memoryBytes, Spill: func() (store.SpillFile, error) {
		*spills++
		return os.CreateTemp(dir, "")
	}})
	t.Cleanup(m.Close)
	return m, spills
}

// changedKeys notes what a Store's Observer hears.
type changedKeys map[keyIn]bool

func (c changedKeys) Changed(change store.Change) {
	c[keyIn{change.Database, string(change.Key)}] = true
}
func (c changedKeys) Cleared(int, store.Journal, uint64) { c[keyIn{database: -1}] = true }

// A slot is copied whole and then followed, while it is written. After each Copy the receiver must hold just what the source does.
func TestMergerShowsTheSlotAsItsLastPieceLeftIt(t *testing.T) {
	t.Parallel()
	for kind := range writesOf {
		t.Run(kind, func(t *testing.T) {
			checkMerges(t, kind, 1, 2000, false)
			if kind == "string" {
				checkMerges(t, kind, 2, 1<<30, false)
				checkMerges(t, kind, 3, 2000, true)
			}
		})
	}
}

func checkMerges(t *testing.T, kind string, seed uint64, memoryBytes int, eager bool) {
	source, changed := newStore(t, store.Options{}), changedKeys{}
	source.Observe(changed)
	writers := []*writer{
		newWriterOf(sharedTag, connect(t, source, nil), kind, seed),
		newWriterOf(sharedTag, connect(t, source, nil).in(sharedDatabase), kind, seed+100),
	}
	random, opts, got := writers[0].random, store.CopyOptions{PieceBytes: 600}, merged{}
	merger, spills := newMerger(t, memoryBytes)
	var early func(store.MergedKey) error
	if eager {
		early = got.put
	}
	for round := range 3 {
		var copying *store.Copy
		if whole := round == 0 || changed[keyIn{database: -1}]; whole {
			copying = source.CopySlot(sharedSlot, opts)
		} else {
			copying = source.CopyChanges(sharedSlot, opts)
			for key := range changed {
				copying.Include(key.database, []string{key.name})
			}
		}
		for pieces, last := 0, false; !last; pieces++ {
			for range random.IntN(6) * min(max(80-pieces, 0), 1) {
				if w := pick(random, writers); random.IntN(30) == 0 {
					w.run(pick(random, []string{"RENAME % %", "RENAME % {t}aside", "RENAME {t}aside %", "COPY % % REPLACE"}))
				} else {
					w.step()
				}
			}
			data, piece := copying.Next(nil)
			require.NoError(t, merger.Add(sharedSlot, data, early))
			last = piece.Last
		}
		copying.Close()
		clear(changed)

		cleared, shown := merger.Clears() > 0, map[keyIn]bool{}
		require.NoError(t, merger.Finish(func(key store.MergedKey) error {
			at := keyIn{key.Database, string(key.Name)}
			require.False(t, shown[at], "%v is shown twice", at)
			shown[at] = true
			return got.put(key)
		}))
		if cleared && (eager || round > 0) {
			maps.DeleteFunc(got, func(key keyIn, _ mergedValue) bool { return !source.Holds(key.database, []byte(key.name)) })
		}
		want := dumped(writers[0].client)
		require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)), "seed %d, round %d", seed, round)
		require.Equal(t, want.digest(t), got.digest(t), "seed %d, round %d", seed, round)
		for range 30 {
			pick(random, writers).step()
		}
	}
	assert.Equal(t, memoryBytes < 1<<30, *spills > 0)
}

func TestCopyOfChangesGoesOnThoughItsSlotRunsEmpty(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("RPUSH {t}queue job")
	copying := c.store.CopyChanges(taggedSlot, store.CopyOptions{})
	defer copying.Close()
	c.do("LPOP {t}queue")
	data, piece := copying.Next(nil)
	require.True(t, piece.Last)

	merger, _ := newMerger(t, 0)
	require.NoError(t, merger.Add(taggedSlot, data, nil))
	assert.Zero(t, merger.Clears(), "its receiver would have to search for the keys that are gone")
	got := merged{{0, "{t}queue"}: {}}
	require.NoError(t, merger.Finish(got.put))
	assert.Empty(t, got)
}

func TestMergerPassesOverTheOffsetsOfAnImport(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("IMPORT.APPLY {t} 0 7 0 10 60000 2000000000000 2 INCR {t}n")
	copying := c.store.CopySlot(taggedSlot, store.CopyOptions{})
	defer copying.Close()
	data, _ := copying.Next(nil)

	merger, _ := newMerger(t, 0)
	got := merged{}
	require.NoError(t, merger.Add(taggedSlot, data, nil))
	require.NoError(t, merger.Finish(got.put))
	assert.Len(t, got, 1)
}

func FuzzMerger(f *testing.F) {
	c := connect(f, newStore(f, store.Options{}), nil)
	newWriterOf(sharedTag, c.in(sharedDatabase), "hash", 1)
	copying := c.store.CopySlot(sharedSlot, store.CopyOptions{PieceBytes: 300})
	defer copying.Close()
	for range 3 {
		data, _ := copying.Next(nil)
		f.Add(data)
	}
	merger, _ := newMerger(f, 0)
	f.Fuzz(func(t *testing.T, piece []byte) {
		defer merger.Discard()
		if merger.Add(sharedSlot, piece, nil) == nil {
			_ = merger.Finish(func(key store.MergedKey) error {
				require.Equal(t, sharedSlot, store.SlotOf(key.Database, key.Name))
				return nil
			})
		}
	})
}
