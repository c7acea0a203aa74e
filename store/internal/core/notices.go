package core

import (
	"encoding/binary"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

// Changes and events wait for their unit's sequence number. One command may make
// millions, so they are packed, in chunks that are never copied to grow.
const noticeChunk = 64 << 10

// A notice is its kind, a detail, a slot (2 bytes), and a key behind its length.
type noticeKind byte

const (
	noticeChange  noticeKind = iota // the detail is the Cause
	noticeEvent                     // the detail is a place in notices.events
	noticeCleared                   // the slot may be ManySlots
	noticeFlushed                   // a database stands in place of the slot
	noticeCall                      // of the next in notices.calls
	noticeRead                      // for OnRead

	maxNoticeHead = 16
)

// noticeHead is all of a notice but its key.
type noticeHead uint32

func (h noticeHead) kind() noticeKind { return noticeKind(h) }
func (h noticeHead) detail() byte     { return byte(h >> 8) }
func (h noticeHead) slot() int        { return int(int16(h >> 16)) }

// nextNotice cuts the first notice off a chunk.
func nextNotice(chunk []byte) (head noticeHead, key, rest []byte) {
	length, size := binary.Uvarint(chunk[4:])
	rest = chunk[4+size:]
	return noticeHead(binary.LittleEndian.Uint32(chunk)), rest[:length:length], rest[length:]
}

type notices struct {
	full     [][]byte // the chunks before last
	fullSize int
	last     []byte
	events   []string // each name once; all commands together have fewer than 256
	calls    []func(in Journal, seq uint64)
	muted    bool
	noEvents bool
}

func (n *notices) add(kind noticeKind, detail byte, slot int, key []byte) {
	if n.muted {
		return
	}
	if need := maxNoticeHead + len(key); len(n.last) >= noticeChunk/2 && need > cap(n.last)-len(n.last) {
		n.full, n.fullSize = append(n.full, n.last), n.fullSize+cap(n.last)
		n.last = make([]byte, 0, max(need, noticeChunk))
	}
	head := uint32(kind) | uint32(detail)<<8 | uint32(slot)<<16
	n.last = wire.AppendBytes(binary.LittleEndian.AppendUint32(n.last, head), key)
}

func (n *notices) addEvent(event string, slot int, key []byte) {
	if n.noEvents {
		return
	}
	i := slices.Index(n.events, event)
	if i < 0 {
		i, n.events = len(n.events), append(n.events, event)
	}
	n.add(noticeEvent, byte(i), slot, key)
}

func (n *notices) addCall(call func(in Journal, seq uint64)) {
	n.calls = append(n.calls, call)
	n.add(noticeCall, 0, 0, nil)
}

func (n *notices) size() int {
	const callSize = 8
	return n.fullSize + cap(n.last) + callSize*cap(n.calls)
}

// noteReads is noteRead for the keys that a command names. As in Redis, they count even if it has failed.
func (tx *Tx) noteReads(cmd *Command, args [][]byte) {
	indexes := cmd.KeyIndexes(tx.indexes[:0], args)
	tx.indexes = trimmed(indexes, maxIdleItems)
	for _, i := range indexes {
		slot := tx.frame.slot
		if slot < 0 {
			slot = tx.SlotOf(args[i])
		}
		tx.noteRead(slot, args[i])
	}
}

// noteRead tells OnRead of a key, but not before the unit's earlier changes have been announced.
// An Observer would take those for changes to what was read, and stop watching the key.
func (tx *Tx) noteRead(slot int, key []byte) {
	if len(tx.notices.last) == 0 {
		tx.OnRead(realSlot(slot), key)
	} else {
		tx.notices.add(noticeRead, 0, slot, key)
	}
}

// announce delivers the unit's notices in order, and forgets them.
func (tx *Tx) announce(seq uint64) {
	n := &tx.notices
	calls := n.calls
	for _, chunk := range n.full {
		calls = tx.announceChunk(chunk, calls, seq)
	}
	tx.announceChunk(n.last, calls, seq)
	if o := tx.db.unitObserver; o != nil && o.Wanted() {
		o.Changed(tx.changes, tx.env.Journal, seq)
	}
	clear(n.calls)
	n.full, n.fullSize, n.events = nil, 0, n.events[:0]
	n.last, n.calls = trimmed(n.last, maxIdleKeyBytes), trimmed(n.calls, maxIdleItems)
}

// announceChunk returns the calls that are left for later chunks.
func (tx *Tx) announceChunk(chunk []byte, calls []func(Journal, uint64), seq uint64) []func(Journal, uint64) {
	in, shows := tx.env.Journal, seq
	if in != nil {
		shows = max(seq, tx.seen) // an event such as keymiss may tell of an earlier change
	}
	for len(chunk) > 0 {
		head, key, rest := nextNotice(chunk)
		chunk = rest
		detail, slot := head.detail(), head.slot()
		switch head.kind() {
		case noticeChange:
			// A refresh outlives the value that it is to replace, so expiry and eviction void nothing.
			if Cause(detail) == Written || Cause(detail) == Missing {
				tx.db.leases.Void(slot, key)
			}
			for _, o := range tx.db.observers {
				o.Changed(slot, key, Cause(detail), in, seq, tx.author(Cause(detail)))
			}
		case noticeEvent:
			if sub := tx.db.events.Load(); sub != nil {
				sub.send(tx.notices.events[detail], slot, key, in, shows)
			}
		case noticeCleared:
			tx.db.voidCleared(slot)
			for _, o := range tx.db.observers {
				o.Cleared(slot, in, seq)
			}
		case noticeFlushed:
			tx.announceFlush(slot, seq)
		case noticeRead:
			if tx.OnRead != nil { // the unit may have ended with CLIENT TRACKING OFF
				tx.OnRead(realSlot(slot), key)
			}
		case noticeCall:
			calls[0](in, max(seq, tx.seen))
			calls = calls[1:]
		}
	}
	return calls
}

// author returns the client to whom a change of the unit is due, or nil.
func (tx *Tx) author(cause Cause) *Tx {
	if tx.own || cause == Expired {
		return nil
	}
	return tx
}

// changes yields the changes among the unit's notices.
func (tx *Tx) changes(yield func(Change) bool) {
	for _, chunk := range append(slices.Clip(tx.notices.full), tx.notices.last) {
		for len(chunk) > 0 {
			head, key, rest := nextNotice(chunk)
			chunk = rest
			cause := Cause(head.detail())
			if head.kind() == noticeChange && !yield(Change{head.slot(), key, cause, tx.author(cause)}) {
				return
			}
		}
	}
}
