package journal

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
)

// Records of all sizes are appended and cut in turn, while the master now and then loses its
// term with entries in flight, and wins the next.
func TestEveryRecordArrivesOnceAndInOrder(t *testing.T) {
	sizes := []int{0, 1, 100, entry.MaxBody / 2, entry.MaxBody / 2, entry.MaxBody - 3, entry.MaxBody - 2, entry.MaxBody, entry.MaxBody + 1, 2 * entry.MaxBody}
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		j, reader := New(0), entry.NewReader(0)
		var records [][]byte
		term, offset, arrived := uint64(1), 0, 0
		apply := func(seq uint64, record []byte) error {
			arrived++
			require.EqualValues(t, arrived, seq, "seed %d", seed)
			require.True(t, bytes.Equal(records[seq-1], record), "seed %d, record %d", seed, seq)
			return nil
		}
		for len(records) < 40 || j.Dirty() {
			if len(records) < 40 && (!j.Dirty() || random.IntN(2) == 0) {
				record := bytes.Repeat([]byte{byte(len(records))}, sizes[random.IntN(len(sizes))])
				records = append(records, record)
				require.EqualValues(t, len(records), j.Append(record))
				continue
			}
			flying := []Cut{j.Cut(term, offset)}
			for offset = flying[0].Offset; len(flying) > 0; {
				if sent := flying[len(flying)-1].Last; sent != 0 && random.IntN(2) == 0 {
					if next := j.CutAfter(term, sent); next.Data != nil {
						flying = append(flying, next)
						continue
					}
				}
				data := flying[0].Data
				require.Less(t, len(data), entry.MaxBody+64)
				if flying = flying[1:]; random.IntN(8) == 0 {
					term, offset, flying = term+1, 0, nil
					data = entry.Header(nil, entry.Begin, term)
				}
				kind, body, err := entry.Open(&raft.Log{Term: term, Data: data})
				require.NoError(t, err)
				require.NoError(t, reader.Read(kind, body, apply))
				j.Commit(reader.Seq())
			}
		}
		assert.Equal(t, len(records), arrived)
	}
}

type counted int

func (c *counted) Settled() { *c++ }

func TestWaitersLearnEachFateOnce(t *testing.T) {
	j := New(10)
	var told [3]counted
	for i := range told {
		require.True(t, j.Notify(j.Append(nil), &told[i]))
	}
	fates := func() []Fate { return []Fate{j.Fate(11), j.Fate(12), j.Fate(13)} }

	j.Commit(11)
	assert.Equal(t, []Fate{Committed, Pending, Pending}, fates())
	assert.Equal(t, [3]counted{1, 0, 0}, told)

	j.GiveUp(Unknown)
	j.Commit(12) // unknown means that it still may
	assert.Equal(t, []Fate{Committed, Committed, Unknown}, fates())

	j.GiveUp(Void)
	j.GiveUp(Unknown)
	assert.Equal(t, []Fate{Committed, Committed, Void}, fates())
	assert.False(t, j.Notify(13, &told[2]))
	assert.Equal(t, [3]counted{1, 1, 1}, told)
}

func TestFullQueueHoldsWritersUntilItDrainsOrTheMasterChanges(t *testing.T) {
	for name, release := range map[string]func(*Journal){
		"commit":  func(j *Journal) { j.Commit(1) },
		"unblock": (*Journal).Unblock,
		"give up": func(j *Journal) { j.GiveUp(Unknown) },
	} {
		j := New(0)
		j.Append(make([]byte, maxQueued/2))
		require.Nil(t, j.Room())
		j.Append(make([]byte, maxQueued/2))
		room := j.Room()
		require.NotNil(t, room)
		release(j)
		select {
		case <-room:
			assert.Nil(t, j.Room(), name)
		default:
			t.Errorf("%s left the writers waiting", name)
		}
	}
}

func TestLongRecordIsCopiedOnce(t *testing.T) {
	j, part := New(0), bytes.Repeat([]byte("long"), 25_000)
	const parts = 80
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := j.Draft()
	for range parts {
		d.Add(part)
	}
	require.EqualValues(t, 1, j.Append([]byte("overtakes the draft")))
	require.EqualValues(t, 2, d.End())
	j.Commit(1)
	require.NotNil(t, j.Room(), "a long record fills the queue")
	cuts := []Cut{j.Cut(1, 0)}
	for offset := cuts[0].Offset; offset != 0; offset = cuts[len(cuts)-1].Offset {
		cuts = append(cuts, j.Cut(1, offset))
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(parts*len(part)*11/10))

	j.Cut(2, 0) // a later term must leave the entries of this one alone
	reader, record := entry.NewReader(1), []byte(nil)
	for _, cut := range cuts {
		kind, body, err := entry.Open(&raft.Log{Term: 1, Data: cut.Data})
		require.NoError(t, err)
		require.NoError(t, reader.Read(kind, body, func(_ uint64, whole []byte) error {
			record = bytes.Clone(whole)
			return nil
		}))
	}
	assert.True(t, bytes.Equal(bytes.Repeat(part, parts), record))
	j.Commit(2)
	assert.Nil(t, j.Room())
}

func TestWithheldRecordsWaitForEveryReleaseAheadOfThem(t *testing.T) {
	j := New(0)
	j.Append([]byte("1"))
	first, second := j.Withhold(), j.Withhold()
	j.Append([]byte("2"))
	third := j.Withhold()
	j.Append(make([]byte, 2*entry.MaxBody))
	first()
	first()
	assert.EqualValues(t, 1, j.Cut(1, 0).Last)
	assert.Nil(t, j.CutAfter(1, 1).Data)

	<-j.Ready()
	second()
	assert.Len(t, j.Ready(), 1)
	assert.EqualValues(t, 2, j.Cut(1, 0).Last)
	j.Commit(2)
	assert.Nil(t, j.Cut(1, 0).Data)
	assert.True(t, j.Withholding())

	third()
	assert.NotNil(t, j.Cut(1, 0).Data)
	assert.False(t, j.Withholding())
}
