package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/migration"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func (a commands) topologyCommands() []command.Row {
	overview := show("overview", 2, "Describes the whole cluster in JSON, as shoal status does.", a.overview)
	overview.Spec.Flags |= store.Dangerous | store.NoScript // it names keys
	return []command.Row{
		show("nodes", 2, "Lists the nodes, a line each.", a.nodes),
		show("slots", 2, "Lists the ranges of slots with the nodes that serve them.", a.slots),
		show("shards", 2, "Lists the shards with their slots and nodes.", a.shards),
		show("info", 2, "Reports the state of the cluster.", a.info),
		overview,
		show("replicas", 3, "Lists the replicas of a master.", a.replicas),
		show("slaves", 3, "Lists the replicas of a master.", a.replicas),
		show("myid", 2, "Returns this node's id.", func(c command.Call, _ [][]byte) error {
			c.Out().BulkString(a.cluster.ID())
			return nil
		}),
		show("myshardid", 2, "Returns the id of this node's shard.", func(c command.Call, _ [][]byte) error {
			c.Out().BulkString(a.cluster.State().Status.Shard)
			return nil
		}),
	}
}

// listing is the State as one client is shown it.
type listing struct {
	*state.State
	localIP string
	open    func() []migration.OpenSlot
}

func (a commands) listing(c command.Call) listing {
	l := listing{State: a.cluster.State(), open: a.mover.OpenSlots}
	if addr, ok := c.Caller().LocalAddr().(*net.TCPAddr); ok {
		l.localIP = addr.IP.String()
	}
	return l
}

// ip returns a node's address. One that has met nobody is where the client found it.
func (l listing) ip(n gossip.Node) string { return cmp.Or(n.ClientIP(), l.localIP) }

func (l listing) endpoint(n gossip.Node) string { return cmp.Or(l.Endpoint(n), l.localIP) }

func (l listing) failed(n gossip.Node) bool { return l.Topology.Health(n.ID) == gossip.Failed }

func (l listing) isMaster(n gossip.Node) bool {
	master, _ := l.Master(n.Shard)
	return master.ID == n.ID
}

func (l listing) health(n gossip.Node) string {
	switch {
	case l.failed(n), n.Leaving && !l.isMaster(n):
		return "fail"
	case n.Loading && !l.isMaster(n):
		return "loading"
	}
	return "online"
}

// members returns a shard's nodes, the master first.
func (l listing) members(shard string) []gossip.Node {
	replicas := slices.DeleteFunc(slices.Clone(l.Topology.Members(shard)), l.isMaster)
	if master, ok := l.Master(shard); ok {
		return slices.Insert(replicas, 0, master)
	}
	return replicas
}

func (l listing) line(n gossip.Node) string {
	flags, masterID, link := "master", "-", "connected"
	if !l.isMaster(n) {
		master, _ := l.Master(n.Shard)
		flags, masterID = "slave", cmp.Or(master.ID, "-")
	}
	if n.ID == l.Topology.Self().ID {
		flags = "myself," + flags
	}
	if l.failed(n) {
		flags, link = flags+",fail", "disconnected"
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%s %s:%d@%d", n.ID, l.ip(n), n.Port, n.BusPort)
	if n.Hostname != "" {
		line.WriteString("," + n.Hostname)
	}
	fmt.Fprintf(&line, " %s %s 0 0 %d %s", flags, masterID, l.Topology.Shard(n.Shard).Epoch, link)
	if l.isMaster(n) {
		for _, r := range l.Topology.Ranges(n.Shard) {
			line.WriteString(" " + r.String())
		}
	}
	if n.ID == l.Topology.Self().ID {
		for _, open := range l.open() {
			arrow := "->-"
			if open.Importing {
				arrow = "-<-"
			}
			fmt.Fprintf(&line, " [%d%s%s]", open.Slot, arrow, open.Node)
		}
	}
	return line.String()
}

func (a commands) nodes(c command.Call, _ [][]byte) error {
	l := a.listing(c)
	var text strings.Builder
	for _, n := range l.Topology.Nodes() {
		text.WriteString(l.line(n) + "\n")
	}
	c.Out().Verbatim(text.String())
	return nil
}

func (a commands) replicas(c command.Call, args [][]byte) error {
	l := a.listing(c)
	master, known := l.Topology.Node(string(args[2]))
	switch {
	case !known:
		return protocol.Error(fmt.Sprintf("ERR Unknown node %.64s", args[2]))
	case !l.isMaster(master):
		return protocol.Error("ERR The specified node is not a master")
	}
	replicas := l.members(master.Shard)[1:]
	c.Out().Array(len(replicas))
	for _, n := range replicas {
		c.Out().BulkString(l.line(n))
	}
	return nil
}

func (a commands) slots(c command.Call, _ [][]byte) error {
	type served struct {
		slots.Range
		nodes []gossip.Node
	}
	l, out := a.listing(c), c.Out()
	var all []served
	for _, shard := range l.Shards() {
		if _, ok := l.Master(shard); !ok {
			continue
		}
		nodes := slices.DeleteFunc(l.members(shard), func(n gossip.Node) bool { return !l.isMaster(n) && l.health(n) != "online" })
		for _, r := range l.Topology.Ranges(shard) {
			all = append(all, served{r, nodes})
		}
	}
	slices.SortFunc(all, func(a, b served) int { return a.First - b.First })
	out.Array(len(all))
	for _, r := range all {
		out.Array(2 + len(r.nodes))
		out.Int(int64(r.First))
		out.Int(int64(r.Last))
		for _, n := range r.nodes {
			out.Array(4)
			out.BulkString(l.endpoint(n))
			out.Int(int64(n.Port))
			out.BulkString(n.ID)
			switch out.Map(min(len(n.Hostname), 1)); n.Hostname { // whichever name the endpoint is not
			case "":
			case l.endpoint(n):
				fields{out}.text("ip", l.ip(n))
			default:
				fields{out}.text("hostname", n.Hostname)
			}
		}
	}
	return nil
}

func (a commands) shards(c command.Call, _ [][]byte) error {
	l, out := a.listing(c), c.Out()
	status, _ := a.cluster.Replication()
	offsets := map[string]uint64{a.cluster.ID(): status.Offset} // those of other shards are not known here
	for _, f := range status.Followers {
		if !f.Witness {
			offsets[f.Node] = f.Offset
		}
	}
	f, shards := fields{out}, l.Shards()
	out.Array(len(shards))
	for _, shard := range shards {
		out.Map(2)
		out.BulkString("slots")
		out.Array(2 * len(l.Topology.Ranges(shard)))
		for _, r := range l.Topology.Ranges(shard) {
			out.Int(int64(r.First))
			out.Int(int64(r.Last))
		}
		nodes := l.members(shard)
		out.BulkString("nodes")
		out.Array(len(nodes))
		for _, n := range nodes {
			role := "replica"
			if l.isMaster(n) {
				role = "master"
			}
			out.Map(7 + min(len(n.Hostname), 1))
			f.text("id", n.ID)
			f.number("port", int64(n.Port))
			f.text("ip", l.ip(n))
			f.text("endpoint", l.endpoint(n))
			if n.Hostname != "" {
				f.text("hostname", n.Hostname)
			}
			f.text("role", role)
			f.number("replication-offset", int64(offsets[n.ID]))
			f.text("health", l.health(n))
		}
	}
	return nil
}

func (a commands) overview(c command.Call, _ [][]byte) error {
	c.Block(func(context.Context) error {
		text, err := json.Marshal(a.surveyor.Overview())
		c.Out().Bulk(text)
		return err
	})
	return nil
}

// coverage counts the slots whose shards are served, those whose shards are not, and the shards that have slots.
func coverage(p *state.State) (ok, failed, size int) {
	for _, shard := range p.Shards() {
		count := p.SlotCount(shard)
		if size += min(count, 1); p.Served(shard) {
			ok += count
		} else {
			failed += count
		}
	}
	return ok, failed, size
}

func (a commands) info(c command.Call, _ [][]byte) error {
	p := a.cluster.State()
	ok, failed, size := coverage(p)
	// Scripts wait for "ok" while a cluster forms; later, one shard's trouble must not turn clients away.
	state := "fail"
	if p.WasWhole && ok > 0 {
		state = "ok"
	}
	c.Out().Verbatim(fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:0\r\n"+
		"cluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\ncluster_my_epoch:%d\r\n",
		state, ok+failed, ok, failed, len(p.Topology.Nodes()), size, p.CurrentEpoch(), p.Topology.Shard(p.Status.Shard).Epoch))
	return nil
}
