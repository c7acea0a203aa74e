package core

import (
	"bytes"

	"github.com/shoal-cache/shoal/store/internal/table"
)

// Swap exchanges the keys of two databases, with no keyspace event. The command must have the AllKeys,
// AllDatabases and ByValue flags. It goes key by key, since a key's slot follows from its database.
func (tx *Tx) Swap(a, b int) {
	if a == b {
		return
	}
	tx.notices.noEvents = true
	defer func() { tx.notices.noEvents = false }()
	for _, key := range tx.keysOfEither(a, b) {
		first := tx.opened
		tx.open(slotIn(a, key), key).exchange(tx.open(slotIn(b, key), key))
		tx.finishItems(tx.items[first:tx.opened], nil, false)
		tx.closeItems(first)
	}
}

// keysOfEither returns each name once.
func (tx *Tx) keysOfEither(a, b int) (keys [][]byte) {
	inA := func(key []byte) bool {
		e, _ := tx.db.slot(slotIn(a, key)).Find(tx.memory, table.Hash(key), key)
		return e != nil
	}
	for slot := range allSlots {
		if database := databaseOf(slot); database == a || database == b {
			for e := range tx.db.entries(slot) {
				if database == a || !inA(e.Key()) {
					keys = append(keys, bytes.Clone(e.Key()))
				}
			}
		}
	}
	return keys
}

// exchange gives each of two keys the value of the other. One of them may be missing.
func (it *Item) exchange(other *Item) {
	switch {
	case !it.Exists():
		other.MoveTo(it)
	case !other.Exists():
		it.MoveTo(other)
	default:
		mine, theirs := it.detach(), other.detach()
		it.attach(theirs)
		other.attach(mine)
	}
}

// detached is a value apart from its key.
type detached struct {
	kind   table.Kind
	bytes  []byte
	object Object
	times  table.Times
	usage  uint64
}

func (it *Item) detach() detached {
	e := it.current()
	return detached{e.Kind(), bytes.Clone(it.Bytes()), it.Object(), e.Times(), e.Usage()}
}

func (it *Item) attach(d detached) {
	if d.object != nil {
		handle := it.tx.db.holdObject(it.slot, d.object)
		d.bytes = handle[:]
	}
	it.secure(len(d.bytes), d.times)
	it.write(d.kind, d.bytes, d.times)
	it.entry.SetUsage(d.usage)
}
