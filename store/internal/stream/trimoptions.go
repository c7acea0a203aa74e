package stream

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// defaultTrimLimit is the most entries that "~" removes without a LIMIT.
const defaultTrimLimit = 100 * blockEntries

// trimOptions are the options that XADD and XTRIM share.
type trimOptions struct {
	cut
	given, limited, hasPolicy bool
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
	}
	if policy, ok := parseRefPolicy(args[0]); ok && !o.hasPolicy {
		o.policy, o.hasPolicy = policy, true
		return 1, nil
	}
	return 0, nil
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

// isNew reports whether the first release would refuse the options.
func (o *trimOptions) isNew() bool { return o.policy != keepRefs }

func (o *trimOptions) apply(it *core.Item, s *stream) (n int64) {
	if o.given && s != nil {
		n = s.trim(&o.cut)
	}
	if n > 0 {
		it.Changed(core.StreamEvent, "xtrim")
	}
	return n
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
	if s != nil && o.isNew() {
		err = tx.Require(core.Streams2)
	}
	if err == nil {
		tx.Out.Int(o.apply(it, s))
	}
	return err
}
