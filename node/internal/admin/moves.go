package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/migrate"
	"github.com/shoal-cache/shoal/node/internal/migration"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errSetSlotUsage protocol.Error = "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP"

func (a commands) moveCommands() []command.Row {
	return []command.Row{
		a.change("setslot", -4, "Opens or closes the move of one slot.", a.setSlot),
		a.change("migration", -4, "Starts, checks, shows or cancels imports of slots into this master.", a.migration),
		{Run: a.migrate, Secret: command.AfterAuth, Spec: store.Command{
			Name: "migrate", Arity: -6, Flags: store.Write | store.NoScript | store.Dangerous, Group: "generic",
			Keys: store.KeyRange{First: 3, Last: 3, Step: 1}, FindKeys: migrate.FindKeys,
			Use:     store.KeyUse{First: store.KeyRW | store.KeyAccess | store.KeyDelete},
			Summary: "Moves keys to another server, or the open slot that they are in to another shard.",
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

// slotOf returns the slot by which a command with these keys is routed.
func (a commands) slotOf(database int, keys [][]byte) (int, error) {
	slot := store.SlotOf(database, keys[0])
	switch scattered := slices.ContainsFunc(keys, func(key []byte) bool { return store.SlotOf(database, key) != slot }); {
	case !scattered:
		return slot, nil
	case a.cluster.Standalone():
		return store.ManySlots, nil
	}
	return 0, protocol.ErrCrossSlot
}

// openMove returns the node to which a tool is moving a slot, if the request is a step of that. Only
// the port is compared, since a tool may know the node's host by any name.
func (a commands) openMove(slot int, r *migrate.Request) (target gossip.Node, found bool) {
	for _, open := range a.mover.OpenSlots() {
		if open.Slot == slot && !open.Importing {
			target, found = a.cluster.State().Topology.Node(open.Node)
		}
	}
	return target, found && !r.Copy && r.Port == strconv.Itoa(target.Port)
}

// isAtTarget reports whether a slot is no longer here, but with the node that the request names.
func (a commands) isAtTarget(slot int, r *migrate.Request) bool {
	now := a.cluster.State()
	if slot < 0 || now.Holds(slot) {
		return false
	}
	return slices.ContainsFunc(now.Topology.Members(now.Topology.Owner(slot)), func(n gossip.Node) bool {
		return r.Port == strconv.Itoa(n.Port) && slices.Contains([]string{n.IP, n.IPName, n.Hostname}, r.Host)
	})
}

func (a commands) migrate(c command.Call, args [][]byte) error {
	r, err := migrate.Parse(args)
	if err != nil {
		return err
	}
	if len(r.Keys) == 0 {
		c.Out().Simple("NOKEY")
		return nil
	}
	database := c.Caller().Database()
	slot, err := a.slotOf(database, r.Keys)
	if err != nil {
		return err
	}
	switch target, isSlotMove := a.openMove(slot, r); {
	case a.isAtTarget(slot, r):
		c.Out().Simple("NOKEY") // they have gone with an earlier key
		return nil
	case isSlotMove:
		return okAfter(c, func(context.Context) error { return a.mover.Move(slot, target.Shard) })
	case c.Nested():
		return protocol.Error("ERR MIGRATE to another server cannot be part of a transaction")
	}
	c.Block(func(ctx context.Context) error {
		found, err := a.sender.Send(ctx, r, database, slot)
		if found {
			c.Out().OK()
		} else {
			c.Out().Simple("NOKEY")
		}
		return err
	})
	return nil
}

func (a commands) migration(c command.Call, args [][]byte) error {
	action := strings.ToLower(string(args[2]))
	switch action {
	case "import":
		return a.importSlots(c, args)
	case "weigh":
		return a.weighSlots(c, args)
	case "fits":
		return a.checkRoom(c, args)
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

// weighSlots answers CLUSTER MIGRATION WEIGH first last..., with what FITS takes.
func (a commands) weighSlots(c command.Call, args [][]byte) error {
	if len(args[3:])%2 != 0 {
		return protocol.WrongArity("cluster|migration")
	}
	set, err := parseSlots(args[3:], 2)
	if err != nil {
		return err
	}
	return jsonAfter(c, func(context.Context) (store.Load, error) { return a.mover.Weigh(set) })
}

// checkRoom answers CLUSTER MIGRATION FITS load..., with the error that an import would get for lack of room.
func (a commands) checkRoom(c command.Call, args [][]byte) error {
	var all store.Load
	for _, text := range args[3:] {
		var load store.Load
		if json.Unmarshal(text, &load) != nil {
			return protocol.Error("ERR CLUSTER MIGRATION FITS takes replies to CLUSTER MIGRATION WEIGH")
		}
		all.Add(load)
	}
	return okAfter(c, func(context.Context) error { return a.mover.CheckRoom(all) })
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
