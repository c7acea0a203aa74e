package member

import (
	"errors"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/journal"
)

// maxFlights is how many entries are in flight to distant replicas. More would make the
// entries too small for what they cost.
const maxFlights = 3

var errVoid = errors.New("the entry landed in another term")

// overlap is commit for distant replicas: while first is in flight, it sends the whole records that
// follow. It returns when none is in flight, and the caller goes on from what has committed.
//
// Records must reach the log without a gap, and the library may refuse an entry and take the
// next. So an entry is submitted only when the one before it is seen in the log.
func (m *Member) overlap(t *term, first journal.Cut) bool {
	results := make(chan error, maxFlights)
	var newest journal.Cut
	var flying int
	var failure error
	submit := func(cut journal.Cut) {
		future := m.raft.Apply(cut.Data, 0)
		newest, flying = cut, flying+1
		go func() {
			err := future.Error()
			if err == nil && future.Response() == entry.Void {
				err = errVoid
			}
			results <- err
		}()
	}
	for submit(first); flying > 0; {
		select {
		case err := <-results:
			flying, failure = flying-1, errors.Join(failure, err)
		case <-m.state.journal.Ready():
		case <-t.ctx.Done():
			return false
		}
		log := m.state.Log
		if failure != nil || flying == 0 || flying == maxFlights || log.BytesAfter(0) > throttleLag {
			continue
		}
		t.yielder.Yield()
		if log.EndsWith(newest.Data) {
			if cut := m.state.journal.CutAfter(t.number, newest.Last); cut.Data != nil {
				submit(cut)
			}
		}
	}
	return failure == nil
}
