package set

import (
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

func elements(it *core.Item) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		var e rdb.Element
		s := Of(it)
		for e.Value = range s.All() {
			if !yield(&e, nil) {
				return
			}
		}
	}
}

// builder keeps the members in the smallest form that holds those so far: numbers, then packed strings, then a table.
type builder struct {
	numbers []int64
	strings strings
	seen    collection.Sieve
	table   *table
	damaged bool // a member has come twice
}

func build(members rdb.Elements, room []byte) (core.Value, error) {
	b := builder{strings: append(room, 0, 0)}
	for e, err := range members {
		if err != nil {
			return core.Value{}, err
		}
		if b.add(e.Value); b.damaged {
			return core.Value{}, wire.ErrDamaged
		}
	}
	if b.table != nil {
		return core.Value{ID: core.Set, Object: b.table}, nil
	}
	if b.strings.len() > 0 {
		return core.Value{ID: core.Set, Packed: b.strings}, nil
	}
	ints := packIntegers(room, b.numbers)
	if len(b.numbers) == 0 || !ints.check() {
		return core.Value{}, wire.ErrDamaged
	}
	return core.Value{ID: core.Set, Packed: ints}, nil
}

func (b *builder) add(member []byte) {
	if onlyNumbers := b.table == nil && b.strings.len() == 0; onlyNumbers {
		if n, isInt := protocol.ParseInt(member); isInt && len(b.numbers) < maxIntegers {
			b.numbers = append(b.numbers, n)
			return
		}
		var digits [20]byte
		for _, n := range b.numbers {
			b.addString(strconv.AppendInt(digits[:0], n, 10))
		}
	}
	b.addString(member)
}

func (b *builder) addString(member []byte) {
	if b.table == nil && (b.strings.len() == maxStrings || len(member) > maxStringBytes) {
		b.table = new(table)
		for earlier := range b.strings.walk {
			b.table.Add(earlier)
		}
	}
	if b.table != nil {
		_, added := b.table.Add(member)
		b.damaged = b.damaged || !added
		return
	}
	if b.seen.Repeats(member) && b.strings.find(member) >= 0 {
		b.damaged = true
	}
	b.strings = append(append(b.strings, byte(len(member))), member...)
	b.strings[1]++
}
