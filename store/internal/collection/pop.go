package collection

import (
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// BeforeTimeout is the keys of a command whose last argument is a timeout.
var BeforeTimeout = core.KeyRange{First: 1, Last: -2, Step: 1}

// Pop asks for elements of the first of several keys that exists.
type Pop struct {
	Keys    [][]byte
	Last    bool // take from the right of a list, or the top of a sorted set
	Count   int
	Blocks  bool
	Timeout time.Duration
}

// ParseBlockingPop reads the arguments of BLPOP or a command like it.
func ParseBlockingPop(args [][]byte, last bool) (Pop, error) {
	timeout, err := arg.Timeout(args[len(args)-1])
	return Pop{Keys: args[1 : len(args)-1], Last: last, Count: 1, Blocks: true, Timeout: timeout}, err
}

// ParseMultiPop reads the arguments of LMPOP or a command like it, whose ends have the given names.
func ParseMultiPop(args [][]byte, blocks bool, first, last string) (Pop, error) {
	p, words := Pop{Count: 1, Blocks: blocks}, args[1:]
	if blocks {
		words = args[2:]
	}
	n, err := AtLeast(words[0], 1, ErrNoKeys)
	if err != nil {
		return p, err
	}
	if n >= len(words)-1 {
		return p, protocol.ErrSyntax
	}
	p.Keys, words = words[1:1+n], words[1+n:]
	if p.Last, err = ParseEnd(words[0], first, last); err != nil {
		return p, err
	}
	if words = words[1:]; len(words) >= 2 && core.Is(words[0], "count") {
		if p.Count, err = AtLeast(words[1], 1, "ERR count should be greater than 0"); err != nil {
			return p, err
		}
		words = words[2:]
	}
	if len(words) > 0 {
		return p, protocol.ErrSyntax
	}
	if blocks {
		p.Timeout, err = arg.Timeout(args[1])
	}
	return p, err
}

// ParseEnd reports whether a word is last rather than first.
func ParseEnd(word []byte, first, last string) (bool, error) {
	if core.Is(word, first) {
		return false, nil
	}
	if core.Is(word, last) {
		return true, nil
	}
	return false, protocol.ErrSyntax
}

// Source opens the first key that exists. If none does it returns nil, having
// blocked the command or answered it.
func (p *Pop) Source(tx *core.Tx, id core.TypeID) (*core.Item, error) {
	for _, key := range p.Keys {
		// A client that is already waiting takes no notice of a value of another type.
		if it, err := tx.Open(key, id); err == nil && it.Exists() {
			return it, nil
		} else if err != nil && !tx.Env().Woken {
			return nil, err
		}
	}
	if !p.Blocks || !tx.Block(p.Keys, p.Timeout, nil) {
		tx.Out.NullArray()
	}
	return nil, nil
}

// Record makes "name key count" the effect, so that a replica need not look at the other keys.
func (p *Pop) Record(tx *core.Tx, it *core.Item, name string) {
	var digits [20]byte
	tx.Effect(it, View(name), it.Key, strconv.AppendInt(digits[:0], int64(p.Count), 10))
}
