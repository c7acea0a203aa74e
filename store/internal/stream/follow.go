package stream

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A stream is copied by rising id: its blocks, then each group's pending entries, then its receipts. Every patch
// ends with the groups that have moved on and the consumers that were met since the last, and the stream's counters.
// A step that names a group or a consumer creates it if need be.
const (
	stepBlock        = iota + 1 // base, data; it replaces the last block if that has the same base
	stepDropBlock               // base, which may be gone
	stepRemove                  // id
	stepCounters                // last, maxDeleted, added
	stepGroup                   // group, last, read
	stepDropGroup               // group
	stepConsumer                // group, consumer, seen, active
	stepDropConsumer            // group, consumer
	stepPending                 // group, consumer, id, time, deliveries
	stepAcknowledge             // group, id
	stepNacked                  // group, id, deliveries, turn

	stepReceiptCounters // seconds, most for a producer, added, duplicates
	stepReceipt         // as in a dump
	stepDropReceipt     // id, turn
	stepDropReceipts    // nothing
)

type follower struct {
	of      *stream
	changes *core.Changes

	// The receiver has the blocks whose bases are up to sent, and perhaps an old form of one up to begun.
	sent, begun id
	entries     int64         // that were sent, for the share
	pendingSent map[*group]id // the last of each group that has had any sent
	placeSent   map[*group]groupPlace
	met         map[*consumer]*group
	receiptSent *receipt // the last, or nil
}

// groupPlace is how far a group has read.
type groupPlace struct {
	last id
	read int64
}

// followers are those of one stream. Their methods are called as it changes.
type followers []*follower

// Follow implements core.Object.
func (s *stream) Follow(changes *core.Changes) core.Follower {
	f := &follower{of: s, changes: changes, pendingSent: map[*group]id{}, placeSent: map[*group]groupPlace{}, met: map[*consumer]*group{}}
	for g := range s.groups.Scan {
		for c := range g.consumers.Scan {
			f.met[c] = g
		}
	}
	s.followers = append(s.followers, f)
	return f
}

func (f *follower) Stop() {
	f.of.followers = slices.DeleteFunc(f.of.followers, func(other *follower) bool { return other == f })
}

func (f *follower) Next(dst []byte, room int) ([]byte, float64) {
	s, end := f.of, len(dst)+max(room, 1)
	dst, all := f.appendBlocks(dst, end)
	total := s.length
	for g := range s.groups.Scan {
		if total += int64(g.pending.Len()); all {
			dst, all = f.appendPending(dst, end, g)
		}
	}
	if s.receipts != nil {
		room := end - len(dst)
		dst = s.receipts.appendCounters(append(dst, stepReceiptCounters), true)
		end = len(dst) + room // the counters must not crowd out the receipts
		if total += int64(s.receipts.byTurn.Len()); all {
			dst, all = f.appendReceipts(dst, end)
		}
	}
	dst = f.appendGroups(dst) // after the pending entries, whose room they might fill
	for c, g := range f.met {
		dst = appendMaybe(wire.AppendInt(appendStep(dst, stepConsumer, g.name, c.name), c.seen), c.active)
	}
	clear(f.met)
	dst = wire.AppendInt(s.maxDeleted.dump(s.last.dump(append(dst, stepCounters))), s.added)
	if all {
		return dst, 1
	}
	return dst, float64(min(f.entries, total)) / float64(total+1)
}

// appendBlocks sends at least one block if any is left, so an old form of the last does not outlive a patch.
func (f *follower) appendBlocks(dst []byte, end int) (patch []byte, all bool) {
	all = true
	f.of.blocks.Ascend(&block{base: f.sent}, func(b *block) bool {
		if b.base == f.sent {
			return true
		}
		if all = len(dst) < end; all {
			dst = wire.AppendBytes(b.base.dump(append(dst, stepBlock)), b.data)
			f.sent, f.entries = b.base, f.entries+int64(b.live)
		}
		return all
	})
	if f.begun.less(f.sent) {
		f.begun = f.sent
	}
	return dst, all
}

func (f *follower) appendPending(dst []byte, end int, g *group) (patch []byte, all bool) {
	all = true
	g.pending.Ascend(&pending{id: f.pendingSent[g]}, func(p *pending) bool {
		if f.hasSent(g, p) {
			return true
		}
		if all = len(dst) < end; all {
			dst = p.appendStep(dst, g)
			f.pendingSent[g] = p.id
			f.entries++
		}
		return all
	})
	return dst, all
}

func (f *follower) appendReceipts(dst []byte, end int) (patch []byte, all bool) {
	all = true
	var before *producer
	f.of.receipts.byTurn.Ascend(cmp.Or(f.receiptSent, &receipt{producer: new(producer)}), func(r *receipt) bool {
		if f.hasSentReceipt(r) {
			return true
		}
		if all = len(dst) < end; all {
			dst, before = r.dump(append(dst, stepReceipt), before), r.producer
			f.receiptSent = r
			f.entries++
		}
		return all
	})
	return dst, all
}

func (f *follower) hasSentReceipt(r *receipt) bool {
	return f.receiptSent != nil && !byTurn(f.receiptSent, r)
}

func (f *follower) appendGroups(dst []byte) []byte {
	for g := range f.of.groups.Scan {
		place := groupPlace{g.last, g.read}
		if sent, known := f.placeSent[g]; !known || sent != place {
			dst = appendMaybe(g.last.dump(appendStep(dst, stepGroup, g.name)), g.read)
			f.placeSent[g] = place
		}
	}
	return dst
}

func (f *follower) hasSent(g *group, p *pending) bool {
	last, begun := f.pendingSent[g]
	return begun && !last.less(p.id)
}

func appendStep(dst []byte, step byte, names ...string) []byte {
	dst = append(dst, step)
	for _, name := range names {
		dst = wire.AppendBytes(dst, name)
	}
	return dst
}

func (p *pending) appendStep(dst []byte, g *group) []byte {
	if p.isNacked() {
		dst = p.id.dump(appendStep(dst, stepNacked, g.name))
		return wire.AppendInt(wire.AppendInt(dst, p.deliveries), p.turn)
	}
	dst = p.id.dump(appendStep(dst, stepPending, g.name, p.owner.name))
	return wire.AppendInt(wire.AppendInt(dst, p.time), p.deliveries)
}

// tailChanged has the last block sent again.
func (all followers) tailChanged(tail *block) {
	for _, f := range all {
		if !f.sent.less(tail.base) {
			f.sent = tail.base.prev()
		}
	}
}

func (all followers) blockDropped(b *block) {
	for _, f := range all {
		if !f.begun.less(b.base) {
			f.changes.Add(func(dst []byte) []byte { return b.base.dump(append(dst, stepDropBlock)) })
		}
	}
}

func (all followers) entryRemoved(b *block, at id) {
	for _, f := range all {
		if !f.sent.less(b.base) {
			f.changes.Add(func(dst []byte) []byte { return at.dump(append(dst, stepRemove)) })
		}
	}
}

func (all followers) groupDropped(g *group) {
	for _, f := range all {
		f.changes.Add(func(dst []byte) []byte { return appendStep(dst, stepDropGroup, g.name) })
		delete(f.pendingSent, g)
		delete(f.placeSent, g)
		for c := range g.consumers.Scan {
			delete(f.met, c)
		}
	}
}

// consumerMet is called before a consumer's times change, in the same command.
func (all followers) consumerMet(g *group, c *consumer) {
	for _, f := range all {
		f.met[c] = g
	}
}

func (all followers) consumerDropped(g *group, c *consumer) {
	for _, f := range all {
		f.changes.Add(func(dst []byte) []byte { return appendStep(dst, stepDropConsumer, g.name, c.name) })
		delete(f.met, c)
	}
}

func (all followers) pendingChanged(g *group, p *pending) {
	for _, f := range all {
		if f.hasSent(g, p) {
			f.changes.Add(func(dst []byte) []byte { return p.appendStep(dst, g) })
		}
	}
}

func (all followers) acknowledged(g *group, p *pending) {
	for _, f := range all {
		if f.hasSent(g, p) {
			f.changes.Add(func(dst []byte) []byte { return p.id.dump(appendStep(dst, stepAcknowledge, g.name)) })
		}
	}
}

func (all followers) receiptAdded(r *receipt) {
	for _, f := range all {
		if f.hasSentReceipt(r) {
			f.changes.Add(func(dst []byte) []byte { return r.dump(append(dst, stepReceipt), nil) })
		}
	}
}

func (all followers) receiptDropped(r *receipt) {
	for _, f := range all {
		if f.hasSentReceipt(r) {
			f.changes.Add(func(dst []byte) []byte { return wire.AppendInt(r.id.dump(append(dst, stepDropReceipt)), r.turn) })
		}
	}
}

func (all followers) receiptsDropped() {
	for _, f := range all {
		if f.receiptSent != nil {
			f.changes.Add(func(dst []byte) []byte { return append(dst, stepDropReceipts) })
			f.receiptSent = nil
		}
	}
}
