package catalog

import (
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// keyFlagNames are in the order of the flags.
var keyFlagNames = []string{"RO", "RW", "OW", "RM", "access", "update", "insert", "delete"}

func namesOf(flags store.KeyFlags) (names []string) {
	for i, name := range keyFlagNames {
		if flags&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// writeKeySpecs writes one specification, or two if the first key is used in a way of its own.
func writeKeySpecs(out *protocol.Writer, spec *store.Command) {
	keys := spec.Keys
	switch {
	case keys == (store.KeyRange{}) && spec.FindKeys == nil:
		out.Set(0)
	case spec.Use.Rest == 0:
		out.Set(1)
		writeKeySpec(out, spec, 0, keys)
	default:
		out.Set(2)
		writeKeySpec(out, spec, 0, store.KeyRange{First: keys.First, Last: keys.First, Step: 1})
		keys.First += keys.Step
		writeKeySpec(out, spec, 1, keys)
	}
}

// writeKeySpec describes a range of keys that begins with the command's nth.
func writeKeySpec(out *protocol.Writer, spec *store.Command, n int, keys store.KeyRange) {
	flags := namesOf(spec.KeyFlags(nil, n))
	switch {
	case spec.Flags&store.PubSub != 0:
		flags = []string{"not_key"}
	case spec.Use.ByArgs != nil:
		flags = append(flags, "variable_flags")
	}
	search := func(step, kind string, fields int) {
		out.BulkString(step)
		out.Map(2)
		command.WriteStrings(out, "type", kind, "spec")
		out.Map(fields)
	}
	out.Map(3)
	out.BulkString("flags")
	writeWords(out, flags)
	if spec.FindKeys != nil {
		search("begin_search", "unknown", 0)
		search("find_keys", "unknown", 0)
		return
	}
	if keys.Last > 0 {
		keys.Last -= keys.First
	}
	search("begin_search", "index", 1)
	command.WriteInt(out, "index", int64(keys.First))
	search("find_keys", "range", 3)
	command.WriteInt(out, "lastkey", int64(keys.Last))
	command.WriteInt(out, "keystep", int64(keys.Step))
	command.WriteInt(out, "limit", 0)
}

func (f family) commandGetKeys(withFlags bool) command.Handler {
	return func(c command.Call, args [][]byte) error {
		args = args[2:]
		cmd, refusal := f.table.Resolve(args, nil)
		switch {
		case cmd == nil:
			return protocol.Error("ERR Invalid command specified")
		case !cmd.Keyed && cmd.Spec.FindKeys == nil || cmd.Spec.Flags&store.PubSub != 0:
			return protocol.Error("ERR The command has no key arguments")
		case refusal != "":
			return protocol.Error("ERR Invalid number of arguments specified for command")
		}
		keys := cmd.Spec.KeyIndexes(nil, args)
		if len(keys) == 0 && cmd.Spec.Flags&store.RunsScript == 0 {
			return protocol.Error("ERR Invalid arguments specified for command")
		}
		out := c.Out()
		out.Array(len(keys))
		for n, i := range keys {
			if withFlags {
				out.Array(2)
			}
			out.Bulk(args[i])
			if withFlags {
				writeWords(out, namesOf(cmd.Spec.KeyFlags(args, n)))
			}
		}
		return nil
	}
}
