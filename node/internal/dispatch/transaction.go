package dispatch

import (
	"reflect"
	"slices"
	"sync"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/pages"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// chunkSize is how much memory a transaction takes at a time for its arguments.
	chunkSize = 2 << 10
	// maxPooledTransaction is the size up to which a transaction's buffers are used again.
	maxPooledTransaction = 256 << 10
	// An argument of spendSize is given up once it is copied.
	spendSize = 2 << 20

	errAborted                    = "EXECABORT Transaction discarded because of previous errors."
	abortedBecause                = "EXECABORT Transaction discarded because of: "
	errTxnLimit                   = "ERR The transaction exceeds client-query-buffer-limit"
	errWatchLimit  protocol.Error = "ERR The watched keys exceed client-query-buffer-limit"
)

var everyArg = store.KeyRange{First: 1, Last: -1, Step: 1}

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

	database         int // that which the queue leaves selected
	usesDatabase     bool
	crossesDatabases bool
}

var transactions = sync.Pool{New: func() any { return new(transaction) }}

func (d *Dispatcher) transactionFamily() command.Family {
	const group, quick = "transactions", command.Anytime | store.NoScript | store.Fast | store.AllowBusy
	without := func(name string) command.Handler {
		return func(command.Call, [][]byte) error { return protocol.Error("ERR " + name + " without MULTI") }
	}
	return command.Family{
		Traits: command.LockFree | command.Stateful,
		Rows: []command.Row{
			command.New("multi", 1, quick, group, "Queues the following commands until EXEC.", own((*Session).multi)),
			command.New("exec", 1, command.Anytime|store.NoScript, group, "Runs the queued commands as one.", without("EXEC")),
			command.New("discard", 1, quick, group, "Forgets the queued commands and the watched keys.", without("DISCARD")),
			command.New("unwatch", 1, quick, group, "Forgets the watched keys.", own((*Session).unwatch)),
			command.New("watch", -2, quick, group, "Makes the next EXEC fail if one of the keys changes.", own((*Session).watch)).
				Keyed(everyArg).Using(store.KeyRO).With(command.Routed),
		},
		Info:   []command.Section{{Title: "Clients", Write: d.infoWatches}},
		Forget: func(c command.Call) { c.(*Session).discard() },
	}
}

func (d *Dispatcher) infoWatches(i *command.Info) {
	clients, keys := d.Watches.Count()
	i.Int("watching_clients", clients)
	i.Int("total_watched_keys", keys)
}

func (s *Session) multi(args [][]byte) error {
	s.txn = transactions.Get().(*transaction)
	s.txn.needs = request{cmd: s.d.multi, slot: store.NoSlot}
	s.txn.database = s.caller.Database()
	s.caller.Queued.Store(1)
	return command.OK(s, args)
}

// discard ends the transaction, if there is one, and the watches.
func (s *Session) discard() {
	s.d.Watches.Clear(&s.watched)
	t := s.txn
	if t == nil {
		return
	}
	s.txn = nil
	s.caller.Queued.Store(0)
	if t.size <= maxPooledTransaction {
		clear(t.queue)
		clear(t.args)
		*t = transaction{queue: t.queue[:0], args: t.args[:0], chunk: t.chunk[:0]}
		transactions.Put(t)
	}
}

func (s *Session) unwatch(args [][]byte) error {
	s.d.Watches.Clear(&s.watched)
	return command.OK(s, args)
}

// watch has the store do its work, where it sees each key as of its watch.
func (s *Session) watch(args [][]byte) error {
	if s.watcher == nil {
		s.watcher = store.Define(store.Command{Name: "watch", Arity: -2, Flags: store.NoTouch, Keys: everyArg}, s.watchUnderLock)
	}
	s.caller.Store.Exec(s.watcher, args, store.ManySlots, s.pass.env, s.Out())
	return nil
}

func (s *Session) watchUnderLock(tx store.Tx, args [][]byte) error {
	for _, name := range args[1:] {
		if s.watched.Size() > s.d.opts.Config.Current().ClientQueryBufferLimit {
			return errWatchLimit
		}
		s.d.Watch(&s.watched, tx, name)
	}
	tx.Out().OK()
	return nil
}

// Watch adds a key of the running command to a set of watches.
func (d *Dispatcher) Watch(set *watch.Set, tx store.Tx, name []byte) {
	key := watch.Key{Name: string(name), Database: tx.Session().Database()}
	key.Slot = store.SlotOf(key.Database, name)
	key.Exists, key.Expiry = tx.Lifetime(name)
	d.Watches.Add(set, key)
}

// inTransaction is dispatch for a request that follows MULTI.
func (s *Session) inTransaction(r *request) (done bool) {
	switch r.cmd {
	case s.d.exec:
		return s.commit(r)
	case s.d.discard:
		s.discard()
		s.answer(r, (*protocol.Writer).OK)
	case s.d.multi:
		s.reject(r, "ERR MULTI calls can not be nested")
	case s.d.watch:
		s.reject(r, "ERR WATCH inside MULTI is not allowed")
	default:
		return s.enqueue(r)
	}
	return true
}

func (s *Session) enqueue(r *request) (done bool) {
	verdict := admission{allowed: true}
	switch {
	case r.cmd.Spec.Flags&store.NoMulti != 0:
		verdict = admission{refusal: "ERR Command not allowed inside a transaction"}
	case s.txn.size > s.d.opts.Config.Current().ClientQueryBufferLimit:
		verdict = admission{refusal: errTxnLimit}
	case r.cmd.Stored || r.slot != store.NoSlot:
		// Clients look for a redirection here, and it keeps the gate entered for a pipelined EXEC.
		verdict = s.admit(r)
	}
	if verdict.allowed && r.cmd.Stored && r.slot != store.NoSlot {
		if busy := s.d.opts.Store.Busy(r.slot); busy != "" {
			verdict = admission{refusal: string(busy)}
		}
	}
	if verdict.allowed && r.cmd.Spec.Flags&store.DenyOOM != 0 && s.d.opts.Store.Full() {
		verdict = admission{refusal: string(store.ErrOOM)}
	}
	if verdict.refusal != "" {
		s.txn.failed = true
		s.reject(r, verdict.refusal)
		return true
	}
	if !verdict.allowed {
		return false
	}
	if !s.txn.failed {
		s.followDatabase(r)
		s.txn.add(r, s.caller.Link)
	}
	s.caller.Queued.Add(1)
	start := len(s.out.Buf)
	s.out.Simple("QUEUED")
	s.replied(nil, start)
	return true
}

// add queues a copy of a request, since the input's buffer will be used again.
func (t *transaction) add(r *request, from caller.Link) {
	first := len(t.args)
	for _, arg := range r.args {
		if len(arg) > cap(t.chunk)-len(t.chunk) {
			t.chunk = make([]byte, 0, max(len(arg), chunkSize))
		}
		t.chunk = protocol.Append(t.chunk, arg)
		if len(arg) >= spendSize {
			from.Spend(arg[pages.Size:]) // the slow log may want its start
		}
		t.args = append(t.args, slices.Clip(t.chunk[len(t.chunk)-len(arg):]))
		t.size += int64(len(arg) + argSize)
	}
	t.queue = append(t.queue, request{args: slices.Clip(t.args[first:]), cmd: r.cmd, slot: r.slot, database: r.database})
	t.size += int64(reflect.TypeFor[request]().Size())

	t.denyOOM = t.denyOOM || r.cmd.Spec.Flags&store.DenyOOM != 0
	if demandOf(r.cmd) > demandOf(t.needs.cmd) {
		t.needs.cmd = r.cmd
	}
	if t.needs.slot == store.NoSlot {
		t.needs.slot = r.slot
	} else if r.slot != store.NoSlot && r.slot != t.needs.slot {
		t.needs.slot = store.ManySlots
	}
}

// demand ranks commands by how much they ask of a node.
type demand uint8

const (
	anyNode demand = iota
	theSlot
	theData
	theMaster
)

func demandOf(cmd *command.Command) demand {
	switch {
	case cmd.MayWrite:
		return theMaster
	case cmd.UsesData:
		return theData
	case cmd.Keyed:
		return theSlot
	}
	return anyNode
}
