package stream

import (
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// patch reads what a follower wrote.
func patch(old core.Object, data []byte) (core.Object, error) {
	s, _ := old.(*stream)
	if s == nil {
		s = newStream()
	}
	r := &wire.Reader{Rest: data}
	var before *producer
	var last lastNamed
	for r.More() {
		switch step := r.Byte(); {
		case step < stepGroup:
			s.takeEntryStep(step, r)
		case step < stepReceiptCounters:
			s.takeGroupStep(step, r, &last)
		case step == stepReceipt:
			before = s.loadReceipt(r, before)
		default:
			s.takeReceiptsStep(step, r)
			before = nil
		}
	}
	if r.Err != nil || s.added < s.length || s.tail != nil && s.last.less(s.tail.last) {
		return nil, wire.ErrDamaged
	}
	s.findFirst()
	return s, nil
}

func (s *stream) takeEntryStep(step byte, r *wire.Reader) {
	switch step {
	case stepBlock:
		if ahead := *r; s.tail != nil && s.tail.base == loadID(&ahead) {
			s.dropBlock(s.tail)
		}
		var after id
		if s.tail != nil {
			after = s.tail.last
		}
		if b := loadBlock(r, after); r.Err == nil {
			s.addBlock(b)
		}
	case stepDropBlock:
		if b, found := s.blocks.Get(&block{base: loadID(r)}); found {
			s.dropBlock(b)
		}
	case stepRemove:
		if e, b := s.find(loadID(r)); b != nil {
			s.removeFrom(b, e)
		} else {
			r.Fail()
		}
	case stepCounters:
		s.last, s.maxDeleted, s.added = loadID(r), loadID(r), r.Int()
	default:
		r.Fail()
	}
}

// lastNamed is the group and the consumer of the step before, or nil. Most steps name the same again, and a lookup makes garbage.
type lastNamed struct {
	group    *group
	consumer *consumer
}

func (s *stream) takeGroupStep(step byte, r *wire.Reader, last *lastNamed) {
	if name := r.Bytes(); last.group == nil || last.group.name != string(name) {
		if *last = (lastNamed{group: s.group(name)}); last.group == nil {
			last.group = s.addGroup(name, id{}, unknown)
		}
	}
	g := last.group
	switch step {
	case stepGroup:
		g.last, g.read = loadID(r), loadMaybe(r)
	case stepDropGroup:
		s.dropGroup(g)
		*last = lastNamed{}
	case stepConsumer:
		c, _ := s.meet(g, r.Bytes(), 0)
		c.seen, c.active = r.Int(), loadMaybe(r)
	case stepDropConsumer:
		if c := g.consumer(r.Bytes()); c != nil {
			s.dropConsumer(g, c)
			last.consumer = nil
		}
	case stepPending:
		if name := r.Bytes(); last.consumer == nil || last.consumer.name != string(name) {
			if last.consumer = g.consumer(name); last.consumer == nil {
				last.consumer, _ = s.meet(g, name, 0)
			}
		}
		p := s.assign(g, last.consumer, loadID(r))
		s.setDelivery(g, p, r.Int(), r.Int())
	case stepNacked:
		s.nack(g, loadID(r), r.Int(), r.Int())
	case stepAcknowledge:
		if p := g.pendingAt(loadID(r)); p != nil {
			s.acknowledge(g, p)
		} else {
			r.Fail()
		}
	default:
		r.Fail()
	}
}

func (s *stream) takeReceiptsStep(step byte, r *wire.Reader) {
	switch {
	case step == stepReceiptCounters:
		s.loadReceiptCounters(r)
	case step == stepDropReceipts && s.receipts != nil:
		s.dropReceipts()
	case step == stepDropReceipt && s.receipts != nil:
		if old, found := s.receipts.byAge.Get(&receipt{id: loadID(r), turn: r.Int()}); found {
			s.dropReceipt(old)
		} else {
			r.Fail()
		}
	default:
		r.Fail()
	}
}
