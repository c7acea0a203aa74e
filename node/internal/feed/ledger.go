package feed

import (
	"sync"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

const (
	// maxNoted bounds the memory of the names that a feed has yet to send.
	maxNoted = 32 << 20
	// nameBytes is about what a name takes besides its bytes.
	nameBytes = 64
)

// standing is how far a slot has come in a feed.
type standing uint8

const (
	absent  standing = iota
	waiting          // to be sent whole
	begun            // it is being sent whole, or has been and is followed
	lost             // and the client has yet to be told
)

// ledger knows what a feed owes its client. It does no I/O, and is safe for concurrent use.
type ledger struct {
	follows bool
	limit   int // of noted

	mu        sync.Mutex // taken after any slot's lock
	standings [slots.Count]standing
	waiters   int // how many slots are waiting
	cursor    int // where the search for the next of them begins
	lost      []int
	backlogs  map[int]*backlog
	queue     []*backlog // the same, oldest first
	noted     int        // the bytes in them
}

// backlog is the keys of a slot that have changed since they were sent.
type backlog struct {
	slot  int
	since time.Time
	names map[name]struct{}
	bytes int
}

type name struct {
	database int
	key      string
}

func newLedger(follows bool, limit int) *ledger {
	return &ledger{follows: follows, limit: limit, backlogs: map[int]*backlog{}}
}

// add has the slots sent whole, but for those that the feed has already.
func (l *ledger) add(r slots.Range) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for slot := r.First; slot <= r.Last; slot++ {
		if l.standings[slot] == absent {
			l.standings[slot] = waiting
			l.waiters++
		}
	}
}

// begin picks a slot to be sent whole.
func (l *ledger) begin() (slot int, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiters == 0 {
		return 0, false
	}
	for l.standings[l.cursor] != waiting {
		l.cursor = (l.cursor + 1) % slots.Count
	}
	l.standings[l.cursor] = begun
	l.waiters--
	return l.cursor, true
}

// finish says that a slot has been sent whole.
func (l *ledger) finish(slot int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.follows && l.standings[slot] == begun {
		l.standings[slot] = absent
	}
}

func (l *ledger) hasBegun(slot int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.standings[slot] == begun
}

// note has a key sent again. If there is no room for its name, its slot is lost.
func (l *ledger) note(slot, database int, key []byte) {
	if !l.follows {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.standings[slot] != begun {
		return
	}
	b := l.backlogs[slot]
	if b == nil {
		b = &backlog{slot: slot, since: time.Now()}
		l.backlogs[slot], l.queue = b, append(l.queue, b)
	}
	if _, known := b.names[name{database, string(key)}]; known {
		return
	}
	size := len(key) + nameBytes
	if l.noted+size > l.limit {
		l.loseSlot(slot)
		return
	}
	if b.names == nil {
		b.names = map[name]struct{}{}
	}
	b.names[name{database, string(key)}] = struct{}{}
	b.bytes, l.noted = b.bytes+size, l.noted+size
}

// oldest returns the slot that has waited longest for its changes to be sent, and since when.
func (l *ledger) oldest() (slot int, since time.Time, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) > 0 && len(l.queue[0].names) == 0 {
		delete(l.backlogs, l.queue[0].slot)
		l.queue[0], l.queue = nil, l.queue[1:]
	}
	if len(l.queue) == 0 {
		return 0, time.Time{}, false
	}
	return l.queue[0].slot, l.queue[0].since, true
}

// take returns the names of a slot's changed keys, and forgets them.
func (l *ledger) take(slot int) map[name]struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	names := l.empty(slot)
	if len(l.queue) > 0 && l.queue[0].slot == slot { // a slot that changes at once must go to the back
		delete(l.backlogs, slot)
		l.queue[0], l.queue = nil, l.queue[1:]
	}
	return names
}

// empty leaves the slot's backlog in the queue, for oldest to remove.
func (l *ledger) empty(slot int) (names map[name]struct{}) {
	if b := l.backlogs[slot]; b != nil {
		l.noted -= b.bytes
		names, b.names, b.bytes = b.names, nil, 0
	}
	return names
}

// lose gives up the slots that match.
func (l *ledger) lose(match func(slot int) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for slot, s := range &l.standings {
		if (s == waiting || s == begun) && match(slot) {
			l.loseSlot(slot)
		}
	}
}

func (l *ledger) loseSlot(slot int) {
	if l.standings[slot] == waiting {
		l.waiters--
	}
	l.standings[slot], l.lost = lost, append(l.lost, slot)
	l.empty(slot)
}

// settle returns the slots that are lost, which may then be added again.
func (l *ledger) settle() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	gone := l.lost
	for _, slot := range gone {
		l.standings[slot] = absent
	}
	l.lost = nil
	return gone
}
