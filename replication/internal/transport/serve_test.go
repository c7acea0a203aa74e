package transport

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const short, whole = 100 * time.Millisecond, time.Second

// newVoter returns a Transport whose library is played by the test.
func newVoter(t *testing.T) *Transport {
	return New(t.Context(), Options{
		Timeout: whole, ShortPromise: short, Changed: func() {}, Log: raftlog.New(roster.SnapshotMeta{Index: 1}),
	})
}

// take has a call arrive, and returns what gives the library's answer and yields the voter's.
func take(t *testing.T, voter *Transport, req request) (finish func(answer any) response) {
	answered := make(chan response)
	go func() {
		resp, err := voter.answer(&caller{done: make(chan raft.RPCResponse, 1)}, &req)
		assert.NoError(t, err)
		answered <- resp
	}()
	call := <-voter.Consumer()
	return func(answer any) response {
		call.Respond(answer, nil)
		return <-answered
	}
}

func TestAVoterPromisesWhatIsAskedUpToItsTimeout(t *testing.T) {
	const firstRelease = 0
	for asked, want := range map[time.Duration]time.Duration{short: short, firstRelease: whole, 2 * whole: whole} {
		synctest.Test(t, func(t *testing.T) {
			voter := newVoter(t)
			resp := take(t, voter, request{call: callAppend, term: 1, promise: asked})(&raft.AppendEntriesResponse{Success: true})
			assert.Equal(t, want, resp.promise)
			assert.Equal(t, want, time.Until(voter.Promise().Until()))
		})
	}
}

// The library takes an append and then a vote, and the goroutine of the vote is the first to run again.
func TestAVoteCannotOvertakeAPromise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		voter := newVoter(t)
		finishVote := take(t, voter, request{call: callVote, term: 2})
		finishAppend := take(t, voter, request{call: callAppend, term: 1, promise: short})
		assert.False(t, finishVote(&raft.RequestVoteResponse{Granted: true}).ok)
		assert.True(t, finishAppend(&raft.AppendEntriesResponse{Success: true}).ok)
	})
}

func TestAWitnessAnswersHeartbeatsWhileItsDiskIsSlowButNotOnceItHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		witness, saved := newVoter(t), make(chan error)
		witness.opts.Self.Witness, witness.witness.coveredBy = true, 1
		witness.opts.SaveCover = func(uint64) error { return <-saved }
		accept := &raft.AppendEntriesResponse{Success: true}
		go func() {
			_, _ = witness.answer(&caller{done: make(chan raft.RPCResponse, 1)}, &request{call: callAppend, term: 1, entries: []*raft.Log{{Index: 2}}})
		}()
		synctest.Wait()

		assert.True(t, take(t, witness, request{call: callAppend, term: 1})(accept).ok)

		time.Sleep(3 * whole)
		go func() {
			time.Sleep(whole)
			saved <- assert.AnError
		}()
		sent := time.Now()
		take(t, witness, request{call: callAppend, term: 1})(accept)
		assert.Equal(t, whole, time.Since(sent))
	})
}
