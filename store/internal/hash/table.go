package hash

import (
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// table is a hash too large to be packed.
type table struct {
	fields dict.Map[int64]    // each with its deadline, and its value as the payload
	queue  *dict.Order[int64] // the fields with a deadline; nil until there is one
}

func (t *table) Size() int {
	const header = 16
	size := header + t.fields.Size()
	if t.queue != nil {
		size += t.queue.Size()
	}
	return size
}

// PrefetchMembers implements core.MemberPrefetcher.
func (t *table) PrefetchMembers(names [][]byte) { t.fields.PrefetchKeys(names) }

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
	_, kept := t.fields.At(index)
	if *kept == deadline {
		return
	}
	if t.queue == nil {
		t.queue = dict.NewOrder(&t.fields)
	}
	if *kept != 0 {
		t.queue.Remove(index)
	}
	if *kept = deadline; deadline != 0 {
		t.queue.Insert(index)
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

// soonest returns the first deadline of a field, or 0 if none has one.
func (t *table) soonest() int64 {
	if t.queue == nil {
		return 0
	}
	return t.queue.Least()
}
