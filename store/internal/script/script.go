// Package script holds EVAL, SCRIPT and what little there is of FUNCTION.
//
// A script runs on its client's goroutine, in the unit of its command, so scripts on
// different slots run side by side. Replicas get its effects and never see it.
package script

import (
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/codec"
)

const (
	errNoScript   protocol.Error = "NOSCRIPT No matching script. Please use EVAL."
	errNotBusy    protocol.Error = "NOTBUSY No scripts in execution right now."
	errUnkillable protocol.Error = "UNKILLABLE The script has already written. Wait for it to end, " +
		"or stop it with SCRIPT KILL FORCE, which keeps the writes that it has made."
	errNoFunctions protocol.Error = "ERR Functions are left out of Shoal for now; use EVAL"
)

// Family is the scripting commands.
var Family = core.Family{
	Group:    "scripting",
	NewAnnex: newEngine,
	Commands: []*core.Command{
		running("eval", 0, "Runs a Lua script.", eval(byText, false)),
		running("eval_ro", core.ReadOnly, "Runs a Lua script that only reads.", eval(byText, true)),
		running("evalsha", 0, "Runs a cached script by its SHA-1.", eval(byDigest, false)),
		running("evalsha_ro", core.ReadOnly, "Runs a cached script that only reads.", eval(byDigest, true)),
		{Name: "script", Arity: -2, Summary: "Holds the SCRIPT subcommands.", Subcommands: []*core.Command{
			managing("script|load", 3, "Caches a script on this node.", scriptLoad, core.EveryNode...),
			managing("script|exists", -3, "Says which scripts are cached.", scriptExists, core.AllOfShards...),
			managing("script|flush", -2, "Empties this node's cache of scripts.", scriptFlush, core.EveryNode...),
			managing("script|kill", -2, "Stops the scripts that are running long.", scriptKill),
			managing("script|debug", 3, "Accepts only NO: there is no debugger.", scriptDebug),
		}},
		running("fcall", 0, leftOut, refuseFunctions),
		running("fcall_ro", core.ReadOnly, leftOut, refuseFunctions),
		{Name: "function", Arity: -2, Summary: "Holds the FUNCTION subcommands.", Subcommands: []*core.Command{
			managing("function|list", -2, "Lists no libraries.", functionList),
			{Name: "function|flush", Arity: -2, Flags: core.NoScript | core.Write, Summary: "Has no effect: there are no libraries.", Run: functionFlush},
			managing("function|load", -3, leftOut, refuseFunctions),
			managing("function|delete", 3, leftOut, refuseFunctions),
			managing("function|dump", 2, leftOut, refuseFunctions),
			managing("function|restore", -3, leftOut, refuseFunctions),
			managing("function|kill", 2, leftOut, refuseFunctions),
			managing("function|stats", 2, leftOut, refuseFunctions),
		}},
	},
}

const leftOut = "Left out: answers with an error."

func running(name string, flags core.Flags, summary string, run core.Handler) *core.Command {
	return &core.Command{
		Name: name, Arity: -3, Flags: flags | core.NoScript | core.Stale | core.AnyKeys | core.RunsScript,
		FindKeys: core.CountedKeys(2), Summary: summary, Run: run,
	}
}

func managing(name string, arity int, summary string, run core.Handler, tips ...string) *core.Command {
	return &core.Command{Name: name, Arity: arity, Flags: core.NoScript, Summary: summary, Tips: tips, Run: run}
}

func engineOf(tx *core.Tx) *engine { return tx.DB().Annex().(*engine) }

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

func eval(named naming, readOnly bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		keys, err := core.Int(args[2])
		switch {
		case named == byDigest && len(args[1]) != digestLength:
			return errNoScript
		case err != nil:
			return err
		case keys > int64(len(args)-3):
			return core.Errorf("Number of keys can't be greater than number of args")
		case keys < 0:
			return core.Errorf("Number of keys can't be negative")
		}
		e := engineOf(tx)
		s, err := named.find(&e.cache, args[1])
		if err == nil {
			err = s.admit(tx, readOnly)
		}
		if err != nil {
			return err
		}
		return e.run(tx, s, readOnly || s.noWrites, args[3:3+keys], args[3+keys:])
	}
}

func scriptLoad(tx *core.Tx, args [][]byte) error {
	s, err := engineOf(tx).cache.load(args[2])
	if err == nil {
		tx.Out.BulkString(s.digest)
	}
	return err
}

func scriptExists(tx *core.Tx, args [][]byte) error {
	tx.Out.Array(len(args[2:]))
	for _, digest := range args[2:] {
		if engineOf(tx).cache.find(digest) != nil {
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
	e := engineOf(tx)
	e.cache.flush()
	e.json.Store(&codec.DefaultJSON) // Redis starts its interpreter afresh
	tx.Out.OK()
	return nil
}

func scriptKill(tx *core.Tx, args [][]byte) error {
	force := len(args) == 3 && core.Is(args[2], "force")
	if len(args) > 2 && !force {
		return protocol.WrongArity("script|kill")
	}
	tx.Out.OK()
	return engineOf(tx).kill(force)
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

func refuseFunctions(*core.Tx, [][]byte) error { return errNoFunctions }

func functionList(tx *core.Tx, args [][]byte) error {
	var withCode, named bool
	for i := 2; i < len(args); i++ {
		switch {
		case !withCode && core.Is(args[i], "withcode"):
			withCode = true
		case named || !core.Is(args[i], "libraryname"):
			return core.Errorf("Unknown argument %.128s", args[i])
		case i == len(args)-1:
			return core.Errorf("library name argument was not given")
		default:
			named = true
			i++
		}
	}
	tx.Out.Array(0)
	return nil
}

func functionFlush(tx *core.Tx, args [][]byte) error {
	switch {
	case len(args) > 3:
		return core.Errorf("unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", args[1], strings.ToUpper(string(args[0])))
	case !isFlushMode(args[2:]):
		return core.Errorf("FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	tx.Out.OK()
	return nil
}
