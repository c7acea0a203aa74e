package transport

import (
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file lets a witness prove, even after it has lost its log, that it never stood in for the replica.
//
// A write commits once the master and one other voter have it. If the witness has only ever
// taken entries that the replica had already, the replica has every write that committed.
// The witness is then covered by that replica, and saves this:
//   - It starts uncovered.
//   - It saves that it is uncovered before it stores an entry that the replica may lack.
//   - It saves that it is covered when its present master reports the replica at or past
//     the witness's last entry. Appends take turns, so a late report cannot overtake an entry.

// cover is a master's report on its replica. The zero cover reports nothing.
type cover struct {
	replica uint64 // its incarnation
	match   uint64 // it has the entries up to here
}

type witness struct {
	turnTaken atomic.Int64 // when turn was last locked, as a time.Duration since Transport.began

	turn      wait.Mutex // held for a whole append; it guards the rest
	coveredBy uint64     // as saved
	stoodIn   time.Time  // when it last took an entry that the replica lacked
}

// takeTurn reports whether it has locked the witness's turn. A heartbeat stores nothing, so it goes ahead without one. On a
// slow disk it would otherwise wait for three syncs, and its master would step down for want of an answer.
// But a disk that hangs must silence the witness, or it would never be replaced.
func (t *Transport) takeTurn(req *request) bool {
	w := &t.witness
	if !w.turn.TryLock() {
		hangs := time.Since(t.began)-time.Duration(w.turnTaken.Load()) > 2*t.opts.Timeout
		if len(req.entries) == 0 && !hangs {
			return false
		}
		w.turn.Lock()
	}
	w.turnTaken.Store(int64(time.Since(t.began)))
	return true
}

// beforeAppend needs the witness's turn.
func (t *Transport) beforeAppend(req *request) error {
	if len(req.entries) == 0 {
		return nil
	}
	w := &t.witness
	replicaHasThem := req.cover.match >= req.entries[len(req.entries)-1].Index
	if !replicaHasThem {
		w.stoodIn = time.Now()
	}
	if replicaHasThem && req.cover.replica == w.coveredBy {
		return nil
	}
	return t.saveCover(0)
}

// afterAppend is for an append that succeeded, and so came from the present master. It needs the witness's turn.
func (t *Transport) afterAppend(req *request) error {
	// A replica that lags now and then must not cost two syncs each time.
	calm := time.Since(t.witness.stoodIn) > t.opts.Timeout/5
	if req.cover.match < t.opts.Log.Last().Index || !calm {
		return nil
	}
	return t.saveCover(req.cover.replica)
}

func (t *Transport) saveCover(replica uint64) error {
	if t.witness.coveredBy == replica {
		return nil
	}
	t.witness.coveredBy = replica // if the save fails, the member has stopped
	return t.opts.SaveCover(replica)
}
