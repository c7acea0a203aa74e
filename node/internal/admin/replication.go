package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

const errWaitOnReplica protocol.Error = "ERR WAIT cannot be used with replica instances."

func (a commands) replicationCommands() []command.Row {
	return []command.Row{
		{Run: a.role, Spec: store.Command{
			Name: "role", Arity: 1, Flags: store.NoScript | store.Loading | store.Stale | store.Fast, Group: "server",
			Summary: "Says whether this node is a master or a replica.",
		}},
		{Run: a.wait, Traits: command.Stateful, Spec: store.Command{
			Name: "wait", Arity: 3, Group: "generic", Tips: []string{"request_policy:all_shards", "response_policy:agg_min"},
			Summary: "Waits until replicas have applied this connection's writes.",
		}},
	}
}

type replica struct {
	gossip.Node
	replication.Follower
}

// replicas returns the master's replicas that are connected.
func replicas(p *state.State, status replication.Status) (connected []replica) {
	for _, f := range status.Followers {
		if n, known := p.Topology.Node(f.Node); known && !f.Witness && !f.Down {
			connected = append(connected, replica{n, f})
		}
	}
	return connected
}

func (a commands) role(c command.Call, _ [][]byte) error {
	p, out := a.cluster.State(), c.Out()
	status, _ := a.cluster.Replication()
	if status.Role == replication.Master {
		connected := replicas(p, status)
		out.Array(3)
		out.BulkString("master")
		out.Int(int64(status.Offset))
		out.Array(len(connected))
		for _, r := range connected {
			out.Array(3)
			out.BulkString(r.ClientIP())
			out.BulkInt(int64(r.Port))
			out.BulkInt(int64(r.Offset))
		}
		return nil
	}
	state := "connect"
	if status.InSync {
		state = "connected"
	} else if status.Role == replication.Unready && p.Served(status.Shard) {
		state = "sync"
	}
	master, _ := p.Master(status.Shard)
	out.Array(5)
	out.BulkString("slave")
	out.BulkString(master.ClientIP())
	out.Int(int64(master.Port))
	out.BulkString(state)
	out.Int(int64(status.Offset))
	return nil
}

func (a commands) wait(c command.Call, args [][]byte) error {
	want, ok := protocol.ParseInt(args[1])
	if !ok {
		return protocol.ErrNotInteger
	}
	ms, ok := protocol.ParseInt(args[2])
	switch {
	case !ok:
		return protocol.Error("ERR timeout is not an integer or out of range")
	case ms < 0:
		return protocol.Error("ERR timeout is negative")
	}
	stream, seq := c.Caller().LastWrite.Stream, c.Caller().LastWrite.Seq
	if view := a.cluster.State().View; view.Role != gate.Master {
		return refuseWait(c)
	} else if view.Stream != stream {
		seq = 0 // it was written in an earlier leader epoch, which has ended with all that it committed applied
	}
	timeout := time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	c.BlockFor(timeout, func(ctx context.Context) error {
		have, err := a.cluster.WaitReplicas(ctx, seq, int(want))
		if errors.Is(err, replication.ErrNotMaster) {
			return refuseWait(c)
		}
		c.Out().Int(int64(have))
		return err
	})
	return nil
}

// refuseWait answers a WAIT on a node that is no master. An entry node then asks the next one.
func refuseWait(c command.Call) error {
	if !c.Caller().Forwarded {
		return errWaitOnReplica
	}
	forward.Refuse(c.Out(), "TRYAGAIN The shard has changed its master")
	return nil
}

// infoPersistence tells of the log and its snapshots, in Redis's words for its append-only file.
func (a commands) infoPersistence(i *command.Info) {
	status, _ := a.cluster.Replication()
	isSnapshot := func(t replication.Transfer) bool { return t.Kind == "snapshot" }
	i.Bool("aof_rewrite_in_progress", slices.ContainsFunc(a.cluster.Transfers(), isSnapshot))
	if status.SaveError == nil {
		i.Text("aof_last_write_status", "ok")
	} else {
		i.Text("aof_last_write_status", "err")
	}
}

func (a commands) infoSyncs(i *command.Info) {
	_, stats := a.cluster.Replication()
	i.Int("sync_full", int64(stats.CopiesSent))
}

func (a commands) infoReplication(i *command.Info) {
	p := a.cluster.State()
	status, stats := a.cluster.Replication()
	if status.Role == replication.Master {
		i.Text("role", "master")
	} else {
		infoReplica(i, p, status)
	}
	connected := replicas(p, status)
	i.Int("connected_slaves", int64(len(connected)))
	for n, r := range connected {
		state := "send_bulk"
		if r.InSync {
			state = "online"
		}
		i.Text("slave"+strconv.Itoa(n), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=%d", r.ClientIP(), r.Port, state, r.Offset, secondsSince(r.LastHeard)))
	}
	i.Text("master_replid", status.Shard)
	i.Int("master_repl_offset", int64(status.Offset))

	witness := ""
	for _, f := range status.Followers {
		if f.Witness && f.Voter {
			witness = f.Node
		}
	}
	i.Bool("failover_ready", status.FailoverReady)
	i.Text("fatal_loss", status.FatalLoss)
	i.Bool("disk_ok", status.SaveError == nil && a.cluster.NodesSaveError() == nil)
	i.Text("witness_node", witness)
	i.Int("witnessed_shards", int64(stats.Witnesses))
	i.Int("witnessed_in_step", int64(stats.WitnessesCovered))
	i.Int("raft_term", int64(status.Term))
	i.Int("raft_generation", int64(status.GenerationNumber))
	i.Int("raft_log_bytes", int64(status.LogBytes+stats.WitnessLogBytes))
	i.Int("copies_sent", int64(stats.CopiesSent))
	i.Int("copies_received", int64(stats.CopiesReceived))

	transfers := append(a.cluster.Transfers(), a.mover.Transfers()...)
	i.Int("transfers", int64(len(transfers)))
	for n, t := range transfers {
		direction := "out"
		if t.Incoming {
			direction = "in"
		}
		i.Text("transfer"+strconv.Itoa(n), fmt.Sprintf("kind=%s,direction=%s,node=%s,slot=%d,bytes=%d,percent=%d,seconds=%d",
			t.Kind, direction, t.Node, t.Part, t.Bytes, t.Percent, secondsSince(t.Began)))
	}
}

func infoReplica(i *command.Info, p *state.State, status replication.Status) {
	master, _ := p.Master(status.Shard)
	link, silence := "down", int64(-1)
	if status.InSync {
		link, silence = "up", secondsSince(status.LastHeard)
	}
	i.Text("role", "slave")
	i.Text("master_host", master.ClientIP())
	i.Int("master_port", int64(master.Port))
	i.Text("master_link_status", link)
	i.Int("master_last_io_seconds_ago", silence)
	i.Bool("master_sync_in_progress", status.Role == replication.Unready && p.Served(status.Shard))
	i.Int("slave_repl_offset", int64(status.Offset))
	if !status.InSync {
		down := int64(-1) // it has never been up
		if !status.LastHeard.IsZero() {
			down = secondsSince(status.LastHeard)
		}
		i.Int("master_link_down_since_seconds", down)
	}
	i.Bool("slave_read_only", true)
}

func secondsSince(t time.Time) int64 { return int64(time.Since(t) / time.Second) }
