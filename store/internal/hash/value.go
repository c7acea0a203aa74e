package hash

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// hash is an open key in either form, or a missing one, which is an empty hash.
// A command that changes it calls finish.
type hash struct {
	it    *core.Item
	table *table
	// draft holds a new packed hash until finish, which spares moving it for each field.
	draft packed
	// hideBefore is set if fields past their deadline are still there, as on a replica.
	hideBefore int64
	retimed    bool
}

func of(it *core.Item) hash {
	t, _ := it.Object().(*table)
	return hash{it: it, table: t}
}

func open(tx *core.Tx, key []byte) (hash, error) {
	it, err := tx.Open(key, core.Hash)
	if err != nil {
		return hash{}, err
	}
	h := of(it)
	if it.Soonest() != 0 && it.Soonest() < tx.Now() && it.HidesExpired() {
		h.hideBefore = tx.Now()
	}
	return h, nil
}

// expect prepares for the given names and values to be put.
func (h *hash) expect(tx *core.Tx, pairs [][]byte) {
	if h.it.Exists() {
		return
	}
	size := countSize
	for _, text := range pairs {
		size += len(text) + 8
	}
	h.draft = append(tx.Scratch(min(size, maxPackedBytes)), 0, 0)
}

func (h *hash) packed() packed {
	if h.draft != nil {
		return h.draft
	}
	return h.it.Bytes()
}

func (h *hash) hides(f field) bool { return f.deadline != 0 && f.deadline < h.hideBefore }

// stored counts hidden fields too.
func (h *hash) stored() int {
	if h.table != nil {
		return h.table.fields.Len()
	}
	return h.packed().count()
}

func (h *hash) len() (n int) {
	if h.hideBefore == 0 {
		return h.stored()
	}
	for range h.all() {
		n++
	}
	return n
}

// get returns a field, whose slices are valid until the hash changes.
func (h *hash) get(name []byte) (f field, found bool) {
	if h.table != nil {
		if i := h.table.fields.Index(name); i >= 0 {
			f, found = h.table.at(i), true
		}
	} else if start, end := h.packed().find(name); start < end {
		f, _ = h.packed().at(start)
		found = true
	}
	if h.hides(f) {
		return field{}, false
	}
	return f, found
}

func (h *hash) all() iter.Seq[field] { return h.between(0, h.stored()) }

// between yields a table's fields by index, or all of a packed hash.
func (h *hash) between(from, to int) iter.Seq[field] {
	return func(yield func(field) bool) {
		var f field
		p := h.packed()
		for i, at := from, countSize; i < to; i++ {
			if h.table == nil {
				f, at = p.at(at)
			} else {
				f = h.table.at(i)
			}
			if !h.hides(f) && !yield(f) {
				return
			}
		}
	}
}

// put adds or replaces a field, no part of which may lie in a packed hash.
func (h *hash) put(f field) (added bool) {
	h.retimed = h.retimed || f.deadline != 0
	if h.table != nil {
		return h.table.put(f)
	}
	p := h.packed()
	start, end := p.find(f.name)
	count, size := p.count(), f.size()
	if start == end {
		count++
	}
	if count > maxPackedCount || max(len(p), countSize)-(end-start)+size > maxPackedBytes {
		h.unpack()
		return h.table.put(f)
	}
	if len(p) == 0 {
		f.appendTo(h.splice(0, 0, countSize+size, count)[:countSize])
	} else {
		f.appendTo(h.splice(start, end, size, count)[:0])
	}
	return start == end
}

func (h *hash) splice(start, end, n, count int) (gap []byte) {
	if h.draft != nil {
		length := len(h.draft) - (end - start) + n
		grown := slices.Grow(h.draft, n)[:length]
		copy(grown[start+n:], h.draft[end:])
		h.draft, gap = grown, grown[start:start+n]
	} else {
		gap = h.it.Splice(core.Hash, start, end, n)
	}
	binary.LittleEndian.PutUint16(h.packed(), uint16(count))
	return gap
}

func (h *hash) unpack() {
	t := new(table)
	for f := range h.all() {
		t.put(f)
	}
	h.table, h.draft = t, nil
	h.it.SetObject(core.Hash, t)
}

// retime changes the deadline of a field that get has just returned.
func (h *hash) retime(tx *core.Tx, f field, deadline int64) {
	if h.table == nil {
		both := append(append(tx.Scratch(len(f.name)+len(f.value)), f.name...), f.value...)
		f.name, f.value = both[:len(f.name)], both[len(f.name):]
	}
	f.deadline = deadline
	h.put(f)
}

func (h *hash) remove(name []byte) bool {
	if h.table != nil {
		return h.table.remove(name)
	}
	start, end := h.packed().find(name)
	if start < end {
		h.splice(start, end, 0, h.packed().count()-1)
	}
	return start < end
}

func (h *hash) soonest() (first int64) {
	if h.table != nil {
		return h.table.soonest()
	}
	for f := range h.all() {
		if f.deadline != 0 && (first == 0 || f.deadline < first) {
			first = f.deadline
		}
	}
	return first
}

// finish ends a change, and sends the events that are not "".
func (h *hash) finish(events ...string) {
	if h.draft.count() > 0 {
		h.it.SetBytes(core.Hash, h.draft)
	}
	h.draft = nil
	for _, event := range events {
		h.it.Changed(core.HashEvent, event)
	}
	if h.stored() == 0 {
		h.it.Delete()
		h.it.Notify(core.GenericEvent, "del") // also if the key came and went in this command
	} else if h.retimed || h.it.Soonest() != 0 {
		h.it.SetSoonest(h.soonest())
	}
}

func soonest(it *core.Item) int64 {
	h := of(it)
	return h.soonest()
}

func expireFields(it *core.Item, now int64, limit int) (n int) {
	h := of(it)
	if t := h.table; t != nil {
		for due := t.soonest(); n < limit && due != 0 && due < now; due = t.soonest() {
			t.queue.DeleteRanks(0, 1)
			n++
		}
	} else {
		h.hideBefore = now
		kept, count := make(packed, countSize, len(it.Bytes())), 0
		for f := range h.all() {
			kept, count = f.appendTo(kept), count+1
		}
		n, h.hideBefore = h.stored()-count, 0
		binary.LittleEndian.PutUint16(kept, uint16(count))
		it.SetBytes(core.Hash, kept)
	}
	h.finish(it.EventFor("hexpired", "hdel"))
	return n
}

func encoding(it *core.Item) string {
	switch {
	case it.Object() != nil:
		return "hashtable"
	case it.Soonest() != 0:
		return "listpackex"
	}
	return "listpack"
}

func digest(it *core.Item) (sum uint64) {
	h := of(it)
	var buf []byte
	for f := range h.all() {
		buf = f.appendTo(buf[:0])
		sum += xxh3.Hash(buf)
	}
	return sum
}
