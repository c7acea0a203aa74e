// Package journal queues a master's records until they commit, and tells those
// who wait for them. It does no I/O.
//
// Invariants:
//   - The queue holds exactly the records from committed+1 to last.
//   - A record leaves the queue only by committing. A master that is elected
//     again with nobody in between sends the rest anew, and so loses nothing.
package journal

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

const (
	// maxQueued is how many bytes may wait for an entry before writers are told to pause.
	maxQueued = 2 << 20
	// maxSpare is the largest queue buffer that is kept once it is empty.
	maxSpare = 2 * maxQueued
)

// Fate is what is known of a record that was appended to a Stream.
type Fate uint8

const (
	// Pending means that the member file may yet commit, and that it is worth waiting.
	Pending Fate = iota
	// Committed means that the record, and every one before it, is safe.
	Committed
	// Void means that the record never took effect and never will.
	Void
	// Unknown means that the member file may or may not take effect.
	Unknown
)

// Waiter is told when a record's fate is no longer Pending.
type Waiter interface {
	// Settled runs on the goroutine that commits records, so it must not block.
	Settled()
}

type waiting struct {
	seq    uint64
	waiter Waiter
}

// Journal is the stream of one member.
type Journal struct {
	committed   atomic.Uint64
	full        atomic.Bool
	withholding atomic.Bool // mu.withheld is not empty
	ready       chan struct{}

	mu struct {
		sync.Mutex
		last    uint64
		queue   []byte // from head on: records, each behind its length
		head    int
		long    []*Draft // records that fit no entry; an empty one keeps the place of each in queue
		longSum int      // their bytes
		waiters []waiting
		// withheld has, for each call of Withhold that is not yet released, the first record that it holds back. It is sorted.
		withheld []uint64
		spare    []waiting
		room     chan struct{}
		givenUp  uint64 // uncommitted records up to here have the fate below
		fate     Fate
	}
}

// New returns a Journal whose records up to seq have committed.
func New(seq uint64) *Journal {
	j := &Journal{ready: make(chan struct{}, 1)}
	j.committed.Store(seq)
	j.mu.last = seq
	return j
}

// Append queues a copy of record and returns its sequence number.
func (j *Journal) Append(record []byte) uint64 {
	if fitsEntry(len(record)) {
		return j.enqueue(record, nil)
	}
	d := j.Draft()
	d.Add(record)
	return d.End()
}

// fitsEntry reports whether a record of that size, behind its length, fits one entry.
func fitsEntry(size int) bool {
	const lengthSize = 3 // as a varint, near the limit
	return size+lengthSize <= entry.MaxBody
}

// enqueue takes either a record that fits an entry, or a long one.
func (j *Journal) enqueue(record []byte, long *Draft) uint64 {
	j.mu.Lock()
	j.mu.queue = frame.AppendBytes(j.mu.queue, record)
	j.mu.last++
	seq := j.mu.last
	if long != nil {
		long.seq = seq
		j.mu.long, j.mu.longSum = append(j.mu.long, long), j.mu.longSum+long.size
	}
	if j.mu.room == nil && j.overfull() {
		j.mu.room = make(chan struct{})
		j.full.Store(true)
	}
	j.mu.Unlock()
	wait.Signal(j.ready)
	return seq
}

func (j *Journal) overfull() bool { return len(j.mu.queue)-j.mu.head+j.mu.longSum > maxQueued }

// Ready signals that a record was appended.
func (j *Journal) Ready() <-chan struct{} { return j.ready }

// Room returns nil if the queue has room, else a channel to wait on.
func (j *Journal) Room() <-chan struct{} {
	if !j.full.Load() {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.mu.room
}

// Last is the sequence number of the newest record.
func (j *Journal) Last() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.mu.last
}

// Committed is the sequence number of the newest committed record.
func (j *Journal) Committed() uint64 { return j.committed.Load() }

// Dirty reports whether any record has yet to commit.
func (j *Journal) Dirty() bool { return j.Last() > j.Committed() }

// Cut is an entry made of queued records. The zero Cut is none.
type Cut struct {
	Data []byte
	// Last is the entry's last record, or 0 if it holds a fragment.
	Last uint64
	// Offset is how much of a long record has gone out with it, or 0 if all has.
	Offset int
}

// headerRoom is enough for all that precedes the records or the fragment in an entry.
const headerRoom = 48

// Cut returns the next entry. The entry before it must have committed. offset is
// that entry's Offset, if it was cut in this term.
func (j *Journal) Cut(term uint64, offset int) Cut {
	j.mu.Lock()
	defer j.mu.Unlock()
	seq := j.committed.Load() + 1
	if len(j.mu.long) > 0 && j.mu.long[0].seq == seq && seq <= j.lastFree() {
		return j.mu.long[0].cut(term, offset)
	}
	return j.cutWhole(term, j.mu.queue[j.mu.head:], seq)
}

// CutAfter returns an entry of the records after sent, which need not have committed.
// It leaves a long record to Cut.
func (j *Journal) CutAfter(term, sent uint64) Cut {
	j.mu.Lock()
	defer j.mu.Unlock()
	f, seq := frame.Fields{Rest: j.mu.queue[j.mu.head:]}, j.committed.Load()+1
	for ; seq <= sent; seq++ {
		f.Bytes()
	}
	return j.cutWhole(term, f.Rest, seq)
}

// cutWhole cuts from the end of the queue that begins with record seq.
func (j *Journal) cutWhole(term uint64, queue []byte, seq uint64) Cut {
	size, last := len(queue), min(j.lastBeforeLong(seq), j.lastFree())
	if size > entry.MaxBody || last < j.mu.last {
		size, last = fit(queue, seq, last)
	}
	if size == 0 {
		return Cut{}
	}
	data := entry.Header(make([]byte, 0, headerRoom+size), entry.Records, term)
	return Cut{Data: append(frame.AppendUints(data, seq), queue[:size]...), Last: last}
}

// lastBeforeLong returns the end of the run of short records that begins with seq.
func (j *Journal) lastBeforeLong(seq uint64) uint64 {
	for _, long := range j.mu.long {
		if long.seq >= seq {
			return long.seq - 1
		}
	}
	return j.mu.last
}

// fit finds how many of the records from first to most, with which queue begins, fill an entry.
func fit(queue []byte, first, most uint64) (size int, last uint64) {
	f := frame.Fields{Rest: queue}
	for last = first - 1; last < most; last++ {
		f.Bytes()
		end := len(queue) - len(f.Rest)
		if end > entry.MaxBody {
			break
		}
		size = end
	}
	return size, last
}

// Commit records that everything up to seq is safe, whoever wrote it.
func (j *Journal) Commit(seq uint64) {
	j.mu.Lock()
	from := j.committed.Load()
	if seq <= from {
		j.mu.Unlock()
		return
	}
	f := frame.Fields{Rest: j.mu.queue[j.mu.head:]}
	for ; from < seq && len(f.Rest) > 0; from++ {
		f.Bytes()
	}
	j.mu.head = len(j.mu.queue) - len(f.Rest)
	switch {
	case j.mu.head < len(f.Rest):
	case cap(j.mu.queue) > maxSpare:
		j.mu.queue, j.mu.head = frame.Append(nil, f.Rest), 0
	default:
		j.mu.queue, j.mu.head = append(j.mu.queue[:0], f.Rest...), 0
	}
	j.mu.last = max(j.mu.last, seq)
	j.committed.Store(seq)
	j.dropLong(seq)
	if !j.overfull() {
		j.makeRoom()
	}
	j.notifyAndUnlock(seq)
}

// dropLong forgets the long records up to seq.
func (j *Journal) dropLong(seq uint64) {
	for len(j.mu.long) > 0 && j.mu.long[0].seq <= seq {
		j.mu.longSum -= j.mu.long[0].size
		j.mu.long = slices.Delete(j.mu.long, 0, 1)
	}
}

// GiveUp ends the wait for every record appended so far: those that have not
// committed get the given fate.
func (j *Journal) GiveUp(fate Fate) {
	j.mu.Lock()
	if j.mu.fate != Void {
		j.mu.givenUp, j.mu.fate = j.mu.last, fate
	}
	j.makeRoom()
	j.notifyAndUnlock(j.mu.givenUp)
}

// Unblock wakes the writers that wait for room, so that they see that the master has changed.
func (j *Journal) Unblock() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.makeRoom()
}

func (j *Journal) makeRoom() {
	if j.mu.room != nil {
		close(j.mu.room)
		j.mu.room = nil
		j.full.Store(false)
	}
}

// notifyAndUnlock tells the waiters up to seq, outside the lock, since they write to sockets.
func (j *Journal) notifyAndUnlock(seq uint64) {
	if len(j.mu.waiters) == 0 {
		j.mu.Unlock()
		return
	}
	due, kept := j.mu.spare[:0], j.mu.waiters[:0]
	for _, w := range j.mu.waiters {
		if w.seq <= seq {
			due = append(due, w)
		} else {
			kept = append(kept, w)
		}
	}
	clear(j.mu.waiters[len(kept):])
	j.mu.waiters, j.mu.spare = kept, nil
	j.mu.Unlock()

	for _, w := range due {
		w.waiter.Settled()
	}
	clear(due)
	j.mu.Lock()
	j.mu.spare = due
	j.mu.Unlock()
}

// Fate says what became of record seq.
func (j *Journal) Fate(seq uint64) Fate {
	if seq <= j.committed.Load() {
		return Committed
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.fate(seq)
}

func (j *Journal) fate(seq uint64) Fate {
	switch {
	case seq <= j.committed.Load():
		return Committed
	case seq <= j.mu.givenUp:
		return j.mu.fate
	}
	return Pending
}

// Notify has w told when record seq is no longer pending. It returns false,
// and tells nobody, if that is so already.
func (j *Journal) Notify(seq uint64, w Waiter) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.fate(seq) != Pending {
		return false
	}
	j.mu.waiters = append(j.mu.waiters, waiting{seq, w})
	return true
}
