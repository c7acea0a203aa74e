package str

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func elements(it *core.Item) rdb.Elements {
	e := &rdb.Element{Value: it.Bytes()}
	return func(yield func(*rdb.Element, error) bool) { yield(e, nil) }
}

func build(parts rdb.Elements, text []byte) (core.Value, error) {
	for e, err := range parts {
		if err != nil {
			return core.Value{}, err
		}
		if len(text)+len(e.Value) > protocol.DefaultMaxBulk {
			return core.Value{}, rdb.ErrTooLong
		}
		text = protocol.Append(text, e.Value)
	}
	return core.Value{ID: core.String, Packed: text}, nil
}
