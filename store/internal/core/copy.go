package core

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A Copy sends a live slot in pieces, and holds its lock for one piece at a time.
//
// It walks over the keys by cursor. A small value goes whole, and if it changes once the
// walk may have passed it, its key is queued to go again. A large value is followed, and goes
// in patches: see follow.go. A piece after which nothing is left to walk, queued or unpatched
// brings the receiver to the very state of the slot. Writers are paced so that one comes: see pace.go.

const (
	// PieceBytes is the usual size of a piece. With what goes around it, it fits one Raft entry.
	PieceBytes = 224 << 10

	// A value is large above one part in largeShare of a piece.
	largeShare = 8
	// The walk takes so many keys at a time as would fill a piece at scanBytes each.
	scanBytes = 4 << 10
	// A Copy that would hold more than backlogPieces of changes starts again, or the value that made them does.
	backlogPieces = 96
	// queuedSize is what a queued key takes besides its bytes.
	queuedSize = 64
)

// CopyOptions configure a Copy.
type CopyOptions struct {
	// PieceBytes is about how large a piece is, or 0 for the usual size. One element of a collection is never split.
	PieceBytes int
	// Whole says that all slots are being copied. Slot 0 then carries what lies outside the keys.
	Whole bool
}

func (o CopyOptions) pieceBytes() int { return cmp.Or(o.PieceBytes, PieceBytes) }
func (o CopyOptions) keysAtOnce() int { return max(o.pieceBytes()/scanBytes, 1) }

// Copy is one sending of a slot. Its slot's lock guards it.
type Copy struct {
	db       *DB
	realSlot int
	opts     CopyOptions
	parts    []*indexCopy // for the slot, and for its database if it has one
	pacer    pacer
}

// indexCopy is the part of a Copy that sends one slot, real or virtual.
type indexCopy struct {
	*Copy
	slot int
	next *indexCopy // of the same slot

	// first holds the steps with which the next piece begins, which depend on their order.
	first []byte

	cursor  uint64
	reached uint64 // the walk has seen no key whose hash has this prefix or a higher one
	walked  bool
	chosen  bool // it has no walk: see CopyChanges
	refs    []arena.Ref

	queue  []string
	queued map[string]struct{}

	followed map[string]*followed
	active   []*followed // those that need a patch

	sentImports bool // the slot has had an import, so each piece says how those stand

	backlog int     // the memory in the queue and in all Changes
	granted int     // the part of backlog that Include has added, which is no reason to start again
	covered float64 // the memory of the values that were sent, each counted once
}

// Piece describes what Copy.Next has appended.
type Piece struct {
	// Last says that the receiver now has the slot as it was after record AppliedSeq.
	// Further pieces bring it up to date again.
	Last       bool
	AppliedSeq uint64
	// Covered is about how much of the slot's memory the pieces so far stand for.
	Covered int64
}

// CopySlot starts a Copy, which must be closed.
func (db *DB) CopySlot(slot int, opts CopyOptions) *Copy { return db.startCopy(slot, opts, false) }

// CopyChanges starts a Copy for a receiver that has the slot already. It sends only the keys that change
// from now on, and those given to Include. But if it has to start again, it sends the whole slot.
func (db *DB) CopyChanges(slot int, opts CopyOptions) *Copy { return db.startCopy(slot, opts, true) }

func (db *DB) startCopy(slot int, opts CopyOptions, chosen bool) *Copy {
	opts.PieceBytes = opts.pieceBytes()
	c := &Copy{db: db, realSlot: slot, opts: opts}
	db.lockForReplication(lockOf(slot))
	defer db.unlock(lockOf(slot))
	for part := range withVirtual(slot) {
		s := db.slot(part)
		s.copies = &indexCopy{Copy: c, slot: part, next: s.copies}
		if chosen {
			s.copies.chosen, s.copies.walked, s.copies.reached = true, true, math.MaxUint64
		} else {
			s.copies.restart()
		}
		c.parts = append(c.parts, s.copies)
	}
	c.startPacing()
	return c
}

// Include has the Copy send keys of one of its slot's databases, as if they had changed.
func (c *Copy) Include(database int, keys []string) {
	part := c.parts[min(database, 1)]
	for batch := range slices.Chunk(keys, c.opts.keysAtOnce()) {
		c.db.lockForReplication(lockOf(c.realSlot))
		before := part.backlog
		for _, key := range batch {
			part.enqueue(arena.BytesOf(key))
		}
		part.granted += part.backlog - before
		c.db.unlock(lockOf(c.realSlot))
	}
}

// Close ends the Copy. It may be called again.
func (c *Copy) Close() {
	c.db.lockForReplication(lockOf(c.realSlot))
	defer c.db.unlock(lockOf(c.realSlot))
	for _, part := range c.parts {
		for link := &c.db.slot(part.slot).copies; *link != nil; link = &(*link).next {
			if *link == part {
				*link = part.next
				break
			}
		}
		part.restart() // to let go of the values
	}
	c.stopPacing()
}

// restart has the receiver empty the slot, and sends it from the start.
func (c *indexCopy) restart() {
	for _, f := range c.followed {
		f.follower.Stop()
	}
	c.first = append(c.first[:0], stepClear)
	c.cursor, c.reached, c.walked, c.chosen = 0, 0, false, false
	c.queue, c.queued, c.followed, c.active = nil, nil, nil, nil
	c.backlog, c.granted, c.covered = len(c.first), 0, 0
}

// Next appends the next piece to dst.
func (c *Copy) Next(dst []byte) ([]byte, Piece) {
	c.db.lockForReplication(lockOf(c.realSlot))
	defer c.db.unlock(lockOf(c.realSlot))
	start, last, covered := len(dst), true, 0.0
	dst = appendBySlot(dst, c.realSlot, func(dst []byte, slot int) []byte {
		part := c.parts[min(databaseOf(slot), 1)]
		dst = part.appendSteps(dst, start+c.opts.PieceBytes)
		last, covered = last && part.done(), covered+part.covered
		return dst
	})
	if last && c.opts.Whole && c.realSlot == 0 && c.db.annex != nil {
		dst = wire.AppendBytes(append(dst, stepAnnex), c.db.annex.Dump(nil))
	}
	if !last {
		c.db.noteCopying()
	}
	c.earn(len(dst) - start)
	return dst, Piece{Last: last, AppliedSeq: c.db.lastApplied(c.realSlot), Covered: min(int64(covered), c.bytes())}
}

// bytes returns the memory of all that is being copied.
func (c *Copy) bytes() int64 { return c.db.measureSlot(c.realSlot).Bytes }

func (c *indexCopy) done() bool { return c.walked && len(c.queue) == 0 && len(c.active) == 0 }

// appendSteps appends what is next, until dst is about end bytes long.
func (c *indexCopy) appendSteps(dst []byte, end int) []byte {
	dst = append(dst, c.first...)
	c.backlog -= len(c.first)
	c.first = nil

	dst = c.appendPatches(dst, end)
	for len(dst) < end && (len(c.queue) > 0 || !c.walked) {
		if len(c.queue) > 0 {
			dst = c.appendQueued(dst)
		} else {
			dst = c.appendWalked(dst)
		}
		dst = c.appendPatches(dst, end)
	}
	if c.sentImports = c.sentImports || c.db.hasImports(c.slot); c.sentImports {
		dst = c.db.appendImports(append(dst, stepImports), c.slot)
	}
	return dst
}

func (c *indexCopy) appendWalked(dst []byte) []byte {
	mem, s := c.db.memory.Load(), c.db.slot(c.slot)
	c.reached = max(c.reached, s.Reach(c.cursor))
	c.refs, c.cursor = s.Scan(mem, c.cursor, c.opts.keysAtOnce(), false, c.refs[:0])
	c.walked = c.cursor == 0
	for i := range c.refs {
		e := entryAt(mem, c.refs, i)
		if !c.isLarge(e) {
			c.covered += float64(c.sizeOf(e))
		}
		dst = c.appendKey(dst, e)
	}
	return dst
}

func (c *indexCopy) appendQueued(dst []byte) []byte {
	key := c.queue[0]
	c.queue[0], c.queue = "", c.queue[1:]
	delete(c.queued, key)
	c.backlog -= len(key) + queuedSize
	// A rename can bring a key here that lies ahead of the walk. It is left to the walk,
	// since its later changes are not queued, and the walk would miss its deletion.
	watched := c.followed[key] != nil || table.Reached(c.reached, table.Hash(arena.BytesOf(key)))
	if e := c.find(key); e != nil && watched {
		return c.appendKey(dst, e)
	}
	return wire.AppendBytes(append(dst, stepDelete), key)
}

func (c *indexCopy) find(key string) table.Entry {
	name := arena.BytesOf(key)
	e, _ := c.db.slot(c.slot).Find(c.db.memory.Load(), table.Hash(name), name)
	return e
}

// sizeOf is an entry's part of slotState.bytes.
func (c *indexCopy) sizeOf(e table.Entry) int {
	if e.Kind()&onHeap != 0 {
		return len(e) + c.db.stripe(c.slot).objects.of(e).size
	}
	return len(e)
}

func (c *indexCopy) isLarge(e table.Entry) bool {
	divisible := e.Kind()&onHeap != 0 || TypeID(e.Kind()) == String
	return divisible && c.sizeOf(e) > c.opts.PieceBytes/largeShare
}

func (c *indexCopy) frequencyOf(e table.Entry) byte {
	return byte(usage.Usage(e.Usage()).Frequency(usage.Clock{Tick: uint16(c.db.tick.Load())}))
}

// appendKey sends a small value, and begins to follow a large one.
func (c *indexCopy) appendKey(dst []byte, e table.Entry) []byte {
	if c.followed[string(e.Key())] != nil {
		return dst
	}
	st := c.db.stripe(c.slot)
	if !c.isLarge(e) {
		return append(st.appendEntry(append(dst, stepPut), e), c.frequencyOf(e))
	}
	f := &followed{key: string(e.Key()), changes: Changes{limit: c.opts.PieceBytes * backlogPieces / 2}}
	if e.Kind()&onHeap != 0 {
		f.follower = st.objects.of(e).object.Follow(&f.changes)
	} else {
		f.follower = &stringFollower{value: func() []byte { return c.find(f.key).Value() }}
	}
	if c.followed == nil {
		c.followed = map[string]*followed{}
	}
	c.followed[f.key] = f
	c.activate(f)
	return wire.AppendBytes(append(dst, stepDelete), f.key) // patches build on nothing
}

func (c *indexCopy) activate(f *followed) {
	if !f.active {
		f.active, c.active = true, append(c.active, f)
	}
}

// appendPatches patches the followed values until the piece is full.
func (c *indexCopy) appendPatches(dst []byte, end int) []byte {
	for len(c.active) > 0 && len(dst) < end {
		f := c.active[0]
		c.active[0], c.active, f.active = nil, c.active[1:], false
		if f.follower == nil {
			continue
		}
		if dst = c.appendPatch(dst, f, end); f.share < 1 {
			c.activate(f) // behind the others, whose changes must not pile up
		}
	}
	return dst
}

func (c *indexCopy) appendPatch(dst []byte, f *followed, end int) []byte {
	e := c.find(f.key)
	dst = wire.AppendInt(wire.AppendBytes(append(dst, stepPatch), f.key), e.Times().Deadline)
	dst = append(dst, c.frequencyOf(e), byte(e.Kind()&^onHeap))

	start, before := len(dst), f.share
	dst = append(dst, f.changes.steps...)
	c.backlog -= f.counted
	f.changes.steps, f.counted = nil, 0
	dst, f.share = f.follower.Next(dst, max(end-len(dst), len(f.key))) // or a long key would leave no room
	c.covered += (f.share - before) * float64(c.sizeOf(e))
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, wire.AppendInt(length[:0], int64(len(dst)-start))...)
}

// What follows is how a Copy hears of changes. Each takes the first indexCopy of a slot, which may be nil.

// keyChanged is called once a command has changed a key in any way.
func (c *indexCopy) keyChanged(key []byte) {
	for ; c != nil; c = c.next {
		cost := 0
		if f := c.followed[string(key)]; f != nil {
			cost = c.valueChanged(f)
		} else if table.Reached(c.reached, table.Hash(key)) {
			cost = c.enqueue(key)
		}
		c.spend(cost)
		if c.backlog-c.granted > c.opts.PieceBytes*backlogPieces {
			c.restart()
			c.pacer.restarts++
		}
	}
}

// valueChanged returns how many more bytes there are to send.
func (c *indexCopy) valueChanged(f *followed) int {
	_, isString := f.follower.(*stringFollower)
	if f.changes.lost || isString && !f.edited {
		return c.unfollow(f)
	}
	added := len(f.changes.steps) - f.counted
	f.counted, f.edited = len(f.changes.steps), false
	c.backlog += added
	c.activate(f)
	return added
}

// enqueue returns how many more bytes there are to send.
func (c *indexCopy) enqueue(key []byte) int {
	if _, known := c.queued[string(key)]; known {
		return 0
	}
	if c.queued == nil {
		c.queued = map[string]struct{}{}
	}
	name := string(key)
	c.queued[name], c.queue = struct{}{}, append(c.queue, name)
	c.backlog += len(key) + queuedSize
	if e := c.find(name); e != nil {
		return c.sizeOf(e)
	}
	return len(key)
}

// unfollow queues a followed key, to be sent anew.
func (c *indexCopy) unfollow(f *followed) int {
	f.follower.Stop()
	delete(c.followed, f.key)
	c.backlog -= f.counted
	f.follower, f.changes.steps = nil, nil
	return c.enqueue([]byte(f.key))
}

// valueGoes is called before a key's value is replaced or removed.
func (c *indexCopy) valueGoes(key []byte) {
	for ; c != nil; c = c.next {
		if f := c.followed[string(key)]; f != nil {
			c.spend(c.unfollow(f))
		}
	}
}

// valueMoves is called when a value gets another key in its slot. The receiver then renames what it has of it.
func (c *indexCopy) valueMoves(from, to []byte) {
	for ; c != nil; c = c.next {
		f := c.followed[string(from)]
		if f == nil {
			continue
		}
		before := len(c.first)
		c.first = wire.AppendBytes(wire.AppendBytes(append(c.first, stepRename), from), to)
		c.backlog += len(c.first) - before
		delete(c.followed, f.key)
		f.key, f.edited = string(to), true
		c.followed[f.key] = f
	}
}

// slotEmptied is called when a slot's last key has been removed. Its index has begun anew, in which a cursor means nothing.
func (c *indexCopy) slotEmptied() {
	for ; c != nil; c = c.next {
		if !c.chosen {
			c.restart()
		}
	}
}

// slotCleared is called when a slot has lost all its keys.
func (c *indexCopy) slotCleared() {
	for ; c != nil; c = c.next {
		c.restart()
	}
}
