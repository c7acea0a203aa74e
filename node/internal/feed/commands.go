package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// version is that of the commands and their replies. Each piece has its own.
	version = 1
	// maxBatchBytes is the most that FEED NEXT may ask for.
	maxBatchBytes = 512 << 10
)

const (
	errProxied   protocol.Error = "ERR A proxy port does not hand out a shard's data; use the ordinary port, or shoal backup for the whole cluster"
	errNotMaster protocol.Error = "READONLY Only a master has a feed"
	errNoFeed    protocol.Error = "ERR This connection has no feed; begin with FEED START"
)

var batches = sync.Pool{New: func() any { return new(batch) }}

// Family returns the commands. Like Redis's SYNC, they are for admins, and heed no rights to keys.
func (h *Hub) Family() command.Family {
	row := func(name string, arity int, summary string, run command.Handler) command.Row {
		return command.New(name, arity, store.Admin|store.NoScript|store.NoMulti, "server", summary, run).With(command.Stateful)
	}
	return command.Family{
		Rows: []command.Row{
			row("feed|start", 4, "Begins a feed of slots, for shoal backup and shoal export.", h.start),
			row("feed|add", -4, "Adds ranges of slots to the feed.", h.withFeed(addSlots)),
			row("feed|check", -4, "Has the feed send as deleted those of the keys that do not exist.", h.withFeed(checkKeys)),
			row("feed|next", 3, "Returns the feed's next pieces.", h.withFeed(h.next)),
			row("sync", 1, "Sends the shard's data as an RDB file, to redis-cli --rdb.", h.sync),
			row("replconf", -1, "Says what SYNC is to send.", h.replconf),
		},
		Info: []command.Section{{Title: "Replication", Write: func(i *command.Info) { i.Int("feeds", int64(len(h.list()))) }}},
		Forget: func(c command.Call) {
			h.close(c.Caller())
			h.takeWishes(c.Caller())
		},
	}
}

// start is FEED START version ONCE|FOLLOW. It answers with the shard's id.
func (h *Hub) start(c command.Call, args [][]byte) error {
	follows := command.Is(args[3], "follow")
	switch asked, _ := protocol.ParseInt(args[2]); {
	case asked != version:
		return fmt.Errorf("this node has version %d of the feed; use a shoal command of the node's own version", version)
	case !follows && !command.Is(args[3], "once"):
		return protocol.ErrSyntax
	case spansShards(c):
		return errProxied
	}
	h.close(c.Caller())
	view := h.Gate.Enter()
	defer h.Gate.Leave()
	if view.Role != gate.Master {
		return errNotMaster
	}
	if _, err := h.open(c.Caller(), view, follows); err != nil {
		return err
	}
	var shard string
	if h.Cluster != nil {
		shard = h.Cluster.State().Status.Shard
	}
	c.Out().BulkString(shard)
	return nil
}

// spansShards reports whether the caller takes a whole cluster for one server.
func spansShards(c command.Call) bool { return c.Caller().AtEntry || c.Caller().Forwarded }

func (h *Hub) withFeed(run func(f *feed, c command.Call, args [][]byte) error) command.Handler {
	return func(c command.Call, args [][]byte) error {
		f := h.feedOf(c.Caller())
		if f == nil {
			return errNoFeed
		}
		return run(f, c, args)
	}
}

// addSlots is FEED ADD first last [first last ...].
func addSlots(f *feed, c command.Call, args [][]byte) error {
	if len(args)%2 != 0 || len(args) > 2+2*slots.Count {
		return protocol.WrongArity("feed|add")
	}
	var wanted slots.Set
	for ends := args[2:]; len(ends) > 0; ends = ends[2:] {
		first, firstOK := protocol.ParseInt(ends[0])
		last, lastOK := protocol.ParseInt(ends[1])
		r := slots.Range{First: int(first), Last: int(last)}
		if !firstOK || !lastOK || !r.Valid() {
			return protocol.Error("ERR Invalid or out of range slot")
		}
		wanted.Add(r)
	}
	for _, r := range wanted.Ranges() {
		f.add(r)
	}
	return command.OK(c, args)
}

// checkKeys is FEED CHECK database key [key ...].
func checkKeys(f *feed, c command.Call, args [][]byte) error {
	database, ok := protocol.ParseInt(args[2])
	if !ok || database < 0 || database >= store.MaxDatabases {
		return protocol.Error("ERR DB index is out of range")
	}
	f.gate.Enter()
	defer f.gate.Leave()
	for _, key := range args[3:] {
		f.check(int(database), key)
	}
	return command.OK(c, args)
}

// next is FEED NEXT bytes. After TRYAGAIN the feed goes on.
func (h *Hub) next(f *feed, c command.Call, args [][]byte) error {
	size, ok := protocol.ParseInt(args[2])
	if !ok || size < 1 || size > maxBatchBytes {
		return fmt.Errorf("the size must be between 1 and %d bytes", maxBatchBytes)
	}
	b := batches.Get().(*batch)
	err := f.next(b, int(size))
	lapsed := errors.Is(err, errNoLease)
	if err != nil && !lapsed {
		return err
	}
	if !lapsed && f.committed(b) {
		b.reply(c.Out())
		return nil
	}
	c.Block(func(ctx context.Context) error {
		if lapsed {
			f.stream.AwaitLease(ctx)
			if err := f.next(b, int(size)); err != nil {
				return err
			}
		}
		if err := f.awaitCommit(ctx, b); err != nil || ctx.Err() != nil {
			h.close(c.Caller()) // the client will never have these pieces
			return errEnded
		}
		b.reply(c.Out())
		return nil
	})
	return nil
}

// reply writes five things, and gives the batch up:
//   - the pieces, each as its slot, 1 if it is the last of its Copy or else 0, and its bytes;
//   - the slots that are lost;
//   - all libraries, each as its name and its source, or null if they are as before;
//   - how far the feed is behind, in microseconds;
//   - 1 if it is urgent, or else 0.
func (b *batch) reply(out *protocol.Writer) {
	out.Array(5)
	out.Array(3 * len(b.pieces))
	for _, p := range b.pieces {
		out.Int(int64(p.slot))
		out.Int(oneIf(p.last))
		out.Bulk(b.data[p.from:p.to])
	}
	out.Array(len(b.lost))
	for _, slot := range b.lost {
		out.Int(int64(slot))
	}
	if b.newLibraries {
		out.Array(2 * len(b.libraries))
		for _, l := range b.libraries {
			command.WriteStrings(out, l.Name, l.Source)
		}
	} else {
		out.NullArray()
	}
	out.Int(int64(b.behind / time.Microsecond))
	out.Int(oneIf(b.urgent))
	if cap(b.data) <= 4*maxBatchBytes {
		batches.Put(b)
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
