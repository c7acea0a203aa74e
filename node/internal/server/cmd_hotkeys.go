package server

import (
	"context"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// meters measure where a node's traffic goes.
type meters struct {
	sampler  *hotkeys.Sampler
	watcher  *hotkeys.Watcher
	profiler hotkeys.Profiler
	slots    [slots.Count]struct{ nanos, bytesIn, bytesOut atomic.Int64 }
}

func hotKeyCommands() []Command {
	const admin = store.Admin | store.NoScript
	return []Command{
		row("cluster|hotkeys", -2, anytime|store.NoScript|store.NoMulti|store.Dangerous, "cluster", "Lists the whole cluster's hot keys.", clusterHotKeys),
		row("hotkeys|start", -2, admin, "server", "Begins to rank this node's keys by time or bytes.", hotKeysStart),
		row("hotkeys|stop", 2, admin, "server", "Ends the ranking, and keeps its result.", hotKeysStop),
		row("hotkeys|get", 2, admin, "server", "Returns the ranking.", hotKeysGet),
		row("hotkeys|reset", 2, admin, "server", "Forgets the ranking.", hotKeysReset),
	}
}

// HotKeysAnswer returns this node's part of a survey that a peer makes through Options.Peers.
func (s *Server) HotKeysAnswer() []byte { return s.meters.watcher.Answer() }

// HotKeys returns the cluster's hot keys, busiest first. The list must not be changed.
func (s *Server) HotKeys() []hotkeys.Hot { return s.meters.watcher.Survey() }

// SlotLoad estimates, from a sample, what a slot's commands have cost since the
// node started or CONFIG RESETSTAT.
func (s *Server) SlotLoad(slot int) (cpu time.Duration, bytesIn, bytesOut int64) {
	load := &s.meters.slots[slot]
	return time.Duration(load.nanos.Load()), load.bytesIn.Load(), load.bytesOut.Load()
}

func (m *meters) resetSlots() {
	for i := range m.slots {
		m.slots[i].nanos.Store(0)
		m.slots[i].bytesIn.Store(0)
		m.slots[i].bytesOut.Store(0)
	}
}

func (m *meters) advance(now time.Time) {
	m.sampler.Advance(now)
	if m.profiler.Active() {
		m.profiler.Advance(moment())
	}
}

func moment() hotkeys.Moment {
	user, system := cpuTime()
	return hotkeys.Moment{Time: time.Now(), User: user, System: system}
}

// sampleWeight returns how many commands the next one stands for, which is mostly 0.
func (c *Conn) sampleWeight() int {
	c.dice = c.dice*6364136223846793005 + 1442695040888963407 // Knuth's linear generator
	return c.server.meters.sampler.Weight(uint32(c.dice >> 32))
}

// measure records a command that was sampled, or that ran during a HOTKEYS session.
func (c *Conn) measure(r *request, weight int, took time.Duration, replyBytes int, wrote bool) {
	m, requestBytes := &c.server.meters, wireSize(r.args)
	keys := c.ws.keys[:0]
	if r.cmd.keyed {
		keys = r.cmd.spec.KeyIndexes(keys, r.args)
	}
	if weight > 0 && len(keys) > 0 {
		// One key stands for all, so that a long MGET makes no more samples than a GET.
		key := r.args[keys[rand.IntN(len(keys))]]
		m.sampler.Record(hotkeys.Access{Key: key, Write: wrote, Bytes: (requestBytes + replyBytes) / len(keys)}, weight*len(keys))
		load := &m.slots[slots.Of(key)]
		load.nanos.Add(int64(weight) * int64(took))
		load.bytesIn.Add(int64(weight * requestBytes))
		load.bytesOut.Add(int64(weight * replyBytes))
	}
	if m.profiler.Active() {
		names := make([][]byte, len(keys))
		for i, at := range keys {
			names[i] = r.args[at]
		}
		m.profiler.Record(r.slot, names, hotkeys.Cost{Time: took, Bytes: int64(requestBytes + replyBytes)})
	}
}

// wireSize returns the length of a request in RESP.
func wireSize(args [][]byte) int {
	header := func(n int) int {
		size := len("$0\r\n")
		for ; n > 9; n /= 10 {
			size++
		}
		return size
	}
	size := header(len(args))
	for _, arg := range args {
		size += header(len(arg)) + len(arg) + len("\r\n")
	}
	return size
}

func clusterHotKeys(c *Conn, args [][]byte) error {
	count := int64(10)
	if len(args) > 2 {
		if len(args) != 4 || !is(args[2], "count") {
			return protocol.ErrSyntax
		}
		if count, _ = protocol.ParseInt(args[3]); count < 1 {
			return protocol.Error("ERR COUNT must be a positive integer")
		}
	}
	c.Block(func(context.Context) error {
		hot, out := c.server.meters.watcher.Survey(), c.Out()
		hot = hot[:min(int64(len(hot)), count)]
		out.Array(len(hot))
		for _, h := range hot {
			out.Map(6)
			writeStrings(out, "key", string(h.Key), "shard", h.Shard)
			writeInt(out, "reads-per-sec", int64(math.Round(h.Reads)))
			writeInt(out, "writes-per-sec", int64(math.Round(h.Writes)))
			writeInt(out, "bytes-per-sec", int64(math.Round(h.Bytes)))
			out.BulkString("share")
			out.Double(math.Round(h.Share*1000) / 1000)
		}
		return nil
	})
	return nil
}

func hotKeysStart(c *Conn, args [][]byte) error {
	plan, err := hotkeys.ParsePlan(args[2:], c.server.opts.Gate.Peek().Slots)
	if err != nil {
		return err
	}
	c.Out().OK()
	return c.server.meters.profiler.Start(plan, moment())
}

func hotKeysStop(c *Conn, args [][]byte) error {
	if c.server.meters.profiler.Stop(moment()) {
		return replyOK(c, args)
	}
	c.Out().Null()
	return nil
}

func hotKeysGet(c *Conn, _ [][]byte) error {
	c.server.meters.profiler.Report(c.Out(), moment())
	return nil
}

func hotKeysReset(c *Conn, _ [][]byte) error {
	c.Out().OK()
	return c.server.meters.profiler.Reset()
}
