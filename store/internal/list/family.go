// Package list holds the list commands. A small list is packed, and a large one is
// a chain of chunks in the same format. Which it is depends only on the commands
// that made it, so it is the same on every node.
package list

import (
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads   = core.ReadOnly
	shrinks = core.Write
	grows   = core.Write | core.DenyOOM
	blocks  = core.Blocking
	fast    = core.Fast

	left, right = false, true
)

var first, two = core.FirstArg, core.TwoArgs

// Family is the list type and its commands.
var Family = core.Family{
	Group: "list",
	Types: []core.Type{{
		ID: core.List, Check: checkPacked, Patch: patchChain, Encoding: encoding, Elements: elements, Build: build,
		Load: func(dump []byte) (core.Object, error) { return loadChain(dump) },
	}},
	Commands: []*core.Command{
		{Name: "blmove", Arity: 6, Flags: grows | blocks, Keys: two, Use: use.Moves, Run: lMove, Summary: "Moves an element to another list, waiting for one if need be."},
		{Name: "blmpop", Arity: -5, Flags: shrinks | blocks, FindKeys: core.CountedKeys(2), Use: use.Takes, Run: multiPop(true), Summary: "Takes elements from the first list that has any, waiting if need be."},
		{Name: "blpop", Arity: -3, Flags: shrinks | blocks, Keys: collection.BeforeTimeout, Use: use.Takes, Run: blockingPop(left), Summary: "Takes a list's first element, waiting for one if need be."},
		{Name: "brpop", Arity: -3, Flags: shrinks | blocks, Keys: collection.BeforeTimeout, Use: use.Takes, Run: blockingPop(right), Summary: "Takes a list's last element, waiting for one if need be."},
		{Name: "brpoplpush", Arity: 4, Flags: grows | blocks, Keys: two, Use: use.Moves, Run: rPopLPush, Summary: "Moves the last element to the head of another list, waiting for one if need be."},
		{Name: "lindex", Arity: 3, Flags: reads, Keys: first, Run: lIndex, Summary: "Returns the element at an index."},
		{Name: "linsert", Arity: 5, Flags: grows, Keys: first, Use: use.Inserts, Run: lInsert, Summary: "Adds an element before or after another."},
		{Name: "llen", Arity: 2, Flags: reads | fast, Keys: first, Use: use.Peeks, Run: lLen, Summary: "Returns a list's length."},
		{Name: "lmove", Arity: 5, Flags: grows, Keys: two, Use: use.Moves, Run: lMove, Summary: "Moves an element from an end of one list to an end of another."},
		{Name: "lmpop", Arity: -4, Flags: shrinks, FindKeys: core.CountedKeys(1), Use: use.Takes, Run: multiPop(false), Summary: "Takes elements from the first list that has any."},
		{Name: "lpop", Arity: -2, Flags: shrinks | fast, Keys: first, Use: use.Takes, Run: pop(left), Summary: "Takes a list's first elements."},
		{Name: "lpos", Arity: -3, Flags: reads, Keys: first, Run: lPos, Summary: "Returns the indexes at which an element occurs."},
		{Name: "lpush", Arity: -3, Flags: grows | fast, Keys: first, Use: use.Inserts, Run: push(left, true), Summary: "Adds elements at the head."},
		{Name: "lpushx", Arity: -3, Flags: grows | fast, Keys: first, Use: use.Inserts, Run: push(left, false), Summary: "Adds elements at the head of a list that exists."},
		{Name: "lrange", Arity: 4, Flags: reads, Keys: first, Run: lRange, Summary: "Returns the elements between two indexes."},
		{Name: "lrem", Arity: 4, Flags: shrinks, Keys: first, Use: use.Deletes, Run: lRem, Summary: "Removes occurrences of an element."},
		{Name: "lset", Arity: 4, Flags: grows, Keys: first, Use: use.Updates, Run: lSet, Summary: "Replaces the element at an index."},
		{Name: "ltrim", Arity: 4, Flags: shrinks, Keys: first, Use: use.Deletes, Run: lTrim, Summary: "Keeps only the elements between two indexes."},
		{Name: "rpop", Arity: -2, Flags: shrinks | fast, Keys: first, Use: use.Takes, Run: pop(right), Summary: "Takes a list's last elements."},
		{Name: "rpoplpush", Arity: 3, Flags: grows, Keys: two, Use: use.Moves, Run: rPopLPush, Summary: "Moves the last element to the head of another list."},
		{Name: "rpush", Arity: -3, Flags: grows | fast, Keys: first, Use: use.Inserts, Run: push(right, true), Summary: "Adds elements at the tail."},
		{Name: "rpushx", Arity: -3, Flags: grows | fast, Keys: first, Use: use.Inserts, Run: push(right, false), Summary: "Adds elements at the tail of a list that exists."},
	},
}

func encoding(it *core.Item) string {
	if it.Object() != nil {
		return "quicklist"
	}
	return "listpack"
}
