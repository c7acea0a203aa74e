package transport

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// bench is a pipeline to a distant replica that answers only when the test says so.
type bench struct {
	t        *testing.T
	progress *Progress
	offers   chan int // how many entries the library has for its next append
	errors   chan error
	arrivals chan arrival
}

type arrival struct {
	first uint64
	conn  net.Conn
}

func (a arrival) answer(t *testing.T) {
	out := (&response{term: 1, ok: true}).append(frame.Begin(nil))
	frame.Seal(out)
	_, err := a.conn.Write(out)
	require.NoError(t, err)
}

func newBench(t *testing.T) *bench {
	id := func(node string) roster.ID {
		return roster.NewID(strings.Repeat("5", 40), 1, strings.Repeat(node, 40), false)
	}
	master, replica := id("a"), id("b")
	members := roster.Members{{ID: master, Voter: true}, {ID: replica, Voter: true}}
	b := &bench{t: t, offers: make(chan int, 16), errors: make(chan error, 16), arrivals: make(chan arrival, 16)}
	transport := New(t.Context(), Options{
		Self: master, Timeout: time.Second, Dial: b.dial, Changed: func() {},
		Log: raftlog.New(roster.SnapshotMeta{Index: 1, GroupState: roster.GroupState{Term: 1, Index: 1, Members: members}}),
	})
	b.progress = transport.Progress
	b.progress.roundTrip.Store(int64(distant))
	pipeline, err := transport.AppendEntriesPipeline(replica.Server())
	require.NoError(t, err)
	go b.send(pipeline)
	go func() {
		for {
			select {
			case <-pipeline.Consumer():
			case <-t.Context().Done():
				return
			}
		}
	}()
	t.Cleanup(func() { close(b.offers) })
	return b
}

func (b *bench) dial(context.Context, roster.ID) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		for {
			payload, err := frame.Read(far, nil)
			if err != nil {
				return
			}
			req, err := parseRequest(payload)
			assert.NoError(b.t, err)
			b.arrivals <- arrival{first: req.last.Index + 1, conn: far}
		}
	}()
	return near, nil
}

// send makes the library's calls, from entry 2 on.
func (b *bench) send(pipeline raft.AppendPipeline) {
	last := uint64(1)
	for count := range b.offers {
		args := &raft.AppendEntriesRequest{Term: 1, PrevLogTerm: 1, PrevLogEntry: last}
		for range count {
			last++
			args.Entries = append(args.Entries, &raft.Log{Index: last, Term: 1, Data: entry.Header(nil, entry.Hollow, 1)})
		}
		if _, err := pipeline.AppendEntries(args, new(raft.AppendEntriesResponse)); err != nil {
			b.errors <- err
		}
	}
}

func (b *bench) offer(counts ...int) {
	for _, count := range counts {
		b.offers <- count
	}
}

// expect returns the appends that have newly arrived, which must begin with just these entries.
func (b *bench) expect(firsts ...uint64) (arrivals []arrival) {
	b.t.Helper()
	synctest.Wait()
	var got []uint64
	for len(b.arrivals) > 0 {
		a := <-b.arrivals
		arrivals, got = append(arrivals, a), append(got, a.first)
	}
	require.Equal(b.t, firsts, got)
	return arrivals
}

func TestAPipelineThatStartsUnderLoadWritesAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.offer(1, 1, 1, 1)
		b.expect(2)[0].answer(t)
		b.expect(3, 4, 5)
	})
}

func TestAppendsKeepTheirOrderWhenTheConnectionBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.offer(1, 1, 1)
		b.expect(2)[0].answer(t)
		require.NoError(t, b.expect(3, 4)[0].conn.Close())
		again := b.expect(3)[0]
		assert.False(t, b.progress.Followers(1)[0].Down, "the replica has taken a new connection")

		b.offer(1, 1, 1)
		b.expect()
		again.answer(t)
		b.expect(4)[0].answer(t)
		b.expect(5)[0].answer(t)
		b.expect(6, 7)
		assert.Empty(t, b.errors)
	})
}

func TestAPipelineEndsForAReplicaThatIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.offer(1, 1, MaxEntries)
		b.expect(2)[0].answer(t)
		b.expect(3)[0].answer(t)
		full := b.expect(4)[0]
		assert.Empty(t, b.errors, "an append is unanswered")

		full.answer(t)
		assert.ErrorIs(t, <-b.errors, errBehind)
		assert.EqualValues(t, 3+MaxEntries, b.progress.Followers(1)[0].Match)
	})
}
