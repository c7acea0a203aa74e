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

// Dump implements core.Object.
func (s *stream) Dump(dst []byte) []byte { return s.dump(dst, true) }

func digest(it *core.Item) uint64 { return xxh3.Hash(it.Object().(*stream).dump(nil, false)) }

func (s *stream) dump(dst []byte, withSeen bool) []byte {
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
			if dst = wire.AppendBytes(dst, c.name); withSeen {
				dst = wire.AppendInt(dst, c.seen)
			}
			dst = wire.AppendInt(appendMaybe(dst, c.active), int64(c.pending.Len()))
			for p := range c.pending.Scan {
				dst = wire.AppendInt(wire.AppendInt(p.id.dump(dst), p.time), p.deliveries)
			}
		}
	}
	return dst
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
