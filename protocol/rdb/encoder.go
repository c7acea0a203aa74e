package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/shoal-cache/shoal/protocol"
)

var errChanged = errors.New("rdb: the value was not the same when it was ranged over again")

// output gathers the bytes of a payload, or the next ones of a file.
type output struct {
	buf []byte
	// spill, if set, takes the bytes once they are many.
	spill func(data []byte)
}

const spillSize = 64 << 10

func (o *output) byte(b byte) { o.buf = append(o.buf, b) }

func (o *output) length(n uint64) { o.buf = appendLength(o.buf, n) }

func (o *output) little(n uint64) { o.buf = binary.LittleEndian.AppendUint64(o.buf, n) }

func (o *output) text(text []byte) {
	o.length(uint64(len(text)))
	o.raw(text)
}

func (o *output) raw(data []byte) {
	if o.spill == nil || len(o.buf)+len(data) < spillSize {
		o.buf = protocol.Append(o.buf, data)
		return
	}
	o.flush()
	o.spill(data)
}

func (o *output) flush() {
	o.spill(o.buf)
	o.buf = o.buf[:0]
}

// outline is what must be known of a value before its first byte is written.
type outline struct {
	form    form
	count   uint64 // of a string's bytes, or of elements
	soonest int64  // of the fields' deadlines, or 0
	stream  *streamOutline
}

var plainForms = [...]form{String: formString, List: formList, Set: formSet, SortedSet: formZset, Hash: formHash}

// survey is the first pass over a value.
func survey(t Type, value Elements) (o outline, err error) {
	if t == Stream {
		return surveyStream(value)
	}
	if t == Other || t > Stream {
		return o, fmt.Errorf("rdb: %w", ErrUnsupported)
	}
	o.form = plainForms[t]
	for e, err := range value {
		if err != nil {
			return o, err
		}
		o.count += weight(t, e)
		if t == Hash && e.Deadline != 0 && (o.soonest == 0 || e.Deadline < o.soonest) {
			o.form, o.soonest = formHashTimed, e.Deadline
		}
	}
	if o.count == 0 && t != String {
		return o, fmt.Errorf("rdb: a %v must have an element", t)
	}
	return o, nil
}

// weight returns what an element adds to the count of its value.
func weight(t Type, e *Element) uint64 {
	if t == String {
		return uint64(len(e.Value))
	}
	return 1
}

// encode is the second pass. It writes what follows the value's code, and in a file its key.
func (o *output) encode(t Type, shape outline, value Elements) error {
	if t == Stream {
		return o.encodeStream(shape, value)
	}
	if shape.form == formHashTimed {
		o.little(uint64(shape.soonest))
	}
	o.length(shape.count)
	var count uint64
	for e, err := range value {
		if err != nil {
			return err
		}
		count += weight(t, e)
		o.element(shape, e)
	}
	if count != shape.count {
		return errChanged
	}
	return nil
}

func (o *output) element(shape outline, e *Element) {
	switch shape.form {
	case formString:
		o.raw(e.Value)
	case formZset:
		o.text(e.Value)
		o.little(math.Float64bits(e.Score))
	case formHashTimed:
		if e.Deadline == 0 {
			o.length(0)
		} else {
			o.length(uint64(e.Deadline - shape.soonest + 1))
		}
		fallthrough
	case formHash:
		o.text(e.Name)
		o.text(e.Value)
	default:
		o.text(e.Value)
	}
}
