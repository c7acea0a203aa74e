package hash

import (
	"encoding/binary"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

func elements(it *core.Item) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		var e rdb.Element
		h := of(it)
		for f := range h.all() {
			if e.Name, e.Value, e.Deadline = f.name, f.value, f.deadline; !yield(&e, nil) {
				return
			}
		}
	}
}

// builder gathers a packed hash, and goes over to a table once that is full.
type builder struct {
	packed packed
	names  collection.Sieve
	table  *table
}

func build(fields rdb.Elements, room []byte) (core.Value, error) {
	b := builder{packed: append(room, 0, 0)}
	for e, err := range fields {
		if err != nil {
			return core.Value{}, err
		}
		// Valkey takes later deadlines than Redis does.
		if !b.add(field{e.Name, e.Value, min(e.Deadline, protocol.MaxFieldDeadline)}) {
			return core.Value{}, wire.ErrDamaged
		}
	}
	switch {
	case b.table != nil:
		return core.Value{ID: core.Hash, Object: b.table}, nil
	case b.packed.count() == 0:
		return core.Value{}, wire.ErrDamaged
	}
	return core.Value{ID: core.Hash, Packed: b.packed}, nil
}

// add reports whether the field is new.
func (b *builder) add(f field) bool {
	count := b.packed.count()
	if b.table == nil && (count == maxPackedCount || len(b.packed)+f.size() > maxPackedBytes) {
		b.table = new(table)
		for at := countSize; at < len(b.packed); {
			var earlier field
			earlier, at = b.packed.at(at)
			b.table.put(earlier)
		}
	}
	if b.table != nil {
		return b.table.put(f)
	}
	if b.names.Repeats(f.name) && b.packed.has(f.name) {
		return false
	}
	b.packed = f.appendTo(b.packed)
	binary.LittleEndian.PutUint16(b.packed, uint16(count+1))
	return true
}
