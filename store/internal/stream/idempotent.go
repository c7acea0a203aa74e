package stream

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// nameOfContent names a message for IDMPAUTO. It is a sum over the fields, so their order
// does not matter. Replicas work it out too, and dumps hold it: it must never change.
func nameOfContent(pairs [][]byte) []byte {
	var sum xxh3.Uint128
	for pair := range slices.Chunk(pairs, 2) {
		hash := xxh3.Hash128Seed(pair[1], xxh3.Hash(pair[0]))
		sum.Hi, sum.Lo = sum.Hi+hash.Hi, sum.Lo+hash.Lo
	}
	name := sum.Bytes()
	return name[:]
}

// remember issues a receipt, and must be the first change that the command in args makes to its stream.
func remember(tx *core.Tx, it *core.Item, args [][]byte, m message, at id) {
	s := it.Object().(*stream)
	if s.receipts == nil {
		// The limits come from this node's settings, so replicas are told them first.
		if s.added == 0 && s.groups.Len() == 0 {
			tx.EffectValue(it) // the command may have made the stream
		}
		setLimits(tx, it, tx.DB().Idempotency())
		tx.Effect(it, args...)
	}
	s.issue(m, at)
	it.SetSoonest(s.receipts.soonest())
}

// setLimits drops the receipts if the limits are new, as Redis does.
func setLimits(tx *core.Tx, it *core.Item, limits core.Idempotency) {
	switch s := it.Object().(*stream); {
	case s.receipts == nil:
		s.receipts = newReceipts(limits)
	case s.receipts.limits == limits:
		return
	default:
		s.dropReceipts()
		s.receipts.limits = limits
		it.SetSoonest(0)
	}
	it.Changed(core.StreamEvent, "")
	tx.Effect(it, []byte("xcfgset"), it.Key,
		[]byte(durationOption.name), strconv.AppendInt(nil, limits.Seconds, 10),
		[]byte(maxSizeOption.name), strconv.AppendInt(nil, limits.MaxSize, 10))
}

// limitOption is an option of XCFGSET.
type limitOption struct {
	name, unit string
	most       int64
}

var (
	durationOption = limitOption{"idmp-duration", "seconds", 86400}
	maxSizeOption  = limitOption{"idmp-maxsize", "entries", 10000}
)

func (o limitOption) allows(n int64) bool { return 1 <= n && n <= o.most }

// Allows reports whether a stream can have these limits.
func Allows(limits core.Idempotency) bool {
	return durationOption.allows(limits.Seconds) && maxSizeOption.allows(limits.MaxSize)
}

// parse sets value, which is 0 unless the option has come before.
func (o limitOption) parse(text []byte, value *int64) (err error) {
	if *value != 0 {
		return core.Errorf("%s specified multiple times", strings.ToUpper(o.name))
	}
	if *value, err = core.Int(text); err == nil && !o.allows(*value) {
		return core.Errorf("%s must be between 1 and %d %s", strings.ToUpper(o.name), o.most, o.unit)
	}
	return err
}

// parseLimits leaves at 0 the limit that is not given.
func parseLimits(args [][]byte) (given core.Idempotency, err error) {
	if len(args) == 0 {
		return given, protocol.Error("ERR At least one parameter must be specified")
	}
	for option := range slices.Chunk(args, 2) {
		switch valued := len(option) == 2; {
		case valued && core.Is(option[0], durationOption.name):
			err = durationOption.parse(option[1], &given.Seconds)
		case valued && core.Is(option[0], maxSizeOption.name):
			err = maxSizeOption.parse(option[1], &given.MaxSize)
		default:
			err = protocol.ErrSyntax
		}
		if err != nil {
			break
		}
	}
	return given, err
}

func xCfgSet(tx *core.Tx, args [][]byte) error {
	it, s, err := openExisting(tx, args[1])
	if err != nil {
		return err
	}
	given, err := parseLimits(args[2:])
	if err != nil {
		return err
	}
	if err := tx.Require(core.Streams2); err != nil {
		return err
	}
	old := tx.DB().Idempotency()
	if s.receipts != nil {
		old = s.receipts.limits
	}
	setLimits(tx, it, core.Idempotency{Seconds: cmp.Or(given.Seconds, old.Seconds), MaxSize: cmp.Or(given.MaxSize, old.MaxSize)})
	tx.Out.OK()
	return nil
}

func xIdmpRecord(tx *core.Tx, args [][]byte) error {
	m := message{producer: args[2], name: args[3]}
	at, err := parseID(args[4])
	switch {
	case err != nil:
		return err
	case len(m.producer) == 0:
		return protocol.Error("ERR producer ID must be non-empty")
	case len(m.name) == 0:
		return protocol.Error("ERR idempotent ID must be non-empty")
	}
	it, s, err := openExisting(tx, args[1])
	if err != nil {
		return err
	}
	if _, b := s.find(at); b == nil {
		return protocol.Error("ERR No such message in stream")
	}
	if err := tx.Require(core.Streams2); err != nil {
		return err
	}
	switch earlier := s.receipts.find(m); {
	case earlier == nil:
		remember(tx, it, args, m, at)
		it.Changed(core.StreamEvent, "")
	case earlier.id != at:
		return protocol.Error("ERR IID already exists for this producer with a different stream ID")
	}
	tx.Out.OK()
	return nil
}
