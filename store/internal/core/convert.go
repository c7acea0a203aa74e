package core

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol/rdb"
)

// This file converts values to and from the elements of Redis's format.

var redisTypes = [typeCount]rdb.Type{
	String: rdb.String, Hash: rdb.Hash, List: rdb.List, Set: rdb.Set, SortedSet: rdb.SortedSet, Stream: rdb.Stream,
}

// Elements returns the value of a key that exists. It can be ranged over until the key changes or the command ends.
func (it *Item) Elements() (rdb.Type, rdb.Elements) {
	id := it.Type()
	return redisTypes[id], it.tx.db.catalog.types[id].Elements(it)
}

// Value is one that no key has yet: an Object, or else packed bytes.
type Value struct {
	ID     TypeID
	Packed []byte
	Object Object
}

// Build makes a value of elements whose type is not rdb.Other. The Value may lie in room, which must be empty.
func (tx *Tx) Build(t rdb.Type, elements rdb.Elements, room []byte) (Value, error) {
	if limit := tx.db.limit.Load().maxMemory; limit != 0 {
		elements = within(limit, elements)
	}
	return tx.db.catalog.types[slices.Index(redisTypes[:], t)].Build(elements, room)
}

// within fails once the elements outweigh all memory. A small payload can stand for a far larger value.
func within(limit int64, elements rdb.Elements) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		left := limit
		for e, err := range elements {
			if err == nil {
				left -= int64(1 + len(e.Name) + len(e.Value))
				for _, text := range e.Fields {
					left -= int64(len(text))
				}
			}
			if left < 0 {
				e, err = nil, ErrOOM
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// Put replaces whatever the key held with a value. After an error nothing has changed.
func (it *Item) Put(v Value, deadline int64) error {
	t := &it.tx.db.catalog.types[v.ID]
	if err := it.tx.requireFor(t, v.Object); err != nil {
		return err
	}
	if v.Object != nil {
		it.PutObject(v.ID, v.Object, deadline)
	} else {
		it.PutBytes(v.ID, v.Packed, deadline)
	}
	if t.Soonest != nil {
		it.SetSoonest(t.Soonest(it))
	}
	return nil
}
