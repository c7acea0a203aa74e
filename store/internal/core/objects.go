package core

import (
	"encoding/binary"

	"github.com/shoal-cache/shoal/store/internal/table"
)

const (
	// onHeap is added to a TypeID in the Kind of an entry whose value is a handle.
	onHeap table.Kind = 32

	handleSize = 4
	heldSize   = 24
)

// objects holds a stripe's Objects, to which the arena cannot point.
type objects struct {
	held   []held
	unused []uint32
}

type held struct {
	object Object
	size   int // as last accounted for
}

func (o *objects) of(e table.Entry) *held { return &o.held[binary.LittleEndian.Uint32(e.Value())] }

func (db *DB) holdObject(slot int, object Object) (handle [handleSize]byte) {
	o := &db.stripe(slot).objects
	index := uint32(len(o.held))
	if last := len(o.unused) - 1; last >= 0 {
		index, o.unused = o.unused[last], o.unused[:last]
	} else {
		o.held = append(o.held, held{})
	}
	o.held[index] = held{object: object}
	db.measure(slot, &o.held[index])
	binary.LittleEndian.PutUint32(handle[:], index)
	return handle
}

// rehold takes an entry's Object, if it has one, from what its stripe held before a flush.
func (db *DB) rehold(st *stripe, old *objects, e table.Entry) {
	if e.Kind()&onHeap == 0 {
		return
	}
	h := *old.of(e)
	binary.LittleEndian.PutUint32(e.Value(), uint32(len(st.objects.held)))
	st.objects.held = append(st.objects.held, h)
	db.objectBytes.Add(int64(h.size))
}

func (db *DB) measure(slot int, h *held) {
	if size := h.object.Size() + heldSize; size != h.size {
		db.objectBytes.Add(int64(size - h.size))
		db.slot(slot).bytes += int64(size - h.size)
		db.age(size - h.size)
		h.size = size
	}
}

// releaseObject lets go of an entry's Object, if it has one.
func (db *DB) releaseObject(slot int, e table.Entry) {
	if e.Kind()&onHeap == 0 {
		return
	}
	o := &db.stripe(slot).objects
	db.slot(slot).bytes -= int64(o.of(e).size)
	db.objectBytes.Add(-int64(o.of(e).size))
	*o.of(e) = held{}
	if o.unused = append(o.unused, binary.LittleEndian.Uint32(e.Value())); len(o.unused) == len(o.held) {
		*o = objects{}
	}
}
