package script

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/codec"
)

// This file is EVAL and the SCRIPT subcommands.

const errNoScript protocol.Error = "NOSCRIPT No matching script. Please use EVAL."

// naming is how a command names its script.
type naming uint8

const (
	byText naming = iota
	byDigest
)

func (n naming) find(scripts *cache, name []byte) (*script, error) {
	if n == byText {
		return scripts.load(name)
	}
	if s := scripts.find(name); s != nil {
		return s, nil
	}
	return nil, errNoScript
}

func (n naming) crossesSlots(db *core.DB, args [][]byte) bool {
	if n == byText {
		return peekFlags(args[1]).has(allowCrossSlotKeys)
	}
	scripts := &engineOf(db).cache
	if !scripts.anyCrosses.Load() {
		return false
	}
	s := scripts.find(args[1])
	return s != nil && s.flags.has(allowCrossSlotKeys)
}

func eval(named naming, readOnly bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		if named == byDigest && len(args[1]) != digestLength {
			return errNoScript
		}
		keys, err := core.Int(args[2])
		if err == nil {
			err = checkKeyCount(keys, args)
		}
		if err != nil {
			return err
		}
		e := engineOf(tx.DB())
		s, err := named.find(&e.cache, args[1])
		if err != nil {
			return err
		}
		return e.run(tx, s, readOnly, args, int(keys))
	}
}

func checkKeyCount(keys int64, args [][]byte) error {
	switch {
	case keys > int64(len(args)-firstKey):
		return core.Errorf("Number of keys can't be greater than number of args")
	case keys < 0:
		return core.Errorf("Number of keys can't be negative")
	}
	return nil
}

func scriptLoad(tx *core.Tx, args [][]byte) error {
	s, err := engineOf(tx.DB()).cache.load(args[2])
	if err == nil {
		tx.Out.BulkString(s.name)
	}
	return err
}

func scriptExists(tx *core.Tx, args [][]byte) error {
	tx.Out.Array(len(args[2:]))
	for _, digest := range args[2:] {
		if engineOf(tx.DB()).cache.find(digest) != nil {
			tx.Out.Int(1)
		} else {
			tx.Out.Int(0)
		}
	}
	return nil
}

func isFlushMode(options [][]byte) bool {
	return len(options) == 0 || len(options) == 1 && (core.Is(options[0], "sync") || core.Is(options[0], "async"))
}

func scriptFlush(tx *core.Tx, args [][]byte) error {
	if !isFlushMode(args[2:]) {
		return core.Errorf("SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	e := engineOf(tx.DB())
	e.cache.flush()
	e.json.Store(&codec.DefaultJSON) // Redis starts its interpreter afresh
	tx.Out.OK()
	return nil
}

func scriptDebug(tx *core.Tx, args [][]byte) error {
	switch {
	case core.Is(args[2], "no"):
		tx.Out.OK()
		return nil
	case core.Is(args[2], "yes"), core.Is(args[2], "sync"):
		return core.Errorf("The Lua debugger is left out of Shoal")
	}
	return core.Errorf("Use SCRIPT DEBUG YES/SYNC/NO")
}
