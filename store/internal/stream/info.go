package stream

import (
	"math"

	"github.com/tidwall/btree"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// report writes the fields of XINFO's maps.
type report struct{ *protocol.Writer }

func (r report) number(name string, n int64) {
	r.BulkString(name)
	r.Int(n)
}

func (r report) maybe(name string, n int64, known bool) {
	if r.BulkString(name); known {
		r.Int(n)
	} else {
		r.Null()
	}
}

func (r report) id(name string, at id) {
	r.BulkString(name)
	at.reply(r.Writer)
}

// named begins a map of so many fields, of which the first is the name.
func (r report) named(fields int, name string) {
	r.Map(fields)
	r.BulkString("name")
	r.BulkString(name)
}

func (r report) progress(s *stream, g *group) {
	r.id("last-delivered-id", g.last)
	r.maybe("entries-read", g.read, g.read != unknown)
	lag, known := s.lag(g)
	r.maybe("lag", lag, known)
}

func infoConsumers(tx *core.Tx, args [][]byte) error {
	_, s, err := openExisting(tx, args[2])
	if err != nil {
		return err
	}
	g := s.group(args[3])
	if g == nil {
		return noGroup(args[2], args[3])
	}
	r := report{tx.Out}
	r.Array(g.consumers.Len())
	for c := range g.consumers.Scan {
		r.named(4, c.name)
		r.number("pending", int64(c.pending.Len()))
		r.number("idle", max(tx.Now()-c.seen, 0))
		if c.active == unknown {
			r.number("inactive", unknown)
		} else {
			r.number("inactive", max(tx.Now()-c.active, 0))
		}
	}
	return nil
}

func infoGroups(tx *core.Tx, args [][]byte) error {
	_, s, err := openExisting(tx, args[2])
	if err != nil {
		return err
	}
	r := report{tx.Out}
	r.Array(s.groups.Len())
	for g := range s.groups.Scan {
		r.named(6, g.name)
		r.number("consumers", int64(g.consumers.Len()))
		r.number("pending", int64(g.pending.Len()))
		r.progress(s, g)
	}
	return nil
}

func infoStream(tx *core.Tx, args [][]byte) error {
	const defaultCount = 10
	_, s, err := openExisting(tx, args[2])
	if err != nil {
		return err
	}
	r, count := report{tx.Out}, int64(defaultCount)
	switch options := args[3:]; {
	case len(options) == 0:
		r.brief(s, tx.DB().Idempotency())
		return nil
	case len(options) == 1 && core.Is(options[0], "full"):
	case len(options) == 3 && core.Is(options[0], "full") && core.Is(options[1], "count"):
		if count, err = core.Int(options[2]); err != nil {
			return err
		}
	default:
		return badSubcommand("XINFO", args[1])
	}
	if count < 0 {
		count = defaultCount
	} else if count == 0 {
		count = math.MaxInt64
	}
	r.full(s, tx.DB().Idempotency(), count)
	return nil
}

// counters begins the map of a stream, which has so many more fields.
func (r report) counters(s *stream, defaults core.Idempotency, more int) {
	r.Map(13 + more)
	r.number("length", s.length)
	r.number("radix-tree-keys", int64(s.blocks.Len()))
	r.number("radix-tree-nodes", int64(s.blocks.Len())+1)
	r.id("last-generated-id", s.last)
	r.id("max-deleted-entry-id", s.maxDeleted)
	r.number("entries-added", s.added)
	r.id("recorded-first-entry-id", s.first)
	kept := s.receipts
	if kept == nil {
		kept = newReceipts(defaults)
	}
	r.number("idmp-duration", kept.limits.Seconds)
	r.number("idmp-maxsize", kept.limits.MaxSize)
	r.number("pids-tracked", int64(kept.producers.Len()))
	r.number("iids-tracked", int64(kept.byAge.Len()))
	r.number("iids-added", kept.added)
	r.number("iids-duplicates", kept.duplicates)
}

func (r report) brief(s *stream, defaults core.Idempotency) {
	r.counters(s, defaults, 3)
	r.number("groups", int64(s.groups.Len()))
	r.entry("first-entry", s, s.first)
	r.entry("last-entry", s, s.top())
}

func (r report) entry(name string, s *stream, at id) {
	r.BulkString(name)
	if e, b := s.find(at); b != nil {
		e.reply(r.Writer)
	} else {
		r.Null()
	}
}

func (r report) full(s *stream, defaults core.Idempotency, count int64) {
	r.counters(s, defaults, 2)
	r.BulkString("entries")
	replyEntries(r.Writer, s.ascend, id{}, maxID, count)
	r.BulkString("groups")
	r.Array(s.groups.Len())
	for g := range s.groups.Scan {
		r.named(8, g.name)
		r.progress(s, g)
		r.number("pel-count", int64(g.pending.Len()))
		r.number("nacked-count", int64(g.nacked))
		r.pending(g.pending, count, true)
		r.BulkString("consumers")
		r.Array(g.consumers.Len())
		for c := range g.consumers.Scan {
			r.named(5, c.name)
			r.number("seen-time", c.seen)
			r.number("active-time", c.active)
			r.number("pel-count", int64(c.pending.Len()))
			r.pending(c.pending, count, false)
		}
	}
}

func (r report) pending(among *btree.BTreeG[*pending], count int64, withOwner bool) {
	left := int(min(count, int64(among.Len())))
	r.BulkString("pending")
	r.Array(left)
	among.Scan(func(p *pending) bool {
		if withOwner {
			r.Array(4)
			p.id.reply(r.Writer)
			r.BulkString(p.ownerName())
		} else {
			r.Array(3)
			p.id.reply(r.Writer)
		}
		r.Int(max(p.time, 0))
		r.Int(p.deliveries)
		left--
		return left > 0
	})
}
