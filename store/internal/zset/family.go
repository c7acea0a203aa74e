// Package zset holds the commands of sorted sets. A small one is packed. A large
// one is a hash table of scores beside an order that counts its entries. Every kind
// of range is first turned into ranks, so LIMIT and ZCOUNT skip nothing one by one.
package zset

import (
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads   = core.ReadOnly
	shrinks = core.Write
	grows   = core.Write | core.DenyOOM
	stores  = grows | core.ByValue
	blocks  = core.Blocking
	fast    = core.Fast

	rising, falling = false, true
)

var (
	first   = core.FirstArg
	counted = core.CountedKeys(1)
	// A destination, and then counted keys.
	storing = core.CountedKeys(2, 1)
)

// Family is the sorted set type and its commands.
var Family = core.Family{
	Group: "sorted-set",
	Types: []core.Type{{ID: core.SortedSet, Check: checkPacked, Load: loadLarge, Patch: patchLarge, Encoding: encoding, Elements: elements, Build: build}},
	Commands: []*core.Command{
		{Name: "bzmpop", Arity: -5, Flags: shrinks | blocks, FindKeys: core.CountedKeys(2), Use: use.Takes, Run: multiPop(true), Summary: "Takes members from the first sorted set that has any, waiting if need be."},
		{Name: "bzpopmax", Arity: -3, Flags: shrinks | blocks | fast, Keys: collection.BeforeTimeout, Use: use.Takes, Run: blockingPop(falling), Summary: "Takes the highest member, waiting for one if need be."},
		{Name: "bzpopmin", Arity: -3, Flags: shrinks | blocks | fast, Keys: collection.BeforeTimeout, Use: use.Takes, Run: blockingPop(rising), Summary: "Takes the lowest member, waiting for one if need be."},
		{Name: "zadd", Arity: -4, Flags: grows | fast, Keys: first, Member: 3, Use: use.Updates, Run: add(false), Summary: "Adds members, or changes their scores."},
		{Name: "zcard", Arity: 2, Flags: reads | fast, Keys: first, Use: use.Peeks, Run: zCard, Summary: "Returns the number of members."},
		{Name: "zcount", Arity: 4, Flags: reads | fast, Keys: first, Run: count(byScore), Summary: "Counts the members between two scores."},
		{Name: "zdiff", Arity: -3, Flags: reads, FindKeys: counted, Run: combine("zdiff", difference, shown), Summary: "Returns the members of a sorted set that the others lack."},
		{Name: "zdiffstore", Arity: -4, Flags: stores, Keys: first, FindKeys: storing, Use: use.Stores, Run: combine("zdiffstore", difference, stored), Summary: "Stores the members of a sorted set that the others lack."},
		{Name: "zincrby", Arity: 4, Flags: grows | fast, Keys: first, Member: 3, Use: use.Modifies, Run: add(true), Summary: "Adds to a member's score."},
		{Name: "zinter", Arity: -3, Flags: reads, FindKeys: counted, Run: combine("zinter", intersection, shown), Summary: "Returns the members that sorted sets share."},
		{Name: "zintercard", Arity: -3, Flags: reads, FindKeys: counted, Run: combine("zintercard", intersection, tallied), Summary: "Counts the members that sorted sets share."},
		{Name: "zinterstore", Arity: -4, Flags: stores, Keys: first, FindKeys: storing, Use: use.Stores, Run: combine("zinterstore", intersection, stored), Summary: "Stores the members that sorted sets share."},
		{Name: "zlexcount", Arity: 4, Flags: reads | fast, Keys: first, Run: count(byLex), Summary: "Counts the members between two strings."},
		{Name: "zmpop", Arity: -4, Flags: shrinks, FindKeys: counted, Use: use.Takes, Run: multiPop(false), Summary: "Takes members from the first sorted set that has any."},
		{Name: "zmscore", Arity: -3, Flags: reads | fast, Keys: first, Run: scores(true), Summary: "Returns the scores of several members."},
		{Name: "zpopmax", Arity: -2, Flags: shrinks | fast, Keys: first, Use: use.Takes, Run: pop(falling), Summary: "Takes the highest members."},
		{Name: "zpopmin", Arity: -2, Flags: shrinks | fast, Keys: first, Use: use.Takes, Run: pop(rising), Summary: "Takes the lowest members."},
		{Name: "zrandmember", Arity: -2, Flags: reads, Keys: first, Run: zRandMember, Summary: "Returns random members."},
		{Name: "zrange", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{open: true}), Summary: "Returns the members between two ranks, scores or strings."},
		{Name: "zrangebylex", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{by: byLex}), Summary: "Returns the members between two strings."},
		{Name: "zrangebyscore", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{by: byScore}), Summary: "Returns the members between two scores."},
		{Name: "zrangestore", Arity: -5, Flags: stores, Keys: core.TwoArgs, Use: use.Stores, Run: zRangeStore, Summary: "Stores the members between two ranks, scores or strings."},
		{Name: "zrank", Arity: -3, Flags: reads | fast, Keys: first, Member: 2, Run: rank("zrank", rising), Summary: "Returns a member's place, counted from the lowest."},
		{Name: "zrem", Arity: -3, Flags: shrinks | fast, Keys: first, Member: 2, Use: use.Deletes, Run: zRem, Summary: "Removes members."},
		{Name: "zremrangebylex", Arity: 4, Flags: shrinks, Keys: first, Use: use.Deletes, Run: removeRange(byLex, "zremrangebylex"), Summary: "Removes the members between two strings."},
		{Name: "zremrangebyrank", Arity: 4, Flags: shrinks, Keys: first, Use: use.Deletes, Run: removeRange(byRank, "zremrangebyrank"), Summary: "Removes the members between two ranks."},
		{Name: "zremrangebyscore", Arity: 4, Flags: shrinks, Keys: first, Use: use.Deletes, Run: removeRange(byScore, "zremrangebyscore"), Summary: "Removes the members between two scores."},
		{Name: "zrevrange", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{backward: true}), Summary: "Returns the members between two ranks, highest first."},
		{Name: "zrevrangebylex", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{by: byLex, backward: true}), Summary: "Returns the members between two strings, highest first."},
		{Name: "zrevrangebyscore", Arity: -4, Flags: reads, Keys: first, Run: showRange(query{by: byScore, backward: true}), Summary: "Returns the members between two scores, highest first."},
		{Name: "zrevrank", Arity: -3, Flags: reads | fast, Keys: first, Member: 2, Run: rank("zrevrank", falling), Summary: "Returns a member's place, counted from the highest."},
		{Name: "zscan", Arity: -3, Flags: reads, Keys: first, Run: zScan, Summary: "Returns the members and scores a few at a time."},
		{Name: "zscore", Arity: 3, Flags: reads | fast, Keys: first, Member: 2, Run: scores(false), Summary: "Returns a member's score."},
		{Name: "zunion", Arity: -3, Flags: reads, FindKeys: counted, Run: combine("zunion", union, shown), Summary: "Returns the members of any of several sorted sets."},
		{Name: "zunionstore", Arity: -4, Flags: stores, Keys: first, FindKeys: storing, Use: use.Stores, Run: combine("zunionstore", union, stored), Summary: "Stores the members of any of several sorted sets."},
	},
}

// encoding gives the name that Redis would, since tools look at it.
func encoding(it *core.Item) string {
	if it.Object() != nil {
		return "skiplist"
	}
	return "listpack"
}
