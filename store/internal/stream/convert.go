package stream

import (
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// This file converts a stream to and from the parts that Redis's format has. Blocks keep their
// bounds, on which trimming with "~" depends, but lose their removed entries.

func (a id) export() rdb.ID { return rdb.ID{Ms: a.ms, Seq: a.seq} }

func importID(a rdb.ID) id { return id{a.Ms, a.Seq} }

// exporter yields a stream's parts. Each of its methods reports whether more are wanted.
type exporter struct {
	yield   func(*rdb.Element, error) bool
	element rdb.Element
	fields  [][]byte
}

func elements(it *core.Item) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		(&exporter{yield: yield}).stream(it.Object().(*stream))
	}
}

func (x *exporter) part(e rdb.Element) bool {
	x.element = e
	return x.yield(&x.element, nil)
}

// each reports whether visit has accepted all items of a scan.
func each[T any](scan func(func(T) bool), visit func(T) bool) bool {
	for item := range scan {
		if !visit(item) {
			return false
		}
	}
	return true
}

func (x *exporter) stream(s *stream) bool {
	info := rdb.Element{Part: rdb.StreamInfo, ID: s.last.export(), MaxDeleted: s.maxDeleted.export(), Count: s.added}
	return each(s.blocks.Scan, x.block) && x.part(info) && each(s.groups.Scan, x.group) && x.receipts(s.receipts)
}

func (x *exporter) block(b *block) bool {
	startsNode := int64(1)
	for c := b.cursor(); c.next(); {
		if !c.isLive() {
			continue
		}
		x.fields = c.appendPairs(x.fields[:0])
		if !x.part(rdb.Element{Part: rdb.StreamEntry, ID: c.id.export(), Fields: x.fields, Count: startsNode}) {
			return false
		}
		startsNode = 0
	}
	return true
}

func (e *entry) appendPairs(pairs [][]byte) [][]byte {
	body, shared := wire.Reader{Rest: e.body}, wire.Reader{Rest: e.names}
	names := &body
	if *e.flags&sameNames != 0 {
		names = &shared
	}
	for range e.fields {
		pairs = append(pairs, names.Bytes(), body.Bytes())
	}
	return pairs
}

func (x *exporter) group(g *group) bool {
	return x.part(rdb.Element{Part: rdb.Group, Name: []byte(g.name), ID: g.last.export(), Count: g.read}) &&
		each(g.pending.Scan, x.pending) && each(g.consumers.Scan, x.consumer) && x.nacked(g)
}

func (x *exporter) pending(p *pending) bool {
	return x.part(rdb.Element{Part: rdb.Pending, ID: p.id.export(), Time: max(p.time, 0), Count: p.deliveries})
}

func (x *exporter) consumer(c *consumer) bool {
	owned := func(p *pending) bool { return x.part(rdb.Element{Part: rdb.Owned, ID: p.id.export()}) }
	return x.part(rdb.Element{Part: rdb.Consumer, Name: []byte(c.name), Time: c.seen, Active: c.active}) && each(c.pending.Scan, owned)
}

// nacked cannot go by the queue, which may lack some.
func (x *exporter) nacked(g *group) bool {
	if g.nacked == 0 {
		return true
	}
	inTurn := newTree(longestIdleFirst)
	for p := range g.pending.Scan {
		if p.isNacked() {
			inTurn.Set(p)
		}
	}
	return each(inTurn.Scan, func(p *pending) bool { return x.part(rdb.Element{Part: rdb.Nacked, ID: p.id.export()}) })
}

func (x *exporter) receipts(all *receipts) bool {
	if all == nil {
		return true
	}
	var last *producer
	receipt := func(r *receipt) bool {
		if r.producer != last && !x.part(rdb.Element{Part: rdb.Producer, Name: []byte(r.producer.name)}) {
			return false
		}
		last = r.producer
		return x.part(rdb.Element{Part: rdb.Receipt, Name: []byte(r.name), ID: r.id.export()})
	}
	return each(all.byTurn.Scan, receipt) && x.part(rdb.Element{
		Part: rdb.Idempotency, Seconds: all.limits.Seconds, MaxSize: all.limits.MaxSize, Count: all.added, Duplicates: all.duplicates,
	})
}

// builder is given the parts in their order, and trusts nothing else. What it builds must pass load, on replicas.
type builder struct {
	*stream
	group    *group
	consumer *consumer
	producer *producer
	unowned  map[id]delivery // the group's pending entries that are yet to be assigned
}

type delivery struct{ time, count, turn int64 }

func build(parts rdb.Elements, _ []byte) (core.Value, error) {
	b := builder{stream: newStream(), unowned: map[id]delivery{}}
	for e, err := range parts {
		if err != nil {
			return core.Value{}, err
		}
		if !b.take(e) {
			return core.Value{}, wire.ErrDamaged
		}
	}
	if len(b.unowned) > 0 {
		return core.Value{}, wire.ErrDamaged
	}
	return core.Value{ID: core.Stream, Object: b.stream}, nil
}

// take reports whether a part is sound.
func (b *builder) take(e *rdb.Element) bool {
	at := importID(e.ID)
	switch e.Part {
	case rdb.StreamEntry:
		return b.takeEntry(at, e.Fields, e.Count != 0)
	case rdb.StreamInfo:
		top := b.last
		b.last, b.maxDeleted, b.added = at, importID(e.MaxDeleted), e.Count
		return !at.less(top) && b.added >= b.length
	case rdb.Group:
		isNew := b.stream.group(e.Name) == nil
		b.group = b.addGroup(e.Name, at, max(e.Count, unknown))
		return isNew && len(b.unowned) == 0
	case rdb.Pending:
		_, twice := b.unowned[at]
		b.unowned[at] = delivery{time: max(e.Time, 0), count: e.Count, turn: int64(len(b.unowned)) + 1}
		return !twice
	case rdb.Consumer:
		isNew := b.group.consumer(e.Name) == nil
		b.consumer = b.addConsumer(b.group, e.Name, max(e.Time, 0))
		b.consumer.active = max(e.Active, unknown)
		return isNew
	case rdb.Owned, rdb.Nacked:
		return b.takeOwner(at, e.Part == rdb.Nacked)
	}
	return b.takeIdempotency(e)
}

func (b *builder) takeEntry(at id, pairs [][]byte, startsBlock bool) bool {
	if !b.last.less(at) || len(pairs) == 0 {
		return false
	}
	if startsBlock || !b.tail.hasRoom(pairs) {
		b.startBlock(at, pairs)
	}
	b.addToTail(at, pairs)
	return true
}

func (b *builder) takeOwner(at id, nacked bool) bool {
	d, found := b.unowned[at]
	if !found {
		return false
	}
	if delete(b.unowned, at); nacked {
		b.nack(b.group, at, d.count, b.group.lastTurn+1)
	} else {
		b.enqueue(b.group, b.assign(b.group, b.consumer, at), d.time, d.count, d.turn)
	}
	return true
}

// takeIdempotency keeps receipts under the widest limits, since their own come last.
func (b *builder) takeIdempotency(e *rdb.Element) bool {
	if b.receipts == nil {
		b.receipts = newReceipts(core.Idempotency{Seconds: durationOption.most, MaxSize: maxSizeOption.most})
	}
	all := b.receipts
	switch e.Part {
	case rdb.Producer:
		b.producer = all.producer(e.Name)
		return len(e.Name) > 0
	case rdb.Receipt:
		r := &receipt{producer: b.producer, name: string(e.Name), id: importID(e.ID), turn: all.added}
		if !all.hasRoomFor(r) {
			return false
		}
		b.addReceipt(r)
		all.added++
		return true
	}
	all.limits = core.Idempotency{Seconds: e.Seconds, MaxSize: e.MaxSize}
	all.added, all.duplicates = max(all.added, e.Count), e.Duplicates
	fits := func(p *producer) bool { return p.count <= e.MaxSize }
	return Allows(all.limits) && all.added <= maxReceiptsAdded && each(all.producers.Scan, fits)
}
