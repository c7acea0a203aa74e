package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

// A client that waits for a script which has run too long must be told BUSY, but nobody can leave
// the queue of a mutex. So the script marks its locks as busy, and unlocks their mutexes. Whoever
// gets such a mutex finds the mark and lets go again. A client then gives up, having done nothing,
// and the keyspace's own work waits for the mark to be taken off.

// busyMark is on each lock of a script that is busy.
type busyMark struct {
	reply protocol.Error
	locks lockSet       // only the script's own Tx uses it
	over  chan struct{} // closed once it is on none
}

// stripeLock is held by whoever has put a mark on it, and else by whoever holds its mutex.
type stripeLock struct {
	mutex *sync.Mutex
	mark  *atomic.Pointer[busyMark] // changes only under mutex
}

func (db *DB) lockAt(stripe int) stripeLock {
	return stripeLock{&db.stripes[stripe].mutex, &db.busyMarks[stripe]}
}

// lockUnlessBusy takes the lock and returns nil, or else returns the mark that is on it.
func (l stripeLock) lockUnlessBusy() *busyMark {
	l.mutex.Lock()
	mark := l.mark.Load()
	if mark != nil {
		l.mutex.Unlock()
	}
	return mark
}

func (l stripeLock) Lock() {
	for mark := l.lockUnlessBusy(); mark != nil; mark = l.lockUnlessBusy() {
		<-mark.over
	}
}

func (l stripeLock) TryLock() bool {
	if !l.mutex.TryLock() {
		return false
	}
	if l.mark.Load() != nil {
		l.mutex.Unlock()
		return false
	}
	return true
}

func (l stripeLock) Unlock() { l.mutex.Unlock() }

// lockForClient takes all of the locks, or none if a busy script holds one. It then returns the client's reply.
func (db *DB) lockForClient(set lockSet) (busy protocol.Error) {
	for left := set; left != 0; left &= left - 1 {
		if mark := db.lockAt(left.first()).lockUnlessBusy(); mark != nil {
			db.unlock(set &^ left)
			return mark.reply
		}
	}
	return ""
}

// borrowLock locks a stripe that the unit does not hold, or abandons the running command. The caller unlocks what it returns.
func (tx *Tx) borrowLock(stripe int) lockSet {
	borrowed := lockOf(stripe) &^ tx.held
	if busy := tx.db.lockForClient(borrowed); busy != "" {
		tx.refuse(busy)
	}
	return borrowed
}

// Busy returns the reply to a command that needs a slot whose lock a busy script holds, and else "".
// A negative slot stands for any. It does not wait.
func (db *DB) Busy(slot int) protocol.Error {
	set := allLocks
	if slot >= 0 {
		set = lockOf(slot)
	}
	for ; set != 0; set &= set - 1 {
		if mark := db.lockAt(set.first()).mark.Load(); mark != nil {
			return mark.reply
		}
	}
	return ""
}

// SetBusyAfter sets how long a script runs before it is busy. 0 is for ever.
func (db *DB) SetBusyAfter(d time.Duration) { db.busyAfter.Store(int64(d)) }

// BusyAfter returns what SetBusyAfter has set.
func (db *DB) BusyAfter() time.Duration { return time.Duration(db.busyAfter.Load()) }

// BeBusy has the clients that need the unit's locks get a reply at once, until EndBusy. Call it
// again from time to time, since the unit may take more locks.
func (tx *Tx) BeBusy(reply protocol.Error) {
	if tx.busy == nil {
		tx.busy = &busyMark{reply: reply, over: make(chan struct{})}
	}
	for set := tx.held &^ tx.busy.locks; set != 0; set &= set - 1 {
		l := tx.db.lockAt(set.first())
		l.mark.Store(tx.busy)
		l.mutex.Unlock()
	}
	tx.busy.locks = tx.held
}

// EndBusy undoes BeBusy, if that was called. The unit still holds its locks.
func (tx *Tx) EndBusy() {
	if tx.busy == nil {
		return
	}
	for set := tx.busy.locks; set != 0; set &= set - 1 {
		l := tx.db.lockAt(set.first())
		l.mutex.Lock() // others hold it only to look at the mark
		l.mark.Store(nil)
	}
	close(tx.busy.over)
	tx.busy = nil
}
