package hash

import (
	"bytes"
	"cmp"

	"github.com/google/btree"

	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// table is a hash too large to be packed.
type table struct {
	fields     dict.Map[cell]
	valueBytes int
	queue      *btree.BTreeG[due] // the fields with a deadline; nil until there is one
}

type cell struct {
	value    []byte
	deadline int64
}

type due struct {
	deadline int64
	name     string
}

func (a due) before(b due) bool {
	return cmp.Or(cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.name, b.name)) < 0
}

func (t *table) Size() int {
	const header, perDeadline = 16, 48
	size := header + t.fields.Size() + t.valueBytes
	if t.queue != nil {
		size += perDeadline * t.queue.Len()
	}
	return size
}

// Dump writes the fields as a packed hash has them.
func (t *table) Dump(dst []byte) []byte {
	for name, c := range t.fields.All() {
		dst = appendCell(dst, name, c)
	}
	return dst
}

func appendCell(dst []byte, name string, c *cell) []byte {
	return field{collection.View(name), c.value, c.deadline}.appendTo(dst)
}

func (t *table) Follow(changes *core.Changes) core.Follower {
	return t.fields.Follow(changes, appendCell)
}

func patchTable(old core.Object, patch []byte) (core.Object, error) {
	t, _ := old.(*table)
	if t == nil {
		t = new(table)
	}
	err := dict.Patch(patch, func(r *wire.Reader) { t.put(readField(r)) }, t.remove)
	if err != nil || t.fields.Len() == 0 {
		return nil, err
	}
	return t, nil
}

func loadTable(dump []byte) (core.Object, error) {
	t, r := new(table), wire.Reader{Rest: dump}
	for more := true; more; more = r.More() {
		if f := readField(&r); r.Err != nil || !t.put(f) {
			return nil, wire.ErrDamaged
		}
	}
	return t, nil
}

func (t *table) put(f field) (added bool) {
	index, added := t.fields.Add(f.name)
	name, c := t.fields.At(index)
	if len(f.value) == len(c.value) {
		copy(c.value, f.value)
	} else {
		t.valueBytes -= cap(c.value)
		c.value = bytes.Clone(f.value)
		t.valueBytes += cap(c.value)
	}
	t.retime(name, c, f.deadline)
	t.fields.Updated(index)
	return added
}

func (t *table) retime(name string, c *cell, deadline int64) {
	const degree = 16
	if c.deadline == deadline {
		return
	}
	if t.queue == nil {
		t.queue = btree.NewWithFreeListG(degree, due.before, btree.NewFreeListG[due](0))
	}
	if c.deadline != 0 {
		t.queue.Delete(due{c.deadline, name})
	}
	if c.deadline = deadline; deadline != 0 {
		t.queue.ReplaceOrInsert(due{deadline, name})
	}
}

func (t *table) remove(name []byte) bool {
	index := t.fields.Index(name)
	if index < 0 {
		return false
	}
	key, c := t.fields.At(index)
	t.retime(key, c, 0)
	t.valueBytes -= cap(c.value)
	t.fields.DeleteAt(index)
	return true
}

// next returns the field that expires first, whose deadline is 0 if none does.
func (t *table) next() (first due) {
	if t.queue != nil {
		first, _ = t.queue.Min()
	}
	return first
}
