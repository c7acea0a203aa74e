package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

func commandCommands() []Command {
	return []Command{
		row("command", -1, anytime, "server", "Describes every command.", commandInfo),
		row("command|help", 2, anytime, "server", "Lists the subcommands.", help),
		row("command|count", 2, anytime, "server", "Counts the commands.", commandCount),
		row("command|info", -2, anytime, "server", "Gives the arity, flags and keys of commands.", commandInfo),
		row("command|docs", -2, anytime, "server", "Says what commands do.", commandDocs),
		row("command|list", -2, anytime, "server", "Names the commands, or those that match.", commandList),
		row("command|getkeys", -3, anytime, "server", "Picks the keys out of a whole command.", commandGetKeys(false)),
		row("command|getkeysandflags", -3, anytime, "server", "Picks out the keys, and says how each is used.", commandGetKeys(true)),
	}
}

func sorted(commands map[string]*command) []*command {
	return slices.SortedFunc(maps.Values(commands), func(a, b *command) int { return strings.Compare(a.spec.Name, b.spec.Name) })
}

// named returns the commands with the given names, nil for each that is unknown, or
// all commands if no name is given.
func (t *table) named(names [][]byte) []*command {
	if len(names) == 0 {
		return sorted(t.byName)
	}
	found := make([]*command, len(names))
	for i, name := range names {
		container, sub, isSub := strings.Cut(string(name), "|")
		if found[i] = find(t.byName, []byte(container)); isSub && found[i] != nil {
			found[i] = find(found[i].subs, []byte(sub))
		}
	}
	return found
}

func help(c *Conn, args [][]byte) error {
	container := find(c.server.commands.byName, args[0])
	out := c.Out()
	out.Array(1 + 2*len(container.subs))
	out.Simple(strings.ToUpper(container.spec.Name) + " <subcommand> [<arg> ...]. Subcommands are:")
	for _, sub := range sorted(container.subs) {
		_, name, _ := strings.Cut(sub.spec.Name, "|")
		out.Simple(strings.ToUpper(name))
		out.Simple("    " + sub.spec.Summary)
	}
	return nil
}

func commandCount(c *Conn, _ [][]byte) error {
	c.Out().Int(int64(len(c.server.commands.byName)))
	return nil
}

func commandInfo(c *Conn, args [][]byte) error {
	writeInfos(c.Out(), c.server.commands.named(args[min(2, len(args)):]))
	return nil
}

func writeInfos(out *protocol.Writer, commands []*command) {
	out.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			out.Null()
			continue
		}
		spec := cmd.spec
		out.Array(10)
		out.BulkString(spec.Name)
		out.Int(int64(spec.Arity))
		writeWords(out, spec.FlagNames())
		out.Int(int64(spec.Keys.First))
		out.Int(int64(spec.Keys.Last))
		out.Int(int64(spec.Keys.Step))
		writeWords(out, spec.Categories())
		writeTips(out, spec.Name)
		writeKeySpecs(out, spec)
		if cmd.subs == nil {
			out.Set(0)
		} else {
			writeInfos(out, sorted(cmd.subs))
		}
	}
}

func writeWords(out *protocol.Writer, words []string) {
	out.Set(len(words))
	for _, word := range words {
		out.Simple(word)
	}
}

// tips tell a cluster client where to send a command that has no one slot, and
// how to merge the replies.
var tips = map[string][]string{
	"dbsize":   {"request_policy:all_shards", "response_policy:agg_sum"},
	"keys":     {"request_policy:all_shards", "nondeterministic_output_order"},
	"flushall": {"request_policy:all_shards", "response_policy:all_succeeded"},
	"flushdb":  {"request_policy:all_shards", "response_policy:all_succeeded"},
	"ping":     {"request_policy:all_shards", "response_policy:all_succeeded"},
	"wait":     {"request_policy:all_shards", "response_policy:agg_min"},
	"del":      {"request_policy:multi_shard", "response_policy:agg_sum"},
	"unlink":   {"request_policy:multi_shard", "response_policy:agg_sum"},
	"exists":   {"request_policy:multi_shard", "response_policy:agg_sum"},
	"touch":    {"request_policy:multi_shard", "response_policy:agg_sum"},
	"mget":     {"request_policy:multi_shard"},
	"mset":     {"request_policy:multi_shard", "response_policy:all_succeeded"},

	"config|set":       {"request_policy:all_nodes", "response_policy:all_succeeded"},
	"config|resetstat": {"request_policy:all_nodes", "response_policy:all_succeeded"},
	"script|load":      {"request_policy:all_nodes", "response_policy:all_succeeded"},
	"script|flush":     {"request_policy:all_nodes", "response_policy:all_succeeded"},
	"script|exists":    {"request_policy:all_shards", "response_policy:agg_logical_and"},
}

func writeTips(out *protocol.Writer, name string) {
	out.Set(len(tips[name]))
	writeStrings(out, tips[name]...)
}

// keyFlags says how a command uses its keys, as far as its row knows.
func keyFlags(spec *store.Command) []string {
	if spec.Flags&store.ReadOnly != 0 {
		return []string{"RO", "access"}
	}
	return []string{"RW", "access", "update"}
}

func writeKeySpecs(out *protocol.Writer, spec *store.Command) {
	keys := spec.Keys
	if keys == (store.KeyRange{}) && spec.FindKeys == nil {
		out.Set(0)
		return
	}
	search := func(step, kind string, fields int) {
		out.BulkString(step)
		out.Map(2)
		writeStrings(out, "type", kind, "spec")
		out.Map(fields)
	}
	out.Set(1)
	out.Map(3)
	out.BulkString("flags")
	writeWords(out, keyFlags(spec))
	if spec.FindKeys != nil {
		search("begin_search", "unknown", 0)
		search("find_keys", "unknown", 0)
		return
	}
	if keys.Last > 0 {
		keys.Last -= keys.First
	}
	search("begin_search", "index", 1)
	writeInt(out, "index", int64(keys.First))
	search("find_keys", "range", 3)
	writeInt(out, "lastkey", int64(keys.Last))
	writeInt(out, "keystep", int64(keys.Step))
	writeInt(out, "limit", 0)
}

func writeInt(out *protocol.Writer, name string, n int64) {
	out.BulkString(name)
	out.Int(n)
}

func commandDocs(c *Conn, args [][]byte) error {
	writeDocs(c.Out(), slices.DeleteFunc(c.server.commands.named(args[2:]), func(cmd *command) bool { return cmd == nil }))
	return nil
}

func writeDocs(out *protocol.Writer, commands []*command) {
	out.Map(len(commands))
	for _, cmd := range commands {
		out.BulkString(cmd.spec.Name)
		out.Map(2 + min(len(cmd.subs), 1))
		writeStrings(out, "summary", cmd.spec.Summary, "group", cmd.spec.Group)
		if cmd.subs != nil {
			out.BulkString("subcommands")
			writeDocs(out, sorted(cmd.subs))
		}
	}
}

func commandList(c *Conn, args [][]byte) error {
	keep := func(*store.Command) bool { return true }
	if len(args) > 2 {
		if len(args) != 5 || !is(args[2], "filterby") {
			return protocol.ErrSyntax
		}
		switch value := strings.ToLower(string(args[4])); {
		case is(args[3], "module"):
			keep = func(*store.Command) bool { return false }
		case is(args[3], "aclcat"):
			keep = func(spec *store.Command) bool { return slices.Contains(spec.Categories(), "@"+value) }
		case is(args[3], "pattern"):
			keep = func(spec *store.Command) bool { return store.Match([]byte(value), spec.Name) }
		default:
			return protocol.ErrSyntax
		}
	}
	writeList(c.Out(), c.server.commands.names(keep))
	return nil
}

func commandGetKeys(withFlags bool) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		args = args[2:]
		cmd, refusal := c.server.commands.resolve(args, nil)
		invalid := func(what string) error { return protocol.Error(fmt.Sprintf("ERR Invalid %s", what)) }
		switch {
		case cmd == nil:
			return invalid("command specified")
		case !cmd.keyed:
			return protocol.Error("ERR The command has no key arguments")
		case refusal != "":
			return invalid("number of arguments specified for command")
		}
		keys := cmd.spec.KeyIndexes(nil, args)
		if len(keys) == 0 && !strings.HasPrefix(cmd.spec.Name, "eval") {
			return invalid("arguments specified for command")
		}
		out := c.Out()
		out.Array(len(keys))
		for _, i := range keys {
			if withFlags {
				out.Array(2)
			}
			out.Bulk(args[i])
			if withFlags {
				writeWords(out, keyFlags(cmd.spec))
			}
		}
		return nil
	}
}
