// Package set holds the set commands. A small set is packed, as sorted integers
// if it holds nothing else, and a large one is a hash table.
package set

import (
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads   = core.ReadOnly
	shrinks = core.Write
	grows   = core.Write | core.DenyOOM
	stores  = grows | core.ByValue
	fast    = core.Fast
)

var first, all = core.FirstArg, core.AllArgs

// Family is the set type and its commands.
var Family = core.Family{
	Group: "set",
	Types: []core.Type{{ID: core.Set, Check: checkPacked, Load: loadTable, Patch: patchTable, Encoding: encoding, Elements: elements, Build: build}},
	Commands: []*core.Command{
		{Name: "sadd", Arity: -3, Flags: grows | fast, Keys: first, Member: 2, Use: use.Inserts, Run: change(true, "sadd"), Summary: "Adds members."},
		{Name: "scard", Arity: 2, Flags: reads | fast, Keys: first, Use: use.Peeks, Run: sCard, Summary: "Returns the number of members."},
		{Name: "sdiff", Arity: -2, Flags: reads, Keys: all, Run: show(difference), Summary: "Returns the members of a set that the others lack."},
		{Name: "sdiffstore", Arity: -3, Flags: stores, Keys: all, Use: use.Stores, Run: store(difference, "sdiffstore"), Summary: "Stores the members of a set that the others lack."},
		{Name: "sinter", Arity: -2, Flags: reads, Keys: all, Run: show(intersection), Summary: "Returns the members that sets share."},
		{Name: "sintercard", Arity: -3, Flags: reads, FindKeys: core.CountedKeys(1), Run: sInterCard, Summary: "Counts the members that sets share."},
		{Name: "sinterstore", Arity: -3, Flags: stores, Keys: all, Use: use.Stores, Run: store(intersection, "sinterstore"), Summary: "Stores the members that sets share."},
		{Name: "sismember", Arity: 3, Flags: reads | fast, Keys: first, Member: 2, Use: use.Peeks, Run: isMember(false), Summary: "Tells whether something is a member."},
		{Name: "smembers", Arity: 2, Flags: reads, Keys: first, Run: sMembers, Summary: "Returns all members."},
		{Name: "smismember", Arity: -3, Flags: reads | fast, Keys: first, Run: isMember(true), Summary: "Tells which of several things are members."},
		{Name: "smove", Arity: 4, Flags: shrinks | fast, Keys: core.TwoArgs, Use: use.Moves, Run: sMove, Summary: "Moves a member to another set."},
		{Name: "spop", Arity: -2, Flags: shrinks | fast, Keys: first, Use: use.Takes, Run: sPop, Summary: "Takes random members."},
		{Name: "srandmember", Arity: -2, Flags: reads, Keys: first, Run: sRandMember, Summary: "Returns random members."},
		{Name: "srem", Arity: -3, Flags: shrinks | fast, Keys: first, Member: 2, Use: use.Deletes, Run: change(false, "srem"), Summary: "Removes members."},
		{Name: "sscan", Arity: -3, Flags: reads, Keys: first, Run: sScan, Summary: "Returns the members a few at a time."},
		{Name: "sunion", Arity: -2, Flags: reads, Keys: all, Run: show(union), Summary: "Returns the members of any of several sets."},
		{Name: "sunionstore", Arity: -3, Flags: stores, Keys: all, Use: use.Stores, Run: store(union, "sunionstore"), Summary: "Stores the members of any of several sets."},
	},
}

func encoding(it *core.Item) string {
	switch b := it.Bytes(); {
	case b == nil:
		return "hashtable"
	case b[0] == 0:
		return "listpack"
	}
	return "intset"
}
