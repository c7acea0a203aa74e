package stream

import (
	"bytes"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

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
	message      message // has no producer without IDMP or IDMPAUTO
	wish         wish
	pairs        [][]byte
}

func (a *addition) isIdempotent() bool { return a.message.producer != nil }

// takeOption reads the option at the start of args, and returns how many arguments that took, or 0.
func (a *addition) takeOption(args [][]byte) (n int, err error) {
	switch word := args[0]; {
	case core.Is(word, "nomkstream"):
		a.onlyExisting = true
		return 1, nil
	case len(args) > 2 && core.Is(word, "idmp"):
		if err = a.setProducer("IDMP", args[1]); err == nil && len(args[2]) == 0 {
			err = protocol.Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
		}
		a.message.name = args[2]
		return 3, err
	case len(args) > 1 && core.Is(word, "idmpauto"):
		return 2, a.setProducer("IDMPAUTO", args[1])
	}
	return a.take(args)
}

func (a *addition) setProducer(option string, name []byte) error {
	switch {
	case a.isIdempotent():
		return protocol.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(name) == 0:
		return core.Errorf("syntax error, %s requires a non-empty producer ID", option)
	}
	a.message.producer = name
	return nil
}

func (a *addition) parse(args [][]byte) error {
	for len(args) > 0 {
		n, err := a.takeOption(args)
		if err != nil {
			return err
		}
		if n == 0 {
			if a.wish, err = parseWish(args[0]); err != nil {
				return err
			}
			if a.isIdempotent() && !a.wish.anyMS {
				return protocol.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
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
	if a.isIdempotent() && a.message.name == nil {
		a.message.name = nameOfContent(a.pairs)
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
	if a.isIdempotent() || a.isNew() {
		if err := tx.Require(core.Streams2); err != nil {
			return err
		}
	}
	if s == nil {
		s = create(it) // a new stream grants every wish
	}
	if earlier := s.receipts.find(a.message); earlier != nil {
		s.receipts.duplicates = increment(s.receipts.duplicates)
		earlier.id.reply(tx.Out)
		return nil
	}
	at, err := a.wish.grant(s.last, tx.Now())
	if err != nil {
		return err
	}
	if a.isIdempotent() {
		remember(tx, it, args, a.message, at)
	}
	s.add(at, a.pairs)
	it.Changed(core.StreamEvent, "xadd")
	a.apply(it, s)
	at.reply(tx.Out)
	return nil
}
