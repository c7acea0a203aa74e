package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/migration"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	errSetSlotUsage protocol.Error = "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP"
	errMigrateUsage protocol.Error = "ERR Shoal moves whole slots: MIGRATE works only after CLUSTER SETSLOT MIGRATING, towards that node, " +
		"and without COPY. Use CLUSTER MIGRATION IMPORT, or DUMP and RESTORE for one key"
)

func (a commands) moveCommands() []command.Row {
	return []command.Row{
		a.change("setslot", -4, "Opens or closes the move of one slot.", a.setSlot),
		a.change("migration", -4, "Starts, shows or cancels imports of slots into this master.", a.migration),
		{Run: a.migrate, Secret: command.AfterAuth, Spec: store.Command{
			Name: "migrate", Arity: -6, Flags: store.NoScript | store.Dangerous, Group: "generic",
			Summary: "Moves the open slot that the keys are in.",
		}},
	}
}

func (a commands) setSlot(c command.Call, args [][]byte) error {
	l := a.listing(c)
	if !l.IsMaster() {
		return protocol.Error("ERR Please use SETSLOT only with masters.")
	}
	slot, ok := parseSlot(args[2])
	if !ok {
		return errBadSlot
	}
	action := strings.ToLower(string(args[3]))
	if action == "stable" && len(args) == 4 {
		a.mover.Unmark(slot)
		c.Out().OK()
		return nil
	}
	if len(args) != 5 || !slices.Contains([]string{"importing", "migrating", "node"}, action) {
		return errSetSlotUsage
	}
	other, known := l.Topology.Node(string(args[4]))
	switch {
	case action == "migrating" && !l.Holds(slot):
		return protocol.Error(fmt.Sprint("ERR I'm not the owner of hash slot ", slot))
	case action == "importing" && l.View.Slots.Has(slot):
		return protocol.Error(fmt.Sprint("ERR I'm already the owner of hash slot ", slot))
	case !known && action == "node":
		return protocol.Error(fmt.Sprintf("ERR Unknown node %.64s", args[4]))
	case !known:
		return protocol.Error(fmt.Sprintf("ERR I don't know about node %.64s", args[4]))
	case !l.isMaster(other):
		return protocol.Error("ERR Target node is not a master")
	case action == "node":
		return okAfter(c, func(context.Context) error { return a.mover.Move(slot, other.Shard) })
	}
	if err := a.mover.Mark(migration.OpenSlot{Slot: slot, Importing: action == "importing", Node: other.ID}); err != nil {
		return err
	}
	c.Out().OK()
	return nil
}

// migratedKeys returns the keys of a MIGRATE command.
func migratedKeys(args [][]byte) ([][]byte, error) {
	for i := 6; i < len(args); i++ {
		switch strings.ToLower(string(args[i])) {
		case "keys":
			return args[i+1:], nil
		case "copy":
			return nil, errMigrateUsage
		case "auth":
			i++ // peers have their own way of knowing each other
		case "auth2":
			i += 2
		case "replace":
		default:
			return nil, protocol.ErrSyntax
		}
	}
	return args[3:4], nil
}

func (a commands) migrate(c command.Call, args [][]byte) error {
	keys, err := migratedKeys(args)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		c.Out().Simple("NOKEY")
		return nil
	}
	slot := slots.Of(keys[0])
	if slices.ContainsFunc(keys, func(key []byte) bool { return slots.Of(key) != slot }) {
		return protocol.ErrCrossSlot
	}
	var target gossip.Node
	for _, open := range a.mover.OpenSlots() {
		if open.Slot == slot && !open.Importing {
			target, _ = a.cluster.State().Topology.Node(open.Node)
		}
	}
	switch port, _ := protocol.ParseInt(args[2]); {
	case !a.cluster.State().Holds(slot):
		c.Out().Simple("NOKEY") // they have gone with an earlier key
		return nil
	case target.ID == "" || int64(target.Port) != port:
		return errMigrateUsage
	}
	return okAfter(c, func(context.Context) error { return a.mover.Move(slot, target.Shard) })
}

func (a commands) migration(c command.Call, args [][]byte) error {
	action := strings.ToLower(string(args[2]))
	if action == "import" {
		return a.importSlots(c, args)
	}
	var match func(id string) bool
	switch which := strings.ToLower(string(args[3])); {
	case which == "all" && len(args) == 4:
		match = func(string) bool { return true }
	case which == "id" && len(args) == 5:
		match = func(id string) bool { return id == string(args[4]) }
	}
	switch {
	case match != nil && action == "status":
		writeTasks(c.Out(), slices.DeleteFunc(a.mover.Tasks(), func(t migration.Task) bool { return !match(t.ID) }))
	case match != nil && action == "cancel":
		c.Block(func(context.Context) error {
			n, err := a.mover.Cancel(match)
			c.Out().Int(int64(n))
			return err
		})
	default:
		return protocol.Error("ERR unknown argument")
	}
	return nil
}

func (a commands) importSlots(c command.Call, args [][]byte) error {
	if len(args[3:])%2 != 0 {
		return protocol.WrongArity("cluster|migration")
	}
	wanted, err := parseSlots(args[3:], 2)
	if err != nil {
		return err
	}
	if !a.cluster.State().IsMaster() {
		return protocol.Error("ERR slot migration not allowed on replica.")
	}
	c.Block(func(context.Context) error {
		id, err := a.mover.Import(wanted)
		c.Out().BulkString(id)
		return err
	})
	return nil
}

func writeTasks(out *protocol.Writer, tasks []migration.Task) {
	f := fields{out}
	moment := func(name string, t time.Time) { f.number(name, max(t.UnixMilli(), -1)) }
	out.Array(len(tasks))
	for _, t := range tasks {
		operation := "migrate"
		if t.Importing {
			operation = "import"
		}
		out.Map(12)
		f.text("id", t.ID)
		var ranges []string
		for _, r := range t.Slots {
			ranges = append(ranges, fmt.Sprintf("%d-%d", r.First, r.Last))
		}
		f.text("slots", strings.Join(ranges, " "))
		f.text("source", t.Source)
		f.text("dest", t.Dest)
		f.text("operation", operation)
		f.text("state", string(t.State))
		f.text("last_error", t.LastError)
		f.number("retries", int64(t.Retries))
		moment("create_time", t.Created)
		moment("start_time", t.Started)
		moment("end_time", t.Ended)
		f.number("write_pause_ms", t.Paused.Milliseconds())
	}
}
