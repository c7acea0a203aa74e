package stream

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// openGroup opens the key and the group that are a command's first arguments.
func openGroup(tx *core.Tx, args [][]byte) (src source, err error) {
	if src.it, src.stream, err = open(tx, args[1]); err != nil {
		return src, err
	}
	src.it.CountRead()
	if src.group = src.stream.group(args[2]); src.group == nil {
		return src, noKeyOrGroup(args[1], args[2])
	}
	return src, nil
}

func xAck(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if err == nil {
		it.CountRead()
	}
	g := s.group(args[2])
	if g == nil {
		tx.Out.Int(0)
		return err
	}
	ids, err := parseIDs(args[3:])
	if err != nil {
		return err
	}
	var n int64
	for _, at := range ids {
		if p := g.pendingAt(at); p != nil {
			s.acknowledge(g, p)
			it.Changed(core.StreamEvent, "")
			n++
		}
	}
	tx.Out.Int(n)
	return nil
}

// pendingQuery is the long form of XPENDING.
type pendingQuery struct {
	minIdle, count int64
	start, end     id
	owner          [][]byte // starts with the consumer's name, if one is given
}

func (q *pendingQuery) parse(args [][]byte) (err error) {
	if len(args) < 3 || len(args) > 6 {
		return protocol.ErrSyntax
	}
	if core.Is(args[0], "idle") {
		if q.minIdle, err = core.Int(args[1]); err != nil {
			return err
		}
		if args = args[2:]; len(args) < 3 {
			return protocol.ErrSyntax
		}
	}
	if q.count, err = parseCount(args[2]); err != nil {
		return err
	}
	q.owner = args[3:]
	q.start, q.end, err = parseRange(args[0], args[1])
	return err
}

func xPending(tx *core.Tx, args [][]byte) error {
	var q pendingQuery
	if len(args) > 3 {
		if err := q.parse(args[3:]); err != nil {
			return err
		}
	}
	src, err := openGroup(tx, args)
	switch {
	case err != nil:
	case len(args) == 3:
		summarize(tx.Out, src.group)
	default:
		list(tx.Out, func() int { return q.reply(tx.Out, src.group, tx.Now()) })
	}
	return err
}

func (q *pendingQuery) reply(out *protocol.Writer, g *group, now int64) (n int) {
	among := g.pending
	if len(q.owner) > 0 {
		c := g.consumer(q.owner[0])
		if c == nil {
			return 0
		}
		among = c.pending
	}
	among.Ascend(&pending{id: q.start}, func(p *pending) bool {
		if int64(n) == q.count || q.end.less(p.id) {
			return false
		}
		if p.hasIdled(q.minIdle, now) {
			out.Array(4)
			p.id.reply(out)
			out.BulkString(p.ownerName())
			out.Int(p.idle(now))
			out.Int(p.deliveries)
			n++
		}
		return true
	})
	return n
}

func summarize(out *protocol.Writer, g *group) {
	out.Array(4)
	out.Int(int64(g.pending.Len()))
	oldest, found := g.pending.Min()
	if !found {
		out.Null()
		out.Null()
		out.NullArray()
		return
	}
	newest, _ := g.pending.Max()
	oldest.id.reply(out)
	newest.id.reply(out)
	list(out, func() (n int) {
		for c := range g.consumers.Scan {
			if c.pending.Len() > 0 {
				out.Array(2)
				out.BulkString(c.name)
				out.BulkInt(int64(c.pending.Len()))
				n++
			}
		}
		return n
	})
}
