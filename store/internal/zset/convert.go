package zset

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// elements keeps a large set's members in the order of its table, as Dump does.
func elements(it *core.Item) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		var e rdb.Element
		visit := func(entry Entry) bool {
			e.Value, e.Score = collection.View(entry.Member), entry.Score
			return yield(&e, nil)
		}
		z := Of(it)
		if z.large == nil {
			z.walk(0, z.Len(), false, visit)
			return
		}
		for i := range z.Len() {
			if !visit(z.large.at(i)) {
				return
			}
		}
	}
}

// builder gathers a packed set, and goes over to a large one once that is full.
type builder struct {
	packed   packed // in the order in which the entries came
	last     int    // the offset of its last entry
	unsorted bool
	members  collection.Sieve
	large    *large
}

func build(members rdb.Elements, room []byte) (core.Value, error) {
	b := builder{packed: append(room, 0)}
	for e, err := range members {
		if err != nil {
			return core.Value{}, err
		}
		if !b.add(e.Value, e.Score) {
			return core.Value{}, wire.ErrDamaged
		}
	}
	switch {
	case b.large != nil:
		return core.Value{ID: core.SortedSet, Object: b.large}, nil
	case b.packed.len() == 0:
		return core.Value{}, wire.ErrDamaged
	case b.unsorted:
		entries := b.entries()
		slices.SortFunc(entries, Compare)
		b.packed = pack(entries)
	}
	return core.Value{ID: core.SortedSet, Packed: b.packed}, nil
}

func (b *builder) entries() (entries []Entry) {
	for at := 1; at < len(b.packed); at = b.packed.next(at) {
		entries = append(entries, b.packed.entry(at))
	}
	return entries
}

// add reports whether the member is new.
func (b *builder) add(member []byte, score float64) bool {
	if b.large == nil && (b.packed.len() == maxPackedEntries || len(member) > maxPackedMember) {
		b.large = newLarge()
		for _, e := range b.entries() {
			b.large.put(collection.View(e.Member), e.Score)
		}
	}
	if b.large != nil {
		return b.large.put(member, score)
	}
	if b.members.Repeats(member) && b.packed.has(member) {
		return false
	}
	e := Entry{arena.StringOf(member), score}
	if b.last > 0 && e.before(b.packed.entry(b.last)) {
		b.unsorted = true
	}
	b.last, b.packed = len(b.packed), appendEntry(b.packed, e)
	b.packed[0]++
	return true
}
