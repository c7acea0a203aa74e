package meter

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Family returns the commands.
func (m *Meters) Family() command.Family {
	const admin = store.Admin | store.NoScript
	rows := []command.Row{
		command.New("cluster|hotkeys", -2, command.Anytime|store.NoScript|store.NoMulti|store.Dangerous, "cluster", "Lists the whole cluster's hot keys.", m.clusterHotKeys),
		command.New("hotkeys|start", -2, admin, "server", "Begins to rank this node's keys by time or bytes.", m.hotKeysStart),
		command.New("hotkeys|stop", 2, admin, "server", "Ends the ranking, and keeps its result.", m.hotKeysStop),
		command.New("hotkeys|get", 2, admin, "server", "Returns the ranking.", m.hotKeysGet),
		command.New("hotkeys|reset", 2, admin, "server", "Forgets the ranking.", m.hotKeysReset),
	}
	return command.Family{Rows: rows, Info: []command.Section{{Title: "Hotkeys", Write: m.info}}}
}

func (m *Meters) info(i *command.Info) {
	now, logged := m.Watcher.Alarms()
	i.Int("hot_keys", int64(now))
	i.Int("hot_keys_detected", logged)
	i.Bool("hotkeys-tracking-active", m.profiler.Active())
}

func (m *Meters) clusterHotKeys(c command.Call, args [][]byte) error {
	count := int64(10)
	if len(args) > 2 {
		if len(args) != 4 || !command.Is(args[2], "count") {
			return protocol.ErrSyntax
		}
		if count, _ = protocol.ParseInt(args[3]); count < 1 {
			return protocol.Error("ERR COUNT must be a positive integer")
		}
	}
	c.Block(func(context.Context) error {
		elsewhere := func(h hotkeys.Hot) bool { return h.Database != c.Caller().Database() }
		hot, out := slices.DeleteFunc(slices.Clone(m.Watcher.Survey()), elsewhere), c.Out()
		hot = hot[:min(int64(len(hot)), count)]
		out.Array(len(hot))
		for _, h := range hot {
			out.Map(7)
			command.WriteStrings(out, "key", string(h.Key), "shard", h.Shard)
			command.WriteInt(out, "reads-per-sec", int64(math.Round(h.Reads)))
			command.WriteInt(out, "writes-per-sec", int64(math.Round(h.Writes)))
			command.WriteInt(out, "bytes-per-sec", int64(math.Round(h.Bytes)))
			out.BulkString("share")
			out.Double(math.Round(h.Share*1000) / 1000)
			command.WriteStrings(out, "hot-by", strings.Join(h.Reasons(), ","))
		}
		return nil
	})
	return nil
}

func (m *Meters) hotKeysStart(c command.Call, args [][]byte) error {
	plan, err := hotkeys.ParsePlan(args[2:], m.gate.Peek().Slots)
	if err != nil {
		return err
	}
	c.Out().OK()
	return m.profiler.Start(plan, moment())
}

func (m *Meters) hotKeysStop(c command.Call, args [][]byte) error {
	if m.profiler.Stop(moment()) {
		return command.OK(c, args)
	}
	c.Out().Null()
	return nil
}

func (m *Meters) hotKeysGet(c command.Call, _ [][]byte) error {
	m.profiler.Report(c.Out(), moment())
	return nil
}

func (m *Meters) hotKeysReset(c command.Call, _ [][]byte) error {
	c.Out().OK()
	return m.profiler.Reset()
}
