// Package hash holds the hash type, whose fields may have deadlines of their own.
package hash

import (
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	walks = core.ReadOnly
	reads = core.ReadOnly | core.Fast
	edits = core.Write | core.Fast
	grows = edits | core.DenyOOM
)

var first = core.FirstArg

// Family is the hash type and its commands.
var Family = core.Family{
	Group: "hash",
	Types: []core.Type{{
		ID: core.Hash, Check: checkPacked, Load: loadTable, Patch: patchTable, Encoding: encoding, Digest: digest,
		Soonest: soonest, Expire: expireFields, Elements: elements, Build: build,
	}},
	Commands: []*core.Command{
		{Name: "hdel", Arity: -3, Flags: edits, Keys: first, Member: 2, Use: use.Deletes, Run: hDel, Summary: "Deletes fields."},
		{Name: "hexists", Arity: 3, Flags: reads, Keys: first, Member: 2, Use: use.Peeks, Run: hExists, Summary: "Tells whether a field exists."},
		{Name: "hexpire", Arity: -6, Flags: edits, Keys: first, Use: use.Updates, Run: hExpire(arg.EX, "hexpire"), Summary: "Gives fields some seconds to live."},
		{Name: "hexpireat", Arity: -6, Flags: edits, Keys: first, Use: use.Updates, Run: hExpire(arg.EXAT, "hexpireat"), Summary: "Gives fields a deadline in Unix seconds."},
		{Name: "hexpiretime", Arity: -5, Flags: reads, Keys: first, Run: tellDeadlines(arg.EXAT), Summary: "Returns fields' deadlines in Unix seconds."},
		{Name: "hget", Arity: 3, Flags: reads, Keys: first, Member: 2, Run: hGet, Summary: "Returns a field's value."},
		{Name: "hgetall", Arity: 2, Flags: walks, Keys: first, Run: list(names | values), Summary: "Returns all fields with their values."},
		{Name: "hgetdel", Arity: -5, Flags: edits, Keys: first, Use: use.Takes, Run: hGetDel, Summary: "Returns fields' values and deletes the fields."},
		{Name: "hgetex", Arity: -5, Flags: edits, Keys: first, Use: use.Modifies, Run: hGetEx, Summary: "Returns fields' values and changes their deadlines."},
		{Name: "hincrby", Arity: 4, Flags: grows, Keys: first, Member: 2, Use: use.Modifies, Run: hIncrBy, Summary: "Adds to a field's integer."},
		{Name: "hincrbyfloat", Arity: 4, Flags: grows, Keys: first, Member: 2, Use: use.Modifies, Run: hIncrByFloat, Summary: "Adds to a field's decimal number."},
		{Name: "hkeys", Arity: 2, Flags: walks, Keys: first, Run: list(names), Summary: "Returns the names of all fields."},
		{Name: "hlen", Arity: 2, Flags: reads, Keys: first, Use: use.Peeks, Run: hLen, Summary: "Returns the number of fields."},
		{Name: "hmget", Arity: -3, Flags: reads, Keys: first, Member: 2, Run: hMGet, Summary: "Returns several fields' values."},
		{Name: "hmset", Arity: -4, Flags: grows, Keys: first, Member: 2, Use: use.Updates, Run: hMSet, Summary: "Stores fields, as HSET does, and answers OK."},
		{Name: "hpersist", Arity: -5, Flags: edits, Keys: first, Use: use.Updates, Run: hPersist, Summary: "Removes fields' deadlines."},
		{Name: "hpexpire", Arity: -6, Flags: edits, Keys: first, Use: use.Updates, Run: hExpire(arg.PX, "hpexpire"), Summary: "Gives fields some milliseconds to live."},
		{Name: "hpexpireat", Arity: -6, Flags: edits, Keys: first, Use: use.Updates, Run: hExpire(arg.PXAT, "hpexpireat"), Summary: "Gives fields a deadline in Unix milliseconds."},
		{Name: "hpexpiretime", Arity: -5, Flags: reads, Keys: first, Run: tellDeadlines(arg.PXAT), Summary: "Returns fields' deadlines in Unix milliseconds."},
		{Name: "hpttl", Arity: -5, Flags: reads, Keys: first, Run: tellDeadlines(arg.PX), Summary: "Returns the milliseconds that fields have left."},
		{Name: "hrandfield", Arity: -2, Flags: walks, Keys: first, Run: hRandField, Summary: "Returns fields picked at random."},
		{Name: "hscan", Arity: -3, Flags: walks, Keys: first, Run: hScan, Summary: "Walks over the fields, a few at a time."},
		{Name: "hset", Arity: -4, Flags: grows, Keys: first, Member: 2, Use: use.Updates, Run: hSet, Summary: "Stores fields, and counts the new ones."},
		{Name: "hsetex", Arity: -6, Flags: grows, Keys: first, Use: use.Updates, Run: hSetEx, Summary: "Stores fields with a deadline."},
		{Name: "hsetnx", Arity: 4, Flags: grows, Keys: first, Member: 2, Use: use.Inserts, Run: hSetNX, Summary: "Stores a field if it does not exist."},
		{Name: "hstrlen", Arity: 3, Flags: reads, Keys: first, Use: use.Peeks, Run: hStrLen, Summary: "Returns the length of a field's value."},
		{Name: "httl", Arity: -5, Flags: reads, Keys: first, Run: tellDeadlines(arg.EX), Summary: "Returns the seconds that fields have left."},
		{Name: "hvals", Arity: 2, Flags: walks, Keys: first, Run: list(values), Summary: "Returns the values of all fields."},
	},
}
