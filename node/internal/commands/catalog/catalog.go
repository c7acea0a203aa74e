// Package catalog holds COMMAND, which describes the commands.
package catalog

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

type family struct{ table *command.Table }

// Family returns the commands.
func Family(table *command.Table) command.Family {
	f := family{table}
	return command.Family{Rows: []command.Row{
		command.New("command", -1, command.Anytime, "server", "Describes every command.", f.commandInfo),
		table.Help("command", "server"),
		command.New("command|count", 2, command.Anytime, "server", "Counts the commands.", f.commandCount),
		command.New("command|info", -2, command.Anytime, "server", "Gives the arity, flags and keys of commands.", f.commandInfo),
		command.New("command|docs", -2, command.Anytime, "server", "Says what commands do.", f.commandDocs),
		command.New("command|list", -2, command.Anytime, "server", "Names the commands, or those that match.", f.commandList),
		command.New("command|getkeys", -3, command.Anytime, "server", "Picks the keys out of a whole command.", f.commandGetKeys(false)),
		command.New("command|getkeysandflags", -3, command.Anytime, "server", "Picks out the keys, and says how each is used.", f.commandGetKeys(true)),
	}}
}

// named returns the commands with the given names, nil for each that is unknown, or
// all commands if no name is given.
func (f family) named(names [][]byte) []*command.Command {
	if len(names) == 0 {
		return f.table.Top()
	}
	found := make([]*command.Command, len(names))
	for i, name := range names {
		found[i] = f.table.Named(string(name))
	}
	return found
}

func (f family) commandCount(c command.Call, _ [][]byte) error {
	c.Out().Int(int64(len(f.table.Top())))
	return nil
}

func (f family) commandInfo(c command.Call, args [][]byte) error {
	writeInfos(c.Out(), f.named(args[min(2, len(args)):]))
	return nil
}

func writeInfos(out *protocol.Writer, commands []*command.Command) {
	out.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			out.Null()
			continue
		}
		spec := cmd.Spec
		out.Array(10)
		out.BulkString(spec.Name)
		out.Int(int64(spec.Arity))
		writeWords(out, spec.FlagNames())
		out.Int(int64(spec.Keys.First))
		out.Int(int64(spec.Keys.Last))
		out.Int(int64(spec.Keys.Step))
		writeWords(out, spec.Categories())
		out.Set(len(spec.Tips))
		command.WriteStrings(out, spec.Tips...)
		writeKeySpecs(out, spec)
		if cmd.Subs == nil {
			out.Set(0)
		} else {
			writeInfos(out, command.Sorted(cmd.Subs))
		}
	}
}

func writeWords(out *protocol.Writer, words []string) {
	out.Set(len(words))
	for _, word := range words {
		out.Simple(word)
	}
}

func (f family) commandDocs(c command.Call, args [][]byte) error {
	writeDocs(c.Out(), slices.DeleteFunc(f.named(args[2:]), func(cmd *command.Command) bool { return cmd == nil }))
	return nil
}

func writeDocs(out *protocol.Writer, commands []*command.Command) {
	out.Map(len(commands))
	for _, cmd := range commands {
		out.BulkString(cmd.Spec.Name)
		out.Map(2 + min(len(cmd.Subs), 1))
		command.WriteStrings(out, "summary", cmd.Spec.Summary, "group", cmd.Spec.Group)
		if cmd.Subs != nil {
			out.BulkString("subcommands")
			writeDocs(out, command.Sorted(cmd.Subs))
		}
	}
}

func (f family) commandList(c command.Call, args [][]byte) error {
	keep := func(*store.Command) bool { return true }
	if len(args) > 2 {
		if len(args) != 5 || !command.Is(args[2], "filterby") {
			return protocol.ErrSyntax
		}
		switch value := strings.ToLower(string(args[4])); {
		case command.Is(args[3], "module"):
			keep = func(*store.Command) bool { return false }
		case command.Is(args[3], "aclcat"):
			keep = func(spec *store.Command) bool { return slices.Contains(spec.Categories(), "@"+value) }
		case command.Is(args[3], "pattern"):
			keep = func(spec *store.Command) bool { return store.Match([]byte(value), spec.Name) }
		default:
			return protocol.ErrSyntax
		}
	}
	command.WriteList(c.Out(), f.table.Names(keep))
	return nil
}
