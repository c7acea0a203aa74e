package core

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Copy ends only if it sends faster than its slot changes. So each piece earns the slot's
// writers half its size in credit, each write spends what it adds to the sending, and writers
// wait while they are in debt.
//
// No client should wait for long, so debt is forgiven beyond a few pieces, and nobody waits for
// a Copy that has stalled. That could keep a Copy from ending, as when one large value is replaced
// over and over. So both limits grow each time that it has sent the slot's size once more.
const (
	creditPieces = 8
	debtPieces   = 1
	firstStall   = 30 * time.Millisecond
	maxRounds    = 6
)

// pacer is a Copy's account with its writers. The slot's lock guards it.
type pacer struct {
	credit   int64
	sent     int64
	size     int64 // of the slot, when the Copy began
	bytes    int64 // of the slot, at its last change
	restarts int
	earned   time.Time // when the last piece was made
}

// brakes holds what the writers of each slot wait for.
type brakes struct {
	count atomic.Int32 // of held, so that writers need no lock while there is none

	mu   sync.Mutex // taken after any slot's lock
	held map[*Copy]brake
}

type brake struct {
	lifted chan struct{}
	stall  *time.Timer
}

func (c *Copy) startPacing() {
	piece, bytes := int64(c.opts.PieceBytes), c.bytes()
	c.pacer = pacer{credit: creditPieces * piece, size: max(bytes, creditPieces*piece), bytes: bytes, earned: time.Now()}
}

func (c *Copy) stopPacing() { c.db.brakes.lift(c) }

// rounds is how many times the Copy has sent its slot, or has had to start again.
func (c *Copy) rounds() int { return min(int(c.pacer.sent/c.pacer.size)+c.pacer.restarts, maxRounds) }

// stallLimit is for how long after a piece writers wait for the next.
func (c *Copy) stallLimit() time.Duration { return firstStall << max(c.rounds()-1, 0) }

// spend accounts for a write, which has added cost bytes to the queue or to a value's changes.
func (c *Copy) spend(cost int) {
	p, bytes := &c.pacer, c.bytes()
	growth := bytes - p.bytes // which the walk has yet to send, if it is not in cost
	maxDebt := debtPieces * int64(c.opts.PieceBytes) << (3 * max(c.rounds()-1, 0))
	p.bytes, p.credit = bytes, max(p.credit-max(int64(cost), growth), -maxDebt)
	if p.credit >= 0 {
		return
	}
	if left := c.stallLimit() - time.Since(p.earned); left > 0 {
		c.db.brakes.hold(c, left)
	}
}

// earn accounts for a piece.
func (c *Copy) earn(size int) {
	p := &c.pacer
	p.sent, p.earned = p.sent+int64(size), time.Now()
	if p.credit = min(p.credit+int64(size)/2, creditPieces*int64(c.opts.PieceBytes)); p.credit >= 0 {
		c.db.brakes.lift(c)
	} else {
		c.db.brakes.hold(c, c.stallLimit())
	}
}

// hold has a Copy's writers wait, for no longer than limit from now.
func (b *brakes) hold(c *Copy, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, ok := b.held[c]; ok {
		held.stall.Reset(limit)
		return
	}
	if b.held == nil {
		b.held = map[*Copy]brake{}
	}
	b.held[c] = brake{make(chan struct{}), time.AfterFunc(limit, func() { b.lift(c) })}
	b.count.Add(1)
}

func (b *brakes) lift(c *Copy) {
	if b.count.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, ok := b.held[c]; ok {
		held.stall.Stop()
		close(held.lifted)
		delete(b.held, c)
		b.count.Add(-1)
	}
}

// Pace returns nil if a slot may be written now. Otherwise a Copy is behind, and the writer
// should wait for the channel, holding no lock, and then write. A negative slot stands for any.
func (db *DB) Pace(slot int) <-chan struct{} {
	b := &db.brakes
	if b.count.Load() == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for c, held := range b.held {
		if slot < 0 || c.realSlot == slot {
			return held.lifted
		}
	}
	return nil
}
