package stream

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// readKeys finds the keys of XREAD and XREADGROUP, passing over options as parse does.
func readKeys(dst []int, args [][]byte) []int {
	for i := 1; i < len(args); i++ {
		switch word, rest := args[i], len(args)-i-1; {
		case core.Is(word, "block"), core.Is(word, "count"), core.Is(word, "claim"):
			i++
		case core.Is(word, "group"):
			i += 2
		case core.Is(word, "noack"):
		case core.Is(word, "streams") && rest%2 == 0:
			return core.KeyRange{First: i + 1, Last: i + rest/2, Step: 1}.AppendIndexes(dst, len(args))
		default:
			return dst
		}
	}
	return dst
}

// reading holds the arguments of XREAD or XREADGROUP.
type reading struct {
	grouped      bool
	names        [][]byte // of the group and the consumer
	count        int64    // 0 is no limit
	noAck, waits bool
	claims       bool
	minIdle      int64 // of what it claims
	timeout      time.Duration
	keys, ids    [][]byte
}

func (r *reading) parse(args [][]byte, now int64) (err error) {
	for i := 1; i < len(args) && r.keys == nil && err == nil; i++ {
		switch word, rest := args[i], args[i+1:]; {
		case len(rest) > 0 && core.Is(word, "block"):
			r.waits = true
			r.timeout, err = parseTimeout(rest[0], now)
			i++
		case len(rest) > 0 && core.Is(word, "count"):
			r.count, err = parseCount(rest[0])
			i++
		case len(rest) > 0 && core.Is(word, "streams"):
			r.keys, r.ids = rest[:len(rest)/2], rest[len(rest)/2:]
		case len(rest) > 1 && core.Is(word, "group"):
			r.names, err = rest[:2], r.needGroup(word)
			i += 2
		case core.Is(word, "noack"):
			r.noAck, err = true, r.needGroup(word)
		case len(rest) > 0 && core.Is(word, "claim"):
			if err = r.needGroup(word); err == nil {
				r.claims = true
				r.minIdle, err = parseMinIdle(rest[0])
			}
			i++
		default:
			err = protocol.ErrSyntax
		}
	}
	switch {
	case err != nil:
		return err
	case r.keys == nil:
		return protocol.ErrSyntax
	case len(r.keys) != len(r.ids) && r.grouped:
		return protocol.Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
	case len(r.keys) != len(r.ids):
		return protocol.Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified.")
	case r.grouped && r.names == nil:
		return protocol.Error("ERR Missing GROUP option for XREADGROUP")
	}
	return nil
}

func (r *reading) needGroup(option []byte) error {
	if r.grouped {
		return nil
	}
	return core.Errorf("The %s option is only supported by XREADGROUP. You called XREAD instead.", bytes.ToUpper(option))
}

func parseTimeout(text []byte, now int64) (time.Duration, error) {
	millis, ok := protocol.ParseInt(text)
	switch {
	case !ok:
		return 0, protocol.Error("ERR timeout is not an integer or out of range")
	case millis < 0:
		return 0, protocol.Error("ERR timeout is negative")
	case millis > math.MaxInt64-now:
		return 0, protocol.Error("ERR timeout is out of range")
	}
	return duration(millis), nil
}

func parseMinIdle(text []byte) (int64, error) {
	millis, ok := protocol.ParseInt(text)
	switch {
	case !ok:
		return 0, protocol.Error("ERR min-idle-time is not an integer or out of range")
	case millis < 0:
		return 0, protocol.Error("ERR min-idle-time must be a positive integer")
	}
	return millis, nil
}

// duration stops at the longest that there is.
func duration(millis int64) time.Duration {
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// source is one of the streams that a command reads.
type source struct {
	it     *core.Item
	stream *stream // nil if XREAD finds none
	group  *group
	after  id // for a group, maxID asks for entries that nobody has had
}

// reply writes each key for which serve, which writes its entries, returns true.
// It returns false, and writes nothing, if there is no such key.
func (r *reading) reply(out *protocol.Writer, serve func(i int) bool) bool {
	start, n := len(out.Buf), 0
	for i, key := range r.keys {
		mark := len(out.Buf)
		if !out.Resp3 {
			out.Array(2)
		}
		if out.Bulk(key); serve(i) {
			n++
		} else {
			out.Buf = out.Buf[:mark]
		}
	}
	switch {
	case n == 0:
	case out.Resp3:
		arg.Enclose(out, start, func() { out.Map(n) })
	default:
		arg.Enclose(out, start, func() { out.Array(n) })
	}
	return n > 0
}

func (r *reading) wait(tx *core.Tx, b core.Block) {
	b.Keys, b.Timeout = r.keys, r.timeout
	if !r.waits || !tx.Wait(b) {
		tx.Out.NullArray()
	}
}

func openSource(tx *core.Tx, key, idText []byte) (src source, err error) {
	// A reader that already waits outlasts a key of another type.
	if _, src.stream, err = open(tx, key); err != nil && !tx.Env().Woken {
		return src, err
	}
	switch s := src.stream; string(idText) {
	case ">":
		return src, protocol.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	case "$":
		if s != nil {
			src.after = s.last
		}
	case "+":
		if s != nil && s.length > 0 {
			src.after = s.top().prev()
		}
	default:
		src.after, err = parseID(idText)
		return src, err
	}
	return src, nil
}

func xRead(tx *core.Tx, args [][]byte) (err error) {
	var r reading
	if err := r.parse(args, tx.Now()); err != nil {
		return err
	}
	sources := make([]source, len(r.keys))
	for i, key := range r.keys {
		if sources[i], err = openSource(tx, key, r.ids[i]); err != nil {
			return err
		}
	}
	if r.reply(tx.Out, func(i int) bool {
		s, after := sources[i].stream, sources[i].after
		return s != nil && after.less(s.last) && replyEntries(tx.Out, s.ascend, after.next(), maxID, r.count) > 0
	}) {
		return nil
	}
	// "$" means the last id now, not that when the reader is woken.
	retry := slices.Clone(args)
	for i, text := range r.ids {
		if string(text) == "$" {
			retry[len(args)-len(r.ids)+i] = sources[i].after.appendText(nil)
		}
	}
	r.wait(tx, core.Block{Args: retry})
	return nil
}
