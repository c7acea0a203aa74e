package rdb

import (
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/packed"
)

// read reads a value of a form that is in layouts. A module's id has been read before.
func (d *decoder) read(f form, l layout) {
	e := &d.element
	*e = Element{}
	if f == formHashTimed || f == formListpackTimed {
		soonest := d.milliseconds()
		if f == formHashTimed {
			d.repeat(func() { d.timedField(soonest) })
			return
		}
	}
	if l.packing != 0 {
		d.unpack(l.packing, func(c *packed.Cursor) { d.packedElement(c, f, l.Type) })
		return
	}
	switch f {
	case formString:
		d.stringValue()
	case formList, formSet:
		d.repeat(d.member)
	case formQuicklist:
		d.repeat(func() { d.listNode(packed.Ziplist) })
	case formQuicklist2:
		d.repeat(d.quicklistNode)
	case formZset, formZsetText:
		d.repeat(func() { d.scoredMember(f) })
	case formHash, formValkeyTimed:
		d.repeat(func() { d.field(f) })
	case formModule:
		d.skipModuleData()
	case formArray:
		d.skipArray()
	default:
		(&streamDecoder{decoder: d, form: f}).read()
	}
}

func (d *decoder) member() {
	d.element.Value = d.text(&d.value)
	d.emit()
}

func (d *decoder) scoredMember(f form) {
	e := &d.element
	e.Value = d.text(&d.value)
	offset := d.Offset()
	if f == formZset {
		e.Score = math.Float64frombits(d.Little(8))
	} else {
		e.Score = d.scoreAsText()
	}
	if math.IsNaN(e.Score) {
		d.failAt(offset, ErrDamaged, "a score is not a number")
	}
	d.emit()
}

func (d *decoder) scoreAsText() float64 {
	const notANumber, infinity, minusInfinity = 253, 254, 255 // in place of the length
	size := d.Byte()
	switch size {
	case notANumber:
		return math.NaN()
	case infinity:
		return math.Inf(1)
	case minusInfinity:
		return math.Inf(-1)
	}
	score, err := strconv.ParseFloat(string(d.Take(uint64(size), &d.name)), 64)
	if err != nil {
		return math.NaN()
	}
	return score
}

func (d *decoder) field(f form) {
	e := &d.element
	e.Name, e.Value = d.text(&d.name), d.text(&d.value)
	if f == formValkeyTimed {
		e.Deadline = deadlineOf(d.milliseconds())
	}
	d.emit()
}

// deadlineOf converts a time for which -1 means none.
func deadlineOf(milliseconds int64) int64 {
	if milliseconds == -1 {
		return 0
	}
	return max(milliseconds, 1)
}

// timedField reads a field whose deadline is counted from just before the soonest.
func (d *decoder) timedField(soonest int64) {
	e, offset := &d.element, d.Offset()
	e.Deadline = 0
	if after := d.length(); after != 0 {
		if e.Deadline = soonest - 1 + int64(after); e.Deadline <= 0 {
			d.failAt(offset, ErrDamaged, "a field's deadline is out of range")
		}
	}
	d.field(formHashTimed)
}

func (d *decoder) quicklistNode() {
	const plain, listpack = 1, 2
	offset := d.Offset()
	switch container := d.length(); container {
	case plain:
		d.member()
	case listpack:
		d.listNode(packed.Listpack)
	default:
		d.failAt(offset, ErrDamaged, "a list has a node of the unknown kind %d", container)
	}
}

func (d *decoder) listNode(format packed.Format) {
	d.unpack(format, func(c *packed.Cursor) { d.packedElement(c, formList, List) })
}

// unpack reads a string that holds items, and calls read for as long as there are any.
func (d *decoder) unpack(format packed.Format, read func(*packed.Cursor)) {
	offset := d.Offset()
	node := d.text(&d.node)
	if d.skipping() {
		return
	}
	c := &d.cursor
	for *c = packed.Open(format, node); c.More() && !d.skipping(); {
		read(c)
	}
	if !c.Complete() && !d.skipping() {
		d.failAt(offset, ErrDamaged, "the %v that begins here is not sound", format)
	}
}

func (d *decoder) packedElement(c *packed.Cursor, f form, t Type) {
	e := &d.element
	if t == Hash {
		e.Name = c.Text(&d.digits[0])
	}
	e.Value = c.Text(&d.digits[1])
	if t == SortedSet {
		e.Score = c.Float()
	} else if f == formListpackTimed {
		e.Deadline = c.Int()
	}
	if math.IsNaN(e.Score) || e.Deadline < 0 {
		c.Fail()
	}
	if !c.Failed() {
		d.emit()
	}
}

// form looks up the code that was read last.
func (d *decoder) form(code byte, version int) (form, layout) {
	f := formOf(code, version)
	if layouts[f] == nil {
		d.failAt(d.Offset()-1, ErrDamaged, "no type or instruction has the code %d", code)
		return f, layout{}
	}
	return f, *layouts[f]
}
