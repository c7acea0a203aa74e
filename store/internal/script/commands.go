package script

import (
	"github.com/shoal-cache/shoal/store/internal/core"
)

const (
	reads   = core.UsesAnnex
	changes = core.UsesAnnex | core.Write | core.AllDatabases
)

// Family is the scripting commands.
var Family = core.Family{
	Group:    "scripting",
	NewAnnex: newEngine,
	Commands: []*core.Command{
		running("eval", 0, "Runs a Lua script.", eval(byText, false), byText.crossesSlots),
		running("eval_ro", core.ReadOnly, "Runs a Lua script that only reads.", eval(byText, true), byText.crossesSlots),
		running("evalsha", 0, "Runs a cached script by its SHA-1.", eval(byDigest, false), byDigest.crossesSlots),
		running("evalsha_ro", core.ReadOnly, "Runs a cached script that only reads.", eval(byDigest, true), byDigest.crossesSlots),
		{Name: "script", Arity: -2, Summary: "Holds the SCRIPT subcommands.", Subcommands: []*core.Command{
			managing("script|load", 3, 0, "Caches a script on this node.", scriptLoad, core.EveryNode...),
			managing("script|exists", -3, 0, "Says which scripts are cached.", scriptExists, core.AllOfShards...),
			managing("script|flush", -2, 0, "Empties this node's cache of scripts.", scriptFlush, core.EveryNode...),
			managing("script|kill", -2, core.AllowBusy, "Stops the scripts that are running long.", kill(evaluated), core.AnyShard...),
			managing("script|debug", 3, 0, "Accepts only NO: there is no debugger.", scriptDebug),
		}},
		running("fcall", core.UsesAnnex, "Calls a function.", fcall(false), functionCrossesSlots),
		running("fcall_ro", core.UsesAnnex|core.ReadOnly, "Calls a function that only reads.", fcall(true), functionCrossesSlots),
		{Name: "function", Arity: -2, Summary: "Holds the FUNCTION subcommands.", Subcommands: []*core.Command{
			managing("function|load", -3, changes|core.DenyOOM, "Gives this shard a library of functions.", functionLoad, core.EveryShard...),
			managing("function|delete", 3, changes, "Removes a library.", functionDelete, core.EveryShard...),
			managing("function|flush", -2, changes, "Removes all libraries.", functionFlush, core.EveryShard...),
			managing("function|restore", -3, changes|core.DenyOOM, "Loads what FUNCTION DUMP returned.", functionRestore, core.EveryShard...),
			managing("function|list", -2, reads, "Lists the libraries, with their functions.", functionList, "nondeterministic_output_order"),
			managing("function|dump", 2, reads, "Returns all libraries, in Redis's format.", functionDump),
			managing("function|kill", -2, core.AllowBusy, "Stops the function that is running long.", kill(function), core.AnyShard...),
			managing("function|stats", 2, core.AllowBusy, "Counts the functions, and names one that is running long.", functionStats,
				"nondeterministic_output", "request_policy:all_shards", "response_policy:special"),
		}},
	},
}

func running(name string, flags core.Flags, summary string, run core.Handler, locksAll func(*core.DB, [][]byte) bool) *core.Command {
	return &core.Command{
		Name: name, Arity: -3, Flags: flags | core.NoScript | core.Stale | core.AnyKeys | core.RunsScript,
		FindKeys: core.CountedKeys(2), LocksAll: locksAll, Summary: summary, Run: run,
	}
}

func managing(name string, arity int, flags core.Flags, summary string, run core.Handler, tips ...string) *core.Command {
	return &core.Command{Name: name, Arity: arity, Flags: flags | core.NoScript, Summary: summary, Tips: tips, Run: run}
}
