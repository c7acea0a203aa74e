package stream

import (
	"bytes"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// defaultTrimLimit is the most entries that "~" removes without a LIMIT.
const defaultTrimLimit = 100 * blockEntries

// trimOptions are the options that XADD and XTRIM share.
type trimOptions struct {
	cut
	given, limited, keepRef bool
}

// take reads the option at the start of args, and returns how many arguments that took, or 0.
func (o *trimOptions) take(args [][]byte) (n int, err error) {
	switch word, valued := args[0], len(args) > 1; {
	case valued && (core.Is(word, "maxlen") || core.Is(word, "minid")):
		return o.takeThreshold(args)
	case valued && core.Is(word, "limit"):
		if o.limit, err = core.Int(args[1]); o.limit < 0 {
			err = protocol.Error("ERR The LIMIT argument must be >= 0.")
		}
		o.limited = true
		return 2, err
	case core.Is(word, "keepref") && !o.keepRef:
		o.keepRef = true
		return 1, nil
	case core.Is(word, "delref"), core.Is(word, "acked"), core.Is(word, "idmp"), core.Is(word, "idmpauto"):
		return 0, leftOut(word)
	}
	return 0, nil
}

func leftOut(option []byte) error {
	return core.Errorf("Shoal does not support the %s option, which streams got after Redis 8.0", bytes.ToUpper(option))
}

func (o *trimOptions) takeThreshold(args [][]byte) (n int, err error) {
	if o.given {
		return 0, protocol.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	n = 2
	if sign := string(args[1]); len(args) > 2 && (sign == "~" || sign == "=") {
		n, o.roughly = 3, sign == "~"
	}
	if o.given, o.byID = true, core.Is(args[0], "minid"); o.byID {
		o.minID, err = parseID(args[n-1])
	} else if o.maxLen, err = core.Int(args[n-1]); o.maxLen < 0 {
		err = protocol.Error("ERR The MAXLEN argument must be >= 0.")
	}
	return n, err
}

func (o *trimOptions) finish(required bool) error {
	switch {
	case o.limit != 0 && !o.given:
		return protocol.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case required && !o.given:
		return protocol.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case o.limited && !o.roughly:
		return protocol.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.roughly && !o.limited:
		o.limit = defaultTrimLimit
	}
	return nil
}

func (o *trimOptions) apply(it *core.Item, s *stream) (n int64) {
	if o.given && s != nil {
		n = s.trim(&o.cut)
	}
	if n > 0 {
		it.Changed(core.StreamEvent, "xtrim")
	}
	return n
}

// wish is the id that XADD was given: "*", "ms-*" or a whole one.
type wish struct {
	id
	anyMS, anySeq bool
}

func parseWish(text []byte) (w wish, err error) {
	if string(text) == "*" {
		return wish{anyMS: true, anySeq: true}, nil
	}
	if text, w.anySeq = bytes.CutSuffix(text, []byte("-*")); w.anySeq && slices.Contains(text, '-') {
		return w, errBadID
	}
	w.id, err = parseID(text)
	return w, err
}

// grant returns the id of the entry that is to follow last.
func (w wish) grant(last id, now int64) (id, error) {
	at := w.id
	if w.anyMS {
		at.ms = max(uint64(now), last.ms)
	}
	if w.anySeq && at.ms == last.ms && (w.anyMS || last.seq < math.MaxUint64) {
		at = last.next()
	}
	switch {
	case last == maxID:
		return at, protocol.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case !last.less(at):
		return at, protocol.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return at, nil
}

type addition struct {
	trimOptions
	onlyExisting bool
	wish         wish
	pairs        [][]byte
}

func (a *addition) parse(args [][]byte) error {
	for len(args) > 0 {
		n, err := a.take(args)
		if err != nil {
			return err
		}
		if n == 0 && core.Is(args[0], "nomkstream") {
			n, a.onlyExisting = 1, true
		}
		if n == 0 {
			if a.wish, err = parseWish(args[0]); err != nil {
				return err
			}
			a.pairs = args[1:]
			break
		}
		args = args[n:]
	}
	switch err := a.finish(false); {
	case err != nil:
		return err
	case len(a.pairs) == 0 || len(a.pairs)%2 != 0:
		return protocol.WrongArity("xadd")
	case a.wish == wish{}:
		return protocol.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	return nil
}

func xAdd(tx *core.Tx, args [][]byte) error {
	var a addition
	if err := a.parse(args[2:]); err != nil {
		return err
	}
	it, s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	if s == nil && a.onlyExisting {
		tx.Out.Null()
		return nil
	}
	if s == nil {
		s = create(it) // a new stream grants every wish
	}
	at, err := a.wish.grant(s.last, tx.Now())
	if err != nil {
		return err
	}
	s.add(at, a.pairs)
	it.Changed(core.StreamEvent, "xadd")
	a.apply(it, s)
	at.reply(tx.Out)
	return nil
}

func xTrim(tx *core.Tx, args [][]byte) error {
	var o trimOptions
	for rest := args[2:]; len(rest) > 0; {
		n, err := o.take(rest)
		if err != nil {
			return err
		}
		if n == 0 {
			return protocol.ErrSyntax
		}
		rest = rest[n:]
	}
	if err := o.finish(true); err != nil {
		return err
	}
	it, s, err := open(tx, args[1])
	if err == nil {
		tx.Out.Int(o.apply(it, s))
	}
	return err
}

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
