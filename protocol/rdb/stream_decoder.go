package rdb

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/packed"
)

// A node of a stream is an id, its base, and a listpack:
//
//	header: entries, deleted entries, count of names, the names of the first entry's fields, 0
//	entry:  flags, the id less the base (2 items), then values, or a count and names and values; then how many items that was
const (
	entryDeleted   = 1
	entrySameNames = 2

	idSize = 16

	// unknown stands for a count that cannot be told, or a time that never was.
	unknown = -1
	// defaultIdempotency is both limits of a stream in Redis, unless they were set.
	defaultIdempotency = 100
)

func (a ID) less(b ID) bool { return a.Ms < b.Ms || a.Ms == b.Ms && a.Seq < b.Seq }

// extent is what the oldest form knows of a stream.
type extent struct {
	entries     int64
	first, last ID // of the first entry, and of the last ever added
}

func (x *extent) add(entry ID) {
	if x.entries++; x.entries == 1 {
		x.first = entry
	}
}

// entriesRead is what Redis assumes of a group in the oldest form, which does not say.
func (x *extent) entriesRead(delivered ID) int64 {
	switch {
	case x.entries == 0, delivered.less(x.first):
		return 0
	case delivered == x.last:
		return x.entries
	case delivered == x.first:
		return 1
	}
	return unknown
}

type streamDecoder struct {
	*decoder
	extent
	form form

	// The node that is being read.
	base          ID
	live, deleted int64 // entries that have yet to come
	names         [][]byte
	nameDigits    []packed.Digits

	// The entry that is being read.
	fields      [][]byte
	fieldDigits []packed.Digits
}

func (d *streamDecoder) emitPart(e Element) {
	d.element = e
	d.emit()
}

func (d *streamDecoder) id() ID { return ID{d.length(), d.length()} }

func (d *streamDecoder) rawID() ID {
	return ID{bits.ReverseBytes64(d.Little(8)), bits.ReverseBytes64(d.Little(8))}
}

func (d *streamDecoder) count() int64 { return int64(min(d.length(), math.MaxInt64)) }

func (d *streamDecoder) read() {
	d.repeat(d.readNode)
	offset := d.Offset()
	info := Element{Part: StreamInfo, Count: d.count(), ID: d.id()}
	if !d.skipping() && info.Count != d.entries {
		d.failAt(offset, ErrDamaged, "a stream of %d entries claims to have %d", d.entries, info.Count)
	}
	if d.last = info.ID; d.form >= formStreamCounted {
		d.id() // that of the first entry
		info.MaxDeleted, info.Count = d.id(), d.count()
	}
	d.emitPart(info)
	d.repeat(d.readGroup)
	if d.form >= formStreamIdmp {
		d.readIdempotency()
	}
}

func (d *streamDecoder) readNode() {
	offset := d.Offset()
	if base := d.text(&d.name); len(base) == idSize {
		d.base = ID{binary.BigEndian.Uint64(base), binary.BigEndian.Uint64(base[8:])}
	} else if !d.skipping() {
		d.failAt(offset, ErrDamaged, "a stream's node has an id of %d bytes", len(base))
	}
	begun, before := false, d.entries
	d.unpack(packed.Listpack, func(c *packed.Cursor) {
		if begun {
			d.readEntry(c, d.entries == before)
		} else {
			d.readNodeHeader(c)
		}
		if begun = true; !c.More() && (d.live != 0 || d.deleted != 0) {
			c.Fail()
		}
	})
}

func (d *streamDecoder) readNodeHeader(c *packed.Cursor) {
	d.live, d.deleted = c.Int(), c.Int()
	d.names = d.names[:0]
	for i := range makeRoom(c, &d.nameDigits, c.Int()) {
		d.names = append(d.names, c.Text(&d.nameDigits[i]))
	}
	if c.Int() != 0 {
		c.Fail()
	}
}

// makeRoom prepares digits for n items, if the listpack can have so many. It returns n, or else 0.
func makeRoom(c *packed.Cursor, digits *[]packed.Digits, n int64) int {
	if n < 0 || n > int64(c.MostItems()) {
		c.Fail()
		return 0
	}
	*digits = slices.Grow((*digits)[:0], int(n))[:n]
	return int(n)
}

func (d *streamDecoder) readEntry(c *packed.Cursor, first bool) {
	flags := c.Int()
	e := Element{Part: StreamEntry, ID: ID{d.base.Ms + uint64(c.Int()), d.base.Seq + uint64(c.Int())}}
	d.fields = d.fields[:0]
	if flags&entrySameNames != 0 {
		for i := range makeRoom(c, &d.fieldDigits, int64(len(d.names))) {
			d.fields = append(d.fields, d.names[i], c.Text(&d.fieldDigits[i]))
		}
	} else {
		for i := range makeRoom(c, &d.fieldDigits, 2*c.Int()) {
			d.fields = append(d.fields, c.Text(&d.fieldDigits[i]))
		}
	}
	c.Int() // how many items that was
	if flags&entryDeleted != 0 {
		d.deleted--
		return
	}
	if e.Fields = d.fields; first {
		e.Count = 1
	}
	d.live--
	d.add(e.ID)
	if !c.Failed() {
		d.emitPart(e)
	}
}

func (d *streamDecoder) readGroup() {
	group := Element{Part: Group, Name: d.text(&d.name), ID: d.id()}
	if d.form >= formStreamCounted {
		group.Count = int64(d.length())
	} else {
		group.Count = d.entriesRead(group.ID)
	}
	d.emitPart(group)
	d.repeat(func() {
		d.emitPart(Element{Part: Pending, ID: d.rawID(), Time: d.milliseconds(), Count: d.count()})
	})
	d.repeat(d.readConsumer)
	if d.form >= formStreamNacked {
		d.repeat(func() { d.emitPart(Element{Part: Nacked, ID: d.rawID()}) })
	}
}

func (d *streamDecoder) readConsumer() {
	consumer := Element{Part: Consumer, Name: d.text(&d.name), Time: d.milliseconds()}
	if consumer.Active = consumer.Time; d.form >= formStreamActive {
		consumer.Active = d.milliseconds()
	}
	d.emitPart(consumer)
	d.repeat(func() { d.emitPart(Element{Part: Owned, ID: d.rawID()}) })
}

func (d *streamDecoder) readIdempotency() {
	e := Element{Part: Idempotency, Seconds: d.count(), MaxSize: d.count()}
	used := e.Seconds != defaultIdempotency || e.MaxSize != defaultIdempotency
	d.repeat(func() {
		used = true
		d.emitPart(Element{Part: Producer, Name: d.text(&d.name)})
		d.repeat(func() { d.emitPart(Element{Part: Receipt, Name: d.text(&d.name), ID: d.id()}) })
	})
	if e.Count, e.Duplicates = d.count(), d.count(); used || e.Count != 0 || e.Duplicates != 0 {
		d.emitPart(e)
	}
}
