package hash

import (
	"cmp"

	"github.com/google/btree"

	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// table is a hash too large to be packed.
type table struct {
	fields dict.Map[int64]    // each with its deadline, and its value as the payload
	queue  *btree.BTreeG[due] // the fields with a deadline; nil until there is one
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
	size := header + t.fields.Size()
	if t.queue != nil {
		size += perDeadline * t.queue.Len()
	}
	return size
}

// Dump writes the fields as a packed hash has them.
func (t *table) Dump(dst []byte) []byte {
	for i := range t.fields.Len() {
		dst = t.appendField(dst, i)
	}
	return dst
}

func (t *table) at(index int) field {
	name, value, deadline := t.fields.Whole(index)
	return field{collection.View(name), value, *deadline}
}

func (t *table) appendField(dst []byte, index int) []byte { return t.at(index).appendTo(dst) }

func (t *table) Follow(changes *core.Changes) core.Follower {
	return t.fields.Follow(changes, t.appendField)
}

func patchTable(old core.Object, patch []byte) (core.Object, error) {
	t, _ := old.(*table)
	if t == nil {
		t = new(table)
	}
	err := dict.Patch(&t.fields, patch, dict.Patcher[field]{
		Read: func(r *wire.Reader) ([]byte, field) {
			f := readField(r)
			return f.name, f
		},
		Put:    func(_ []byte, f field) bool { return t.put(f) },
		Remove: t.remove,
	})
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
	index, added := t.fields.Put(f.name, f.value)
	t.retime(index, f.deadline)
	t.fields.Updated(index)
	return added
}

func (t *table) retime(index int, deadline int64) {
	const degree = 16
	name, kept := t.fields.At(index)
	if *kept == deadline {
		return
	}
	if t.queue == nil {
		t.queue = btree.NewWithFreeListG(degree, due.before, btree.NewFreeListG[due](0))
		t.fields.Moved = t.enqueue
	}
	if *kept != 0 {
		t.queue.Delete(due{*kept, name})
	}
	*kept = deadline
	t.enqueue(name, deadline)
}

func (t *table) enqueue(name string, deadline int64) {
	if deadline != 0 {
		t.queue.ReplaceOrInsert(due{deadline, name})
	}
}

func (t *table) remove(name []byte) bool {
	index := t.fields.Index(name)
	if index < 0 {
		return false
	}
	t.retime(index, 0)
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
