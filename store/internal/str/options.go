package str

import (
	"bytes"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// option is a set of the words that SET and its kin take, besides a time.
type option uint16

const (
	ifMissing option = 1 << iota
	ifPresent
	ifEqual
	ifNotEqual
	ifDigest
	ifNotDigest
	returnOld
	keepTTL
	persist

	comparisons = ifEqual | ifNotEqual | ifDigest | ifNotDigest
	conditions  = ifMissing | ifPresent | comparisons
)

func optionOf(word []byte) option {
	for i, name := range [...]string{"nx", "xx", "ifeq", "ifne", "ifdeq", "ifdne", "get", "keepttl", "persist"} {
		if core.Is(word, name) {
			return 1 << i
		}
	}
	return 0
}

type options struct {
	flags   option
	operand []byte // of a comparison
	unit    arg.Unit
	time    []byte
}

// parseOptions lets a word repeat, but not meet one that contradicts it.
func parseOptions(words [][]byte, allowed option) (o options, err error) {
	for ; len(words) > 0; words = words[1:] {
		if unit := arg.UnitOf(words[0]); unit != 0 {
			if len(words) < 2 || o.unit != 0 && o.unit != unit {
				return o, protocol.ErrSyntax
			}
			o.unit, o.time, words = unit, words[1], words[1:]
			continue
		}
		flag := optionOf(words[0]) & allowed
		rivals := conditions &^ flag
		if flag&comparisons == 0 {
			rivals &^= comparisons // Redis lets NX or XX follow a comparison, and then asks both
		}
		if flag == 0 || flag&conditions != 0 && o.flags&rivals != 0 || flag&comparisons != 0 && len(words) < 2 {
			return o, protocol.ErrSyntax
		}
		if o.flags |= flag; flag&comparisons != 0 {
			o.operand, words = words[1], words[1:]
		}
	}
	if o.unit != 0 && o.flags&(keepTTL|persist) != 0 {
		return o, protocol.ErrSyntax
	}
	return o, nil
}

// deadline returns 0 if no time was given.
func (o *options) deadline(tx *core.Tx, name string) (int64, error) {
	if o.unit == 0 {
		return 0, nil
	}
	return o.unit.Positive(o.time, tx.Now(), name)
}

// allow reports whether a key meets the condition, if there is one.
func (o *options) allow(it *core.Item) (bool, error) {
	const digestLength = 16
	switch {
	case o.flags&conditions == 0:
		return true, nil
	case !it.Exists():
		return o.flags&(ifPresent|ifEqual|ifDigest) == 0, nil
	case o.flags&comparisons == 0, o.flags&ifMissing != 0:
		return o.flags&ifPresent != 0, nil
	case it.Type() != core.String:
		return false, protocol.ErrWrongType
	case o.flags&(ifEqual|ifNotEqual) != 0:
		return bytes.Equal(it.Bytes(), o.operand) == (o.flags&ifEqual != 0), nil
	case len(o.operand) != digestLength:
		return false, protocol.Error("ERR must be exactly 16 hexadecimal characters")
	}
	return core.Is(o.operand, digestOf(it.Bytes())) == (o.flags&ifDigest != 0), nil
}
