package server

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// EXEC runs its commands as one unit of the store, which makes one record, and has
// one reply, which waits for that record. The node's commands that are not lockFree
// run just after the unit, and their replies are put in their places.

const (
	// chunkSize is how much memory a transaction takes at a time for its arguments.
	chunkSize = 2 << 10
	// shortTransaction is how many commands are kept in one batch with their EXEC.
	shortTransaction = 8

	errAborted                    = "EXECABORT Transaction discarded because of previous errors."
	abortedBecause                = "EXECABORT Transaction discarded because of: "
	errTxnLimit                   = "ERR The transaction exceeds client-query-buffer-limit"
	errWatchLimit  protocol.Error = "ERR The watched keys exceed client-query-buffer-limit"
)

// expired tells a blocking command in a transaction to answer at once.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// transaction is what a client has queued since MULTI.
type transaction struct {
	queue  []request
	args   [][]byte
	chunk  []byte // holds the latest arguments
	size   int64
	failed bool // a command was refused

	// needs is a request that is allowed exactly where all of the queue is.
	needs   request
	denyOOM bool
}

var transactions = sync.Pool{New: func() any { return new(transaction) }}

func (s *Server) addTransactions() {
	const quick = anytime | store.NoScript | store.Fast | store.AllowBusy
	watchRow := row("watch", -2, quick, "transactions", "Makes the next EXEC fail if one of the keys changes.", watchKeys)
	watchRow.Spec.Keys = store.KeyRange{First: 1, Last: -1, Step: 1}
	s.Add(
		row("multi", 1, quick, "transactions", "Queues the following commands until EXEC.", multi),
		row("exec", 1, anytime|store.NoScript, "transactions", "Runs the queued commands as one.", without("EXEC")),
		row("discard", 1, quick, "transactions", "Forgets the queued commands and the watched keys.", without("DISCARD")),
		row("unwatch", 1, quick, "transactions", "Forgets the watched keys.", unwatch),
		watchRow,
	)
	s.route(callRouted, "watch")
	s.AddInfo("Clients", func(i *Info) { i.Int("total_watched_keys", s.watches.Len()) })
}

func without(name string) func(*Conn, [][]byte) error {
	return func(*Conn, [][]byte) error { return protocol.Error("ERR " + name + " without MULTI") }
}

func multi(c *Conn, args [][]byte) error {
	c.txn = transactions.Get().(*transaction)
	c.txn.needs = request{cmd: c.run.cmd, slot: store.NoSlot}
	c.queued.Store(1)
	return replyOK(c, args)
}

// discard ends the transaction, if there is one, and the watches.
func (c *Conn) discard() {
	c.server.watches.Clear(&c.watched)
	t := c.txn
	if t == nil {
		return
	}
	c.txn = nil
	c.queued.Store(0)
	if t.size <= maxPooledBytes {
		clear(t.queue)
		clear(t.args)
		*t = transaction{queue: t.queue[:0], args: t.args[:0], chunk: t.chunk[:0]}
		transactions.Put(t)
	}
}

func unwatch(c *Conn, args [][]byte) error {
	c.server.watches.Clear(&c.watched)
	return replyOK(c, args)
}

// watchUnderLock does the work of WATCH. Running in the store, it sees each key as of its watch.
var watchUnderLock = store.Define(
	store.Command{Name: "watch", Arity: -2, Flags: store.NoTouch, Keys: store.KeyRange{First: 1, Last: -1, Step: 1}},
	func(tx store.Tx, args [][]byte) error {
		c := tx.Session().Host.(host).Conn
		for _, name := range args[1:] {
			if c.watched.Size() > c.server.opts.Config.Current().ClientQueryBufferLimit {
				return errWatchLimit
			}
			key := watch.Key{Name: string(name), Slot: slots.Of(name)}
			key.Exists, key.Expiry = tx.Lifetime(name)
			c.server.watches.Add(&c.watched, key)
		}
		tx.Out().OK()
		return nil
	})

func watchKeys(c *Conn, args [][]byte) error {
	c.session.Exec(watchUnderLock, args, store.ManySlots, c.pass.env, c.Out())
	return nil
}

// enqueue handles a request that follows MULTI, unless it is to run as usual.
func (c *Conn) enqueue(r *request) (done, handled bool) {
	refusal := string(r.refusal)
	switch name := r.name(); {
	case refusal != "":
	case name == "exec":
		return c.commit(r), true
	case name == "discard":
		c.discard()
		c.answer(r, (*protocol.Writer).OK)
		return true, true
	case name == "multi":
		c.reject(r, "ERR MULTI calls can not be nested")
		return true, true
	case name == "watch":
		c.reject(r, "ERR WATCH inside MULTI is not allowed")
		return true, true
	case name == "quit", name == "reset":
		return false, false
	case r.cmd.spec.Flags&store.NoMulti != 0:
		refusal = "ERR Command not allowed inside a transaction"
	case c.txn.size > c.server.opts.Config.Current().ClientQueryBufferLimit:
		refusal = errTxnLimit
	case r.cmd.gated || r.slot != store.NoSlot:
		// Clients look for a redirection here, and it keeps the gate entered for a pipelined EXEC.
		var allowed bool
		if refusal, allowed = c.permit(r); !allowed && refusal == "" {
			return false, true
		}
	}
	if refusal != "" {
		c.txn.failed = true
		c.reject(r, refusal)
		return true, true
	}
	if !c.txn.failed {
		c.txn.add(r, c.ws)
	}
	c.queued.Add(1)
	start := len(c.ws.out.Buf)
	c.ws.out.Simple("QUEUED")
	c.replied(nil, start)
	return true, true
}

// splitsTransaction reports whether a full batch should grow, so as not to end between
// MULTI and EXEC. A redirection that comes only at EXEC is an error to rueidis's DoCache.
func (w *workspace) splitsTransaction() bool {
	for i := len(w.batch) - 1; i >= 0 && len(w.batch) < 2*maxBatch && len(w.batch)-i <= shortTransaction; i-- {
		if name := w.batch[i].name(); name == "multi" || name == "exec" {
			return name == "multi"
		}
	}
	return false
}

func (r *request) name() string {
	if r.cmd == nil {
		return ""
	}
	return r.cmd.spec.Name
}

func (c *Conn) answer(r *request, reply func(*protocol.Writer)) {
	start := len(c.ws.out.Buf)
	c.run.calls++
	reply(&c.ws.out)
	c.replied(r.cmd, start)
}

// add queues a copy of a request, since the input's buffer will be used again.
func (t *transaction) add(r *request, from *workspace) {
	first := len(t.args)
	for _, arg := range r.args {
		if len(arg) > cap(t.chunk)-len(t.chunk) {
			t.chunk = make([]byte, 0, max(len(arg), chunkSize))
		}
		t.chunk = protocol.Append(t.chunk, arg)
		if len(arg) >= minMapped {
			from.spend(arg[pageSize:]) // the slow log may want its start
		}
		t.args = append(t.args, slices.Clip(t.chunk[len(t.chunk)-len(arg):]))
		t.size += int64(len(arg) + argSize)
	}
	t.queue = append(t.queue, request{args: slices.Clip(t.args[first:]), cmd: r.cmd, slot: r.slot})
	t.size += int64(reflect.TypeFor[request]().Size())

	t.denyOOM = t.denyOOM || r.cmd.spec.Flags&store.DenyOOM != 0
	if r.cmd.demand() > t.needs.cmd.demand() {
		t.needs.cmd = r.cmd
	}
	if t.needs.slot == store.NoSlot {
		t.needs.slot = r.slot
	} else if r.slot != store.NoSlot && r.slot != t.needs.slot {
		t.needs.slot = store.ManySlots
	}
}

// demand ranks commands by how much they ask of a node.
func (cmd *command) demand() int {
	return slices.Index([]bool{!cmd.keyed && !cmd.usesData, !cmd.usesData, !cmd.mayWrite, true}, true)
}

// commit is EXEC. It returns false if it must be tried again after a wait.
func (c *Conn) commit(r *request) (done bool) {
	var refusal string
	t := c.txn
	broken, scattered := c.watched.Broken(c.run.now().UnixMilli()), t.needs.slot == store.ManySlots && c.server.clustered
	switch {
	case scattered && !broken:
		refusal = string(protocol.ErrCrossSlot)
	case t.failed:
		refusal = errAborted
	case broken: // as in Redis, this comes before any redirection
		c.discard()
		c.answer(r, (*protocol.Writer).NullArray)
		return true
	case c.paused(t.needs.cmd):
		return false
	default:
		var allowed bool
		if refusal, allowed = c.permit(&t.needs); allowed && t.needs.cmd.mayWrite {
			refusal, allowed = c.streamHasRoom(t.needs.slot)
		}
		if refusal == "" && !allowed {
			return false
		}
	}
	defer c.discard()
	if refusal != "" {
		c.reject(r, refusal)
		return true
	}

	out, start, holds := &c.ws.out, len(c.ws.out.Buf), len(c.ws.holds)
	c.run.calls++
	later, result := c.runUnit(t)
	c.announce(r)
	c.replied(r.cmd, start)
	c.holdReply(start, t.needs.slot, result)
	if len(later) > 0 {
		c.runLater(later, start)
		if len(c.ws.holds) > holds {
			c.ws.holds[holds].end = len(out.Buf)
		}
	}
	return true
}

// gap is a command that has yet to run, with the place of its reply in the output.
type gap struct {
	*request
	at int
}

// runUnit writes EXEC's reply, but for the gaps that it returns.
func (c *Conn) runUnit(t *transaction) (later []gap, result store.Result) {
	out, env := &c.ws.out, c.pass.env
	env.Woken = false
	for _, r := range t.queue {
		if r.cmd.gated {
			c.session.Include(r.cmd.spec, r.args, env)
		}
	}
	for slot := range c.watched.Slots() {
		c.session.IncludeSlot(slot)
	}
	switch room := c.session.Begin(env); {
	case !room && t.denyOOM:
		out.Error(abortedBecause + string(store.ErrOOM))
	case c.watched.Broken(env.Now):
		out.NullArray()
	default:
		out.Array(len(t.queue))
		for i := range t.queue {
			if r := &t.queue[i]; r.cmd.gated || r.cmd.lockFree() {
				c.runQueued(r, out)
			} else {
				later = append(later, gap{r, len(out.Buf)})
			}
		}
	}
	return later, c.session.End()
}

// runLater fills the gaps in the reply that begins at start, unless that has been dropped.
func (c *Conn) runLater(later []gap, start int) {
	c.leave()
	reply := c.ws.out.Buf
	if len(reply) == start {
		for _, g := range later {
			c.runQueued(g.request, new(protocol.Writer))
		}
		return
	}
	whole, copied := protocol.Writer{Resp3: c.ws.out.Resp3}, 0
	for _, g := range later {
		whole.Buf, copied = append(whole.Buf, reply[copied:g.at]...), g.at
		c.runQueued(g.request, &whole)
	}
	whole.Buf = append(whole.Buf, reply[copied:]...)
	c.ws.out.Buf = whole.Buf
}

// runQueued runs and counts one of EXEC's commands. One of the store's writes to c.Out.
func (c *Conn) runQueued(r *request, out *protocol.Writer) {
	start, began := len(out.Buf), time.Now()
	switch refusal := c.forbidden(r.cmd, r.args, "multi"); {
	case refusal != "": // the rules have changed since it was queued
		out.Error(string(refusal))
	case r.cmd.gated:
		c.exec(r)
	default:
		c.announce(r)
		if err := c.runInto(out, r.cmd, r.args); err != nil {
			out.Error(errorText(err))
		}
	}
	counters := &r.cmd.counters[c.id%stripes]
	counters.calls.Add(1)
	counters.nanos.Add(int64(time.Since(began)))
	if len(out.Buf) > start && out.Buf[start] == '-' {
		counters.failed.Add(1)
		c.server.stats.countError(out.Buf[start+1:])
	}
}
