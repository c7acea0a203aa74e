package stream

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func collect(walk func(start, end id, visit func(entry) bool), start, end id) []id {
	ids := []id{}
	walk(start, end, func(e entry) bool {
		ids = append(ids, e.id)
		return true
	})
	return ids
}

// Entries here differ in size, which the comparison with Redis cannot have them do.
func TestBlocksActAsASortedList(t *testing.T) {
	r, s, model := rand.New(rand.NewPCG(1, 1)), newStream(), []id{}
	near := func() id { return id{s.last.ms - min(s.last.ms, r.Uint64N(300)), r.Uint64N(2)} }
	for range 5000 {
		switch at := near(); r.IntN(50) {
		case 0:
			s.trim(&cut{byID: true, minID: at})
			model = slices.DeleteFunc(model, func(m id) bool { return m.less(at) })
		case 1:
			keep := r.IntN(400)
			model = model[s.trim(&cut{maxLen: int64(keep), roughly: true}):]
		case 2, 3, 4:
			s.remove(s.top())
			model = model[:max(len(model)-1, 0)]
			s.setLast(s.top())
		case 5, 6, 7, 8, 9, 10:
			assert.Equal(t, slices.Contains(model, at), s.remove(at))
			model = slices.DeleteFunc(model, func(m id) bool { return m == at })
		default:
			model = append(model, id{s.last.ms + 1, at.seq})
			s.add(model[len(model)-1], [][]byte{{byte(r.IntN(2))}, make([]byte, r.IntN(1<<r.IntN(14)))})
		}
		start, end := near(), near()
		want := slices.DeleteFunc(slices.Clone(model), func(m id) bool { return m.less(start) || end.less(m) })
		require.Equal(t, want, collect(s.ascend, start, end))
		slices.Reverse(want)
		require.Equal(t, want, collect(s.descend, start, end))
		require.EqualValues(t, len(model), s.length)
		if r.IntN(50) == 0 {
			copied, err := load(s.Dump(nil))
			require.NoError(t, err)
			require.Equal(t, s.Dump(nil), copied.Dump(nil))
			s = copied.(*stream)
		}
	}
	s.trim(&cut{})
	assert.Equal(t, streamSize, s.Size())
}

// What trimming remembers of earlier runs must not change what it removes, or a replica would differ.
func TestTrimmingAckedEqualsThatOfAFreshCopy(t *testing.T) {
	r, s := rand.New(rand.NewPCG(2, 2)), filled(0, 0)
	s.addGroup([]byte("h"), id{}, 0)
	trimmed := int64(0)
	for range 12000 {
		g := s.group([]byte{"gh"[r.IntN(2)]})
		c, _ := s.meet(g, []byte{byte(r.IntN(20))}, 0)
		near := id{0, s.last.seq - min(s.last.seq, r.Uint64N(1<<r.IntN(11)))}
		switch n := r.IntN(400); {
		case n == 0:
			s.dropConsumer(g, c)
		case n == 1:
			s.remove(s.top())
			s.setLast(s.top())
			g.last = near
		case n < 20:
			copied, err := load(s.Dump(nil))
			require.NoError(t, err)
			c := cut{policy: onlyAcked, byID: r.IntN(2) == 0, minID: near, maxLen: max(s.length-r.Int64N(1<<r.IntN(11)), 0), limit: r.Int64N(2) * r.Int64N(300)}
			removed := s.trim(&c)
			require.Equal(t, copied.(*stream).trim(&c), removed)
			require.True(t, slices.Equal(collect(copied.(*stream).ascend, id{}, maxID), collect(s.ascend, id{}, maxID)))
			trimmed += removed
		case n < 80:
			s.add(s.last.next(), [][]byte{nil, make([]byte, r.IntN(40)/39*blockBytes)})
		case n < 300:
			if p := g.pendingAt(near); p != nil {
				s.acknowledge(g, p)
			}
		case g.last.less(s.last):
			g.last = g.last.next()
			s.setDelivery(g, s.assign(g, c, g.last), 0, 1)
		}
	}
	assert.Greater(t, trimmed, int64(300))
}

func filled(entries, consumers int) *stream {
	s := newStream()
	g := s.addGroup([]byte("g"), id{}, 0)
	for i := range entries {
		s.add(s.last.next(), [][]byte{[]byte("field"), []byte(strings.Repeat("v", i%50))})
		if name := []byte(strconv.Itoa(i % max(consumers, 1))); i < consumers {
			s.setDelivery(g, s.assign(g, s.addConsumer(g, name, 0), s.last), 0, 1)
		} else if consumers > 0 {
			s.setDelivery(g, s.assign(g, g.consumer(name), s.last), 0, 1)
		}
	}
	return s
}

// withReceipts gives each entry one, from so many producers in turn.
func withReceipts(s *stream, producers int) *stream {
	if producers > 0 {
		s.receipts = newReceipts(core.Idempotency{Seconds: 1, MaxSize: maxSizeOption.most})
		for i, at := range collect(s.ascend, id{}, maxID) {
			s.issue(message{[]byte("producer" + strconv.Itoa(i%producers)), []byte("message" + strconv.Itoa(i))}, at)
		}
	}
	return s
}

func TestSizeIsNearWhatTheHeapHolds(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	shapes := []struct{ streams, entries, consumers, producers int }{
		{2000, 1, 0, 0}, {2000, 1, 1, 0}, {1, 50000, 0, 0}, {1, 50000, 5, 0}, {2000, 1, 0, 1}, {1, 20000, 0, 5}, {1, 20000, 0, 20000},
	}
	for _, shape := range shapes {
		before, size := heap(), 0
		held := make([]*stream, shape.streams)
		for i := range held {
			held[i] = withReceipts(filled(shape.entries, shape.consumers), shape.producers)
			size += held[i].Size()
		}
		assert.InEpsilon(t, heap()-before, size, 0.15, "%+v", shape)
		for _, s := range held {
			s.trim(&cut{})
			s.dropGroup(s.group([]byte("g")))
			for s.receipts.soonest() != 0 {
				oldest, _ := s.receipts.byAge.Min()
				s.dropReceipt(oldest)
			}
			require.Equal(t, streamSize+min(shape.producers, 1)*receiptsSize, s.Size())
		}
	}
}

func TestEveryDamagedDumpIsRefusedOrSound(t *testing.T) {
	s := filled(5, 2)
	s.nack(s.group([]byte("g")), s.last.next(), 1, 9)
	dump := withReceipts(s, 2).Dump(nil)
	for at := range dump {
		if version1 := filled(5, 2).Dump(nil); !bytes.Equal(dump[:at], version1) {
			_, err := load(dump[:at])
			require.Error(t, err, "cut at %d", at)
		}
		for _, b := range []byte{0, 1, 2, 3, 0x7f, 0x80, 0xff} {
			damaged := slices.Clone(dump)
			damaged[at] = b
			exercise(t, damaged)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(filled(3, 2).Dump(nil))
	f.Add(withReceipts(filled(3, 2), 2).Dump(nil))
	f.Fuzz(exercise)
}

func exercise(t *testing.T, dump []byte) {
	object, err := load(dump)
	if err != nil {
		return
	}
	s := object.(*stream)
	report{new(protocol.Writer)}.full(s, core.DefaultIdempotency, 10)
	ids := collect(s.ascend, id{}, maxID)
	require.EqualValues(t, s.length, len(ids))
	for _, at := range ids {
		require.True(t, s.remove(at))
	}
	_, err = load(s.Dump(nil))
	require.NoError(t, err)
}
