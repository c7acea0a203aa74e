// Package str holds the string commands. A string is always packed.
package str

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads  = core.ReadOnly
	writes = core.Write | core.DenyOOM
	puts   = writes | core.ByValue
	fast   = core.Fast
)

var (
	first = core.FirstArg
	pairs = core.KeyRange{First: 1, Last: -1, Step: 2}
)

// Family is the string type and its commands.
var Family = core.Family{
	Group: "string",
	Types: []core.Type{{ID: core.String, Check: func([]byte) bool { return true }, Encoding: encoding, Elements: elements, Build: build}},
	Commands: []*core.Command{
		{Name: "append", Arity: 3, Flags: writes | fast, Keys: first, Use: use.Inserts, Run: appendTo, Summary: "Adds bytes to the end of a string."},
		{Name: "decr", Arity: 2, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: decr, Summary: "Subtracts one from an integer."},
		{Name: "decrby", Arity: 3, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: decrBy, Summary: "Subtracts from an integer."},
		{Name: "delex", Arity: -2, Flags: core.Write | core.ByValue | fast, Keys: first, Use: use.Varying(use.Deletes, delExUse), Run: delEx, Summary: "Deletes a key if its value or digest is as given."},
		{Name: "digest", Arity: 2, Flags: reads | fast, Keys: first, Run: digest, Summary: "Returns a string's XXH3 hash."},
		{Name: "get", Arity: 2, Flags: reads | fast, Keys: first, Run: get, Summary: "Returns a string."},
		{Name: "getdel", Arity: 2, Flags: core.Write | core.ByValue | fast, Keys: first, Use: use.Takes, Run: getDel, Summary: "Returns a string and deletes it."},
		{Name: "getex", Arity: -2, Flags: core.Write | fast, Keys: first, Use: use.Modifies, Run: getEx, Summary: "Returns a string and changes its deadline."},
		{Name: "getrange", Arity: 4, Flags: reads, Keys: first, Run: getRange, Summary: "Returns part of a string."},
		{Name: "getset", Arity: 3, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: getSet, Summary: "Replaces a string and returns the old one."},
		{Name: "incr", Arity: 2, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: incr, Summary: "Adds one to an integer."},
		{Name: "incrby", Arity: 3, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: incrBy, Summary: "Adds to an integer."},
		{Name: "incrbyfloat", Arity: 3, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: incrByFloat, Summary: "Adds to a decimal number."},
		{Name: "increx", Arity: -2, Flags: puts | fast, Keys: first, Use: use.Modifies, Run: incrEx, Summary: "Adds to a number within bounds, and sets its deadline."},
		{Name: "lcs", Arity: -3, Flags: reads, Keys: core.TwoArgs, Run: lcs, Summary: "Finds the longest subsequence that two strings share."},
		{Name: "mget", Arity: -2, Flags: reads | fast, Keys: core.AllArgs, Tips: core.SplitByKey, Run: mGet, Summary: "Returns several strings."},
		{Name: "mset", Arity: -3, Flags: puts, Keys: pairs, Tips: core.EverySplit, Use: use.Replaces, Run: mSet, Summary: "Stores several strings at once."},
		{Name: "msetex", Arity: -4, Flags: puts, FindKeys: mSetExKeys, Use: use.Replaces, Run: mSetEx, Summary: "Stores several strings with one deadline."},
		{Name: "msetnx", Arity: -3, Flags: puts, Keys: pairs, Use: use.Creates, Run: mSetNX, Summary: "Stores several strings if none of the keys exists."},
		{Name: "psetex", Arity: 4, Flags: puts, Keys: first, Use: use.Replaces, Run: setFor(arg.PX, "psetex"), Summary: "Stores a string for some milliseconds."},
		{Name: "set", Arity: -3, Flags: puts | core.Brief, Keys: first, Use: use.Varying(use.Modifies, setUse), Run: set, Summary: "Stores a string, in place of any value."},
		{Name: "setex", Arity: 4, Flags: puts, Keys: first, Use: use.Replaces, Run: setFor(arg.EX, "setex"), Summary: "Stores a string for some seconds."},
		{Name: "setnx", Arity: 3, Flags: puts | fast, Keys: first, Use: use.Creates, Run: setNX, Summary: "Stores a string if the key does not exist."},
		{Name: "setrange", Arity: 4, Flags: writes, Keys: first, Use: use.Updates, Run: setRange, Summary: "Overwrites part of a string."},
		{Name: "strlen", Arity: 2, Flags: reads | fast, Keys: first, Use: use.Peeks, Run: strLen, Summary: "Returns a string's length."},
		{Name: "substr", Arity: 4, Flags: reads, Keys: first, Run: getRange, Summary: "Returns part of a string, as GETRANGE does."},
	},
}

// encoding gives the name that Redis would, since tools look at it.
func encoding(it *core.Item) string {
	const maxEmbedded = 44
	if _, isInt := protocol.ParseInt(it.Bytes()); isInt {
		return "int"
	}
	if len(it.Bytes()) <= maxEmbedded {
		return "embstr"
	}
	return "raw"
}

func replyBit(tx *core.Tx, bit bool) error {
	if bit {
		tx.Out.Int(1)
	} else {
		tx.Out.Int(0)
	}
	return nil
}
