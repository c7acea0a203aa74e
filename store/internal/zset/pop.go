package zset

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// popName names both a command and its event.
func popName(highest bool) string {
	if highest {
		return "zpopmax"
	}
	return "zpopmin"
}

// take replies with the n lowest or highest entries, and removes them.
func (z *Set) take(out *protocol.Writer, highest bool, n int, l layout) {
	from := 0
	if highest {
		from = z.Len() - n
	}
	z.reply(out, l, from, from+n, highest)
	z.cut(from, from+n, popName(highest))
}

func pop(highest bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) (err error) {
		n, l := 1, flat
		if len(args) > 3 {
			return protocol.ErrSyntax
		}
		if len(args) == 3 {
			if n, err = collection.AtLeast(args[2], 0, collection.ErrNegative); err != nil {
				return err
			}
			l = layoutOf(tx.Out, true)
		}
		z, err := Open(tx, args[1])
		if err != nil {
			return err
		}
		n = min(n, z.Len())
		l.begin(tx.Out, n)
		z.take(tx.Out, highest, n, l)
		return nil
	}
}

func blockingPop(highest bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		p, err := collection.ParseBlockingPop(args, highest)
		if err != nil {
			return err
		}
		return popFirst(tx, p, flat)
	}
}

func multiPop(blocking bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		p, err := collection.ParseMultiPop(args, blocking, "min", "max")
		if err != nil {
			return err
		}
		return popFirst(tx, p, paired)
	}
}

func popFirst(tx *core.Tx, p collection.Pop, l layout) error {
	it, err := p.Source(tx, core.SortedSet)
	if it == nil {
		return err
	}
	z := Of(it)
	if p.Count = min(p.Count, z.Len()); l == flat {
		tx.Out.Array(3)
		tx.Out.Bulk(it.Key)
	} else {
		tx.Out.Array(2)
		tx.Out.Bulk(it.Key)
		tx.Out.Array(p.Count)
	}
	z.take(tx.Out, p.Last, p.Count, l)
	p.Record(tx, it, popName(p.Last))
	return nil
}
