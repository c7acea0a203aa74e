package stream

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A dump keeps the blocks as they are, since trimming with "~" depends on them:
//
//	stream:   last, maxDeleted, added, count, blocks, count, groups
//	block:    base, data
//	group:    name, last, read, count, consumers
//	consumer: name, seen, active, count, pending
//	pending:  id, time, deliveries
//
// That is version 1, which the first release reads. A stream with nacked entries or receipts goes on:
//
//	more:     2, then for each group a count and its nacked, then 0, or 1 and receipts
//	nacked:   id, deliveries, turn
//	receipts: seconds, most for a producer, added, duplicates, count, each receipt
//	receipt:  producer (empty for the same as before), name, id, turn
const dumpVersion = 2

// Dump implements core.Object.
func (s *stream) Dump(dst []byte) []byte { return s.dump(dst, true) }

func digest(it *core.Item) uint64 { return xxh3.Hash(it.Object().(*stream).dump(nil, false)) }

// dump leaves out what may differ between nodes, unless withLocal.
func (s *stream) dump(dst []byte, withLocal bool) []byte {
	dst = wire.AppendInt(s.maxDeleted.dump(s.last.dump(dst)), s.added)
	dst = wire.AppendInt(dst, int64(s.blocks.Len()))
	for b := range s.blocks.Scan {
		dst = wire.AppendBytes(b.base.dump(dst), b.data)
	}
	dst = wire.AppendInt(dst, int64(s.groups.Len()))
	for g := range s.groups.Scan {
		dst = appendMaybe(g.last.dump(wire.AppendBytes(dst, g.name)), g.read)
		dst = wire.AppendInt(dst, int64(g.consumers.Len()))
		for c := range g.consumers.Scan {
			if dst = wire.AppendBytes(dst, c.name); withLocal {
				dst = wire.AppendInt(dst, c.seen)
			}
			dst = wire.AppendInt(appendMaybe(dst, c.active), int64(c.pending.Len()))
			for p := range c.pending.Scan {
				dst = wire.AppendInt(wire.AppendInt(p.id.dump(dst), p.time), p.deliveries)
			}
		}
	}
	if s.needsVersion2() {
		dst = s.dumpMore(dst, withLocal)
	}
	return dst
}

func (s *stream) needsVersion2() bool {
	for g := range s.groups.Scan {
		if g.nacked > 0 {
			return true
		}
	}
	return s.receipts != nil
}

func needs(object core.Object) core.Features {
	if object.(*stream).needsVersion2() {
		return core.Streams2
	}
	return 0
}

func (s *stream) dumpMore(dst []byte, withLocal bool) []byte {
	dst = append(dst, dumpVersion)
	for g := range s.groups.Scan {
		dst = wire.AppendInt(dst, int64(g.nacked))
		for p := range g.pending.Scan {
			if !p.isNacked() {
				continue
			}
			if dst = wire.AppendInt(p.id.dump(dst), p.deliveries); withLocal {
				dst = wire.AppendInt(dst, p.turn)
			}
		}
	}
	if s.receipts == nil {
		return append(dst, 0)
	}
	dst = s.receipts.appendCounters(append(dst, 1), withLocal)
	dst = wire.AppendInt(dst, int64(s.receipts.byTurn.Len()))
	var before *producer
	for r := range s.receipts.byTurn.Scan {
		dst, before = r.dump(dst, before), r.producer
	}
	return dst
}

func (all *receipts) appendCounters(dst []byte, withLocal bool) []byte {
	dst = wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, all.limits.Seconds), all.limits.MaxSize), all.added)
	if withLocal {
		dst = wire.AppendInt(dst, all.duplicates)
	}
	return dst
}

// dump is given the producer of the receipt before it, if any.
func (r *receipt) dump(dst []byte, before *producer) []byte {
	name := r.producer.name
	if r.producer == before {
		name = ""
	}
	return wire.AppendInt(r.id.dump(wire.AppendBytes(wire.AppendBytes(dst, name), r.name)), r.turn)
}

// appendMaybe appends a number that may be unknown.
func appendMaybe(dst []byte, n int64) []byte { return binary.AppendUvarint(dst, uint64(n)+1) }

func loadMaybe(r *wire.Reader) int64 {
	n := int64(r.Uint() - 1)
	if n < unknown {
		r.Fail()
	}
	return n
}

func load(dump []byte) (core.Object, error) {
	r, s := &wire.Reader{Rest: dump}, newStream()
	s.last, s.maxDeleted, s.added = loadID(r), loadID(r), r.Int()
	var after id
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		b := loadBlock(r, after)
		s.addBlock(b)
		after = b.last
	}
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		s.loadGroup(r)
	}
	if r.More() {
		s.loadMore(r)
	}
	if r.Err != nil || r.More() || s.last.less(after) || s.added < s.length {
		return nil, wire.ErrDamaged
	}
	s.findFirst()
	return s, nil
}

func (s *stream) loadGroup(r *wire.Reader) {
	name := r.Bytes()
	if s.group(name) != nil {
		r.Fail()
	}
	g := s.addGroup(name, loadID(r), loadMaybe(r))
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		if name = r.Bytes(); g.consumer(name) != nil {
			r.Fail()
		}
		c := s.addConsumer(g, name, r.Int())
		c.active = loadMaybe(r)
		for n := r.Int(); n > 0 && r.Err == nil; n-- {
			at := loadID(r)
			if g.pendingAt(at) != nil {
				r.Fail()
			}
			s.setDelivery(g, s.assign(g, c, at), r.Int(), r.Int())
		}
	}
}

func (s *stream) loadMore(r *wire.Reader) {
	if r.Byte() != dumpVersion {
		r.Fail()
	}
	for g := range s.groups.Scan {
		for n := r.Int(); n > 0 && r.Err == nil; n-- {
			at := loadID(r)
			if g.pendingAt(at) != nil {
				r.Fail()
			}
			s.nack(g, at, r.Int(), r.Int())
		}
	}
	if r.Byte() == 0 {
		return
	}
	s.loadReceiptCounters(r)
	var before *producer
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		before = s.loadReceipt(r, before)
	}
	for loaded := range s.receipts.byTurn.Scan {
		if loaded.turn >= s.receipts.added {
			r.Fail()
		}
	}
}

// maxReceiptsAdded is the most that a stream from outside may claim, so that turns never run out.
const maxReceiptsAdded = 1 << 62

func (s *stream) loadReceiptCounters(r *wire.Reader) {
	limits := core.Idempotency{Seconds: r.Int(), MaxSize: r.Int()}
	if s.receipts == nil {
		s.receipts = newReceipts(limits)
	}
	s.receipts.limits, s.receipts.added, s.receipts.duplicates = limits, r.Int(), r.Int()
	if !Allows(limits) || s.receipts.added > maxReceiptsAdded {
		r.Fail()
	}
}

// loadReceipt is given the producer of the receipt before it, if any, and returns its own.
func (s *stream) loadReceipt(r *wire.Reader, before *producer) *producer {
	producerName := r.Bytes()
	loaded := &receipt{producer: before, name: string(r.Bytes()), id: loadID(r), turn: r.Int()}
	if s.receipts != nil && len(producerName) > 0 {
		loaded.producer = s.receipts.producer(producerName)
	}
	if r.Err != nil || loaded.producer == nil || !s.receipts.hasRoomFor(loaded) {
		r.Fail()
		return nil
	}
	s.addReceipt(loaded)
	return loaded.producer
}
