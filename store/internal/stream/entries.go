package stream

import (
	"math"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func xDel(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if s == nil {
		tx.Out.Int(0)
		return err
	}
	ids, err := parseIDs(args[2:])
	if err != nil {
		return err
	}
	before := s.length
	for _, at := range ids {
		s.remove(at)
	}
	if s.length != before {
		it.Changed(core.StreamEvent, "xdel")
	}
	tx.Out.Int(before - s.length)
	return nil
}

func xLen(tx *core.Tx, args [][]byte) error {
	_, s, err := open(tx, args[1])
	if s == nil {
		tx.Out.Int(0)
		return err
	}
	tx.Out.Int(s.length)
	return nil
}

func xRange(tx *core.Tx, args [][]byte) error { return replyRange(tx, args, args[2], args[3], false) }

func xRevRange(tx *core.Tx, args [][]byte) error { return replyRange(tx, args, args[3], args[2], true) }

func replyRange(tx *core.Tx, args [][]byte, startText, endText []byte, reverse bool) error {
	start, end, err := parseRange(startText, endText)
	if err != nil {
		return err
	}
	count := int64(math.MaxInt64)
	for option := range slices.Chunk(args[4:], 2) {
		if len(option) < 2 || !core.Is(option[0], "count") {
			return protocol.ErrSyntax
		}
		if count, err = parseCount(option[1]); err != nil {
			return err
		}
	}
	_, s, err := open(tx, args[1])
	switch {
	case s == nil:
		tx.Out.Array(0)
	case count == 0:
		tx.Out.NullArray()
	case reverse:
		replyEntries(tx.Out, s.descend, start, end, count)
	default:
		replyEntries(tx.Out, s.ascend, start, end, count)
	}
	return err
}

func parseSetID(args [][]byte) (last, maxDeleted id, added int64, err error) {
	last, err = parseID(args[0])
	added = unknown
	for rest := args[1:]; len(rest) > 0 && err == nil; rest = rest[min(2, len(rest)):] {
		switch valued := len(rest) > 1; {
		case valued && core.Is(rest[0], "entriesadded"):
			if added, err = core.Int(rest[1]); added < 0 {
				err = protocol.Error("ERR entries_added must be positive")
			}
		case valued && core.Is(rest[0], "maxdeletedid"):
			if maxDeleted, err = parseID(rest[1]); last.less(maxDeleted) {
				err = protocol.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = protocol.ErrSyntax
		}
	}
	return last, maxDeleted, added, err
}

func xSetID(tx *core.Tx, args [][]byte) error {
	last, maxDeleted, added, err := parseSetID(args[2:])
	if err != nil {
		return err
	}
	it, s, err := openExisting(tx, args[1])
	switch {
	case err != nil:
		return err
	case last.less(s.maxDeleted):
		return protocol.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case last.less(s.top()):
		return protocol.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case added != unknown && added < s.length:
		return protocol.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	s.setLast(last)
	if added != unknown {
		s.added = added
	}
	if !maxDeleted.isZero() {
		s.maxDeleted = maxDeleted
	}
	it.Changed(core.StreamEvent, "xsetid")
	tx.Out.OK()
	return nil
}
