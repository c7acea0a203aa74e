package list

import (
	"encoding/binary"
	"slices"

	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

func elements(it *core.Item) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		var e rdb.Element
		l := Of(it)
		for e.Value = range l.Walk(0, false) {
			if !yield(&e, nil) {
				return
			}
		}
	}
}

func build(all rdb.Elements, room []byte) (core.Value, error) {
	var large *chain
	small, count := slices.Grow(room, countSize)[:countSize], 0
	for e, err := range all {
		if err != nil {
			return core.Value{}, err
		}
		end, size := len(small), encodedSize(e.Value)
		if large == nil && end+size > countSize+maxPacked {
			large = chainOf(small[countSize:])
		}
		if large != nil {
			large.insert(count, e.Value)
		} else {
			small = slices.Grow(small, size)[:end+size]
			encode(small[end:], e.Value)
		}
		count++
	}
	switch {
	case large != nil:
		return core.Value{ID: core.List, Object: large}, nil
	case count == 0:
		return core.Value{}, wire.ErrDamaged
	}
	binary.LittleEndian.PutUint16(small, uint16(count))
	return core.Value{ID: core.List, Packed: small}, nil
}
