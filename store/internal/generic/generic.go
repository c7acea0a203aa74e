// Package generic holds the commands that work on keys of any type, and on the
// keyspace as a whole.
package generic

import (
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	looks    = core.ReadOnly | core.NoTouch
	peeks    = looks | core.Fast
	inspects = looks | core.NoMissEvent
	retimes  = core.Write | core.Fast
	deletes  = core.Write | core.ByValue | core.NoTouch
	flushes  = core.Write | core.AllKeys | core.Dangerous
	restores = core.Write | core.DenyOOM | core.Dangerous
)

var (
	first  = core.FirstArg
	second = core.KeyRange{First: 2, Last: 2, Step: 1}
)

// Family is the commands.
var Family = core.Family{
	Group: "generic",
	Commands: []*core.Command{
		{Name: "copy", Arity: -3, Flags: core.Write | core.DenyOOM, Keys: core.TwoArgs, NamesDatabase: hasDBOption, Use: use.Copies, Run: copyKey, Summary: "Copies a value to another key."},
		{Name: "dbsize", Group: "server", Arity: 1, Flags: peeks | core.AllKeys, Tips: core.SumOfShards, Run: dbSize, Summary: "Returns the number of keys on this node."},
		{Name: "del", Arity: -2, Flags: deletes, Keys: core.AllArgs, Tips: core.SumOfSplit, Use: use.Removes, Run: del, Summary: "Deletes keys."},
		{Name: "dump", Arity: 2, Flags: core.ReadOnly, Keys: first, Run: dump, Summary: "Returns a value in the form that RESTORE takes."},
		{Name: "exists", Arity: -2, Flags: peeks, Keys: core.AllArgs, Tips: core.SumOfSplit, Use: use.Peeks, Run: exists, Summary: "Counts the keys that exist."},
		{Name: "expire", Arity: -3, Flags: retimes, Keys: first, Use: use.Updates, Run: expire(arg.EX, "expire"), Summary: "Gives a key some seconds to live."},
		{Name: "expireat", Arity: -3, Flags: retimes, Keys: first, Use: use.Updates, Run: expire(arg.EXAT, "expireat"), Summary: "Gives a key a deadline in Unix seconds."},
		{Name: "expiretime", Arity: 2, Flags: peeks, Keys: first, Run: tellDeadline(arg.EXAT), Summary: "Returns a key's deadline in Unix seconds."},
		{Name: "flushall", Group: "server", Arity: -1, Flags: flushes | core.AllDatabases, Tips: core.EveryShard, Run: flush((*core.Tx).Flush), Summary: "Deletes this shard's keys in every database."},
		{Name: "flushdb", Group: "server", Arity: -1, Flags: flushes, Tips: core.EveryShard, Run: flush((*core.Tx).FlushDatabase), Summary: "Deletes this shard's keys in the selected database."},
		{Name: "keys", Arity: 2, Flags: core.ReadOnly | core.Dangerous, Tips: core.JoinShards, Run: keys, Summary: "Returns this node's keys that match a pattern."},
		{Name: "move", Arity: 3, Flags: retimes, Keys: first, NamesDatabase: always, Use: use.Modifies, Run: move, Summary: "Moves a key to another database, on a standalone node."},
		{Name: "object", Arity: -2, Summary: "Holds the OBJECT subcommands.", Subcommands: []*core.Command{
			{Name: "object|encoding", Arity: 3, Flags: inspects, Keys: second, Use: use.Peeks, Run: inspect(encoding), Summary: "Names the form in which a value is kept."},
			{Name: "object|freq", Arity: 3, Flags: inspects, Keys: second, Use: use.Peeks, Run: inspect(frequency), Summary: "Returns the logarithmic count of a key's uses."},
			{Name: "object|idletime", Arity: 3, Flags: inspects, Keys: second, Use: use.Peeks, Run: inspect(idleTime), Summary: "Returns the seconds since a key was used."},
			{Name: "object|refcount", Arity: 3, Flags: inspects, Keys: second, Use: use.Peeks, Run: inspect(refCount), Summary: "Returns 1: values are never shared."},
		}},
		{Name: "persist", Arity: 2, Flags: retimes, Keys: first, Use: use.Updates, Run: persist, Summary: "Removes a key's deadline."},
		{Name: "pexpire", Arity: -3, Flags: retimes, Keys: first, Use: use.Updates, Run: expire(arg.PX, "pexpire"), Summary: "Gives a key some milliseconds to live."},
		{Name: "pexpireat", Arity: -3, Flags: retimes, Keys: first, Use: use.Updates, Run: expire(arg.PXAT, "pexpireat"), Summary: "Gives a key a deadline in Unix milliseconds."},
		{Name: "pexpiretime", Arity: 2, Flags: peeks, Keys: first, Run: tellDeadline(arg.PXAT), Summary: "Returns a key's deadline in Unix milliseconds."},
		{Name: "pttl", Arity: 2, Flags: peeks, Keys: first, Run: tellDeadline(arg.PX), Summary: "Returns the milliseconds that a key has left."},
		{Name: "randomkey", Arity: 1, Flags: core.ReadOnly, Run: randomKey, Summary: "Returns some key of this node."},
		{Name: "rename", Arity: 3, Flags: core.Write, Keys: core.TwoArgs, Use: use.Split(use.Takes, use.Replaces), Run: rename, Summary: "Renames a key, in place of any with the new name."},
		{Name: "renamenx", Arity: 3, Flags: core.Write | core.Fast, Keys: core.TwoArgs, Use: use.Split(use.Takes, use.Creates), Run: renameNX, Summary: "Renames a key if the new name is free."},
		{Name: "restore", Arity: -4, Flags: restores, Keys: first, Use: use.Replaces, Run: restore, Summary: "Creates a key from what DUMP returned, here or in Redis."},
		{Name: "restore-asking", Group: "server", Arity: -4, Flags: restores, Keys: first, Use: use.Replaces, Run: restore, Summary: "Does what RESTORE does."},
		{Name: "scan", Arity: -2, Flags: core.ReadOnly, Run: scan, Summary: "Walks over this node's keys, a few at a time."},
		{Name: "swapdb", Group: "server", Arity: 3, Flags: flushes | core.AllDatabases | core.Fast | core.ByValue, Run: swapDB, Summary: "Exchanges the keys of two databases, on a standalone node."},
		{Name: "touch", Arity: -2, Flags: core.ReadOnly | core.Fast, Keys: core.AllArgs, Tips: core.SumOfSplit, Use: use.Peeks, Run: touch, Summary: "Counts as a use of keys, and counts those that exist."},
		{Name: "ttl", Arity: 2, Flags: peeks, Keys: first, Run: tellDeadline(arg.EX), Summary: "Returns the seconds that a key has left."},
		{Name: "type", Arity: 2, Flags: peeks, Keys: first, Use: use.Peeks, Run: typeOf, Summary: "Returns the type of a key's value."},
		{Name: "unlink", Arity: -2, Flags: deletes | core.Fast, Keys: core.AllArgs, Tips: core.SumOfSplit, Use: use.Removes, Run: del, Summary: "Deletes keys, as DEL does."},
	},
}
