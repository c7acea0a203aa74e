package core

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/traffic"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

const (
	// NoSlot is the slot of a command without keys.
	NoSlot = -1
	// ManySlots is the slot of a command whose keys lie in several.
	ManySlots = -2

	// What a Tx keeps between units, and a pooled buffer between uses.
	maxIdleItems    = 128
	maxIdleKeyBytes = 4 << 10
	maxPooledBytes  = 1 << 20

	alwaysTouch Flags = 1 << 31
)

// Journal takes a master's effects.
type Journal interface {
	// Recording reports whether effects are wanted. It is asked under a slot's lock.
	Recording() bool
	// Append copies one record, and returns its sequence number.
	Append(record []byte) uint64
}

// Env is what a unit runs under.
type Env struct {
	Now     int64      // in Unix milliseconds
	Journal Journal    // nil if effects are never wanted
	Slots   *slots.Set // those served in a cluster; nil outside one
	Replica bool       // nothing may be changed: expired keys are only hidden
	Woken   bool       // the command has blocked before
	Proxied bool       // the client takes the cluster for one standalone server
	// Databases is how many a command may name. 0 stands for 1.
	Databases uint16
}

// Result is what a unit leaves to its caller.
type Result struct {
	Seq   uint64 // the last record that it wrote or may have seen, or 0
	Wrote bool   // a command changed something
	Block *Block // set if the command wrote no reply, and wants to wait
	// ForMaster says that a script on a replica has turned out to write. Nothing was applied, and the reply is an error.
	ForMaster bool
}

// Block asks for a command to be run again when one of its keys changes.
type Block struct {
	Keys    [][]byte
	Timeout time.Duration // 0 is for ever
	Args    [][]byte      // what to run then
	// RetryAfter, unless 0, has it run again after so long even if no key changes.
	RetryAfter time.Duration
	// OnTimeout writes the reply if Timeout passes first. If it is nil, that is a null array.
	OnTimeout func(out *protocol.Writer)
	// GivesWay says which later requests of the same client end the wait, as if Timeout had passed.
	GivesWay Courtesy
}

// frame is what belongs to one command in a unit.
type frame struct {
	flags     Flags
	rewritten bool
	supplants bool // Item.Supplant is under way
	edits     bool // the value that is being stored stands for an edit of the old one
	slot      int  // of every key that it opens, if not negative
	database  int
}

// Tx runs one client's commands, one at a time.
type Tx struct {
	// Out takes the running command's reply.
	Out *protocol.Writer
	// OnCall, if set, is asked before each Call, and may refuse it.
	OnCall func(args [][]byte) error
	// NoTouch keeps commands from counting as uses of their keys.
	NoTouch bool
	// Roaming says that the steps of one SCAN may go to different keyspaces.
	Roaming bool
	// OnRead, if set, hears under the lock of each key that a ReadOnly command names or opens.
	OnRead func(slot int, key []byte)
	// Host, if set, serves scripts.
	Host Host

	db        *DB
	own       bool // it serves the keyspace itself
	replaying bool
	importing bool // a command of an import is running, for which no key expires
	chance    uint64
	version   uint64 // rises when an entry or a cell may have moved
	warming   []prefetched
	indexes   []int
	sample    *traffic.Access // set while a command is measured; it has a Key if it is in the sample

	// The unit.
	env          Env
	wanted       lockSet
	held         lockSet
	memory       *table.Memory
	home         int  // in a cluster, the one slot that it may use, or NoSlot
	crossing     bool // in a cluster, the running script may use all slots that are served
	grouped      bool
	recording    bool
	full         bool // memory was over the limit when it began
	wrote        bool
	withheld     bool // a Guard has had the Journal withhold its record
	seen         uint64
	block        *Block
	forMaster    bool
	busy         *busyMark
	buffers      *buffers
	draft        *draft   // the start of the record, if it is long; buffers.record is the rest
	spare        [][]byte // the arguments of a command that has run, while its effects are recorded
	changedSlots []int    // the slots that the record changes
	notices      notices

	frame  frame
	depth  int
	items  []*Item
	opened int // items in use

	secured arena.Ref      // the block for the value that is about to be written
	refusal protocol.Error // why the command is being abandoned
}

type buffers struct {
	record, scratch []byte
	members         [][]byte
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

func trimmed[T any](s []T, most int) []T {
	if cap(s) > most {
		return nil
	}
	return s[:0]
}

// NewTx returns a Tx for one client.
func (db *DB) NewTx() *Tx { return &Tx{db: db, chance: rand.Uint64()} }

func (db *DB) ownTx() *Tx {
	tx := db.NewTx()
	tx.own = true
	return tx
}

// DB returns the keyspace. Its methods that take locks must not be called in a unit.
func (tx *Tx) DB() *DB { return tx.db }

// Catalog returns the commands that Call can run.
func (tx *Tx) Catalog() *Catalog { return tx.db.catalog }

// Now returns the time in Unix milliseconds, which stands still during a unit.
func (tx *Tx) Now() int64 { return tx.env.Now }

// Env returns what the unit runs under.
func (tx *Tx) Env() Env { return tx.env }

// Replaying reports whether the command is an effect that is being applied.
func (tx *Tx) Replaying() bool { return tx.replaying }

// Wrote reports whether a finished command of the unit has changed something.
func (tx *Tx) Wrote() bool { return tx.wrote }

// Full reports whether memory was over the limit, with nothing left to evict, when the unit began.
func (tx *Tx) Full() bool { return tx.full }

// AlwaysTouch has the running command count as a use of its keys in spite of NoTouch.
func (tx *Tx) AlwaysTouch() { tx.frame.flags |= alwaysTouch }

// Scratch returns an empty buffer with room for n bytes. It is valid until the
// next call of Scratch or Call, or the command's end.
func (tx *Tx) Scratch(n int) []byte {
	b := tx.borrow()
	if cap(b.scratch) < n {
		b.scratch = make([]byte, 0, n+n/4)
	}
	return b.scratch[:0]
}

func (tx *Tx) borrow() *buffers {
	if tx.buffers == nil {
		tx.buffers = bufferPool.Get().(*buffers)
	}
	return tx.buffers
}

// Block has the command, which must then return without a reply, run again when
// one of the keys changes, or with args if those are not nil. It returns false in
// a transaction or a script, where the command must answer at once.
func (tx *Tx) Block(keys [][]byte, timeout time.Duration, args [][]byte) bool {
	return tx.Wait(Block{Keys: keys, Timeout: timeout, Args: args})
}

// Wait is Block for a command that has its own reply to a timeout.
func (tx *Tx) Wait(b Block) bool {
	if tx.grouped || tx.depth > 1 || tx.replaying {
		return false
	}
	tx.block = &b
	return true
}

func (tx *Tx) clock() usage.Clock {
	return usage.Clock{Tick: uint16(tx.db.tick.Load()), Seconds: uint32(uint64(tx.env.Now) / 1000)}
}

func (tx *Tx) random() uint16 { return uint16(tx.random32() >> 16) }

func (tx *Tx) random32() uint32 { return usage.Draw(&tx.chance) }

// Exec runs a command whose arity is right and whose keys lie in slot, or in a database other than 0, and writes
// its reply to out. Between Begin and End it joins their unit, and returns nothing.
func (tx *Tx) Exec(cmd *Command, args [][]byte, slot int, env Env, out *protocol.Writer) Result {
	owned := env.Slots
	if tx.grouped {
		owned = tx.env.Slots
	}
	if tx.frame.database != 0 {
		slot = tx.slotInDatabase(cmd)
	}
	if owned != nil && (slot < 0 || !owned.Has(realSlot(slot))) {
		if refusal := tx.db.misrouted(cmd, args, slot, owned); refusal != "" {
			out.Error(string(refusal))
			return Result{}
		}
	}
	if weight := tx.db.weight(cmd, tx.random32()); weight > 0 || tx.db.profiler.Load() != nil {
		if tx.sample == nil && cmd.usesKeys() {
			return tx.measure(weight, cmd, args, slot, env, out)
		}
	}
	if tx.grouped {
		tx.answer(cmd, args, slot, out)
		return Result{}
	}
	locks := lockOf(slot)
	if slot < 0 || cmd.Flags&(AnyKeys|AllKeys) != 0 || cmd.NamesDatabase != nil {
		locks = tx.locksFor(cmd, args, env)
	}
	full := cmd.Flags&(DenyOOM|AnyKeys) != 0 && !tx.db.makeRoom(env, args)
	if busy := tx.beginForClient(locks, env, full && cmd.Flags&DenyOOM != 0); busy != "" {
		out.Error(string(busy))
		return Result{}
	}
	tx.full, tx.home = full, max(realSlot(slot), NoSlot)
	tx.answer(cmd, args, slot, out)
	return tx.end()
}

func (tx *Tx) locksFor(cmd *Command, args [][]byte, env Env) (locks lockSet) {
	if cmd.Flags&UsesAnnex != 0 {
		locks = lockOf(annexSlot)
	}
	roams := cmd.Flags&AnyKeys != 0 || cmd.NamesDatabase != nil && cmd.NamesDatabase(args)
	switch {
	case roams && env.Slots == nil:
		return allLocks
	case tx.frame.database != 0 && cmd.UsesDatabase():
		return locks | lockOf(virtualSlot(tx.frame.database))
	case cmd.Flags&AllKeys != 0, cmd.LocksAll != nil && cmd.LocksAll(tx.db, args):
		return allLocks
	}
	if cmd.Keys == AllArgs && cmd.FindKeys == nil { // there may be millions, which need no list
		for _, key := range args[1:] {
			locks |= lockOf(slots.Of(key))
		}
		return locks
	}
	indexes := cmd.KeyIndexes(tx.indexes[:0], args)
	tx.indexes = trimmed(indexes, maxIdleItems)
	if cmd.Flags&AnyKeys != 0 && len(indexes) == 0 {
		return allLocks
	}
	for _, i := range indexes {
		locks |= lockOf(slots.Of(args[i]))
	}
	return locks
}

// Include has the next Begin lock what a command needs.
func (tx *Tx) Include(cmd *Command, args [][]byte, env Env) {
	locks := tx.locksFor(cmd, args, env)
	if locks == 0 && cmd.Flags&(ReadOnly|Write) != 0 {
		locks = allLocks // it walks over the slots
	}
	tx.wanted |= locks
}

// IncludeSlot has the next Begin lock a slot.
func (tx *Tx) IncludeSlot(slot int) { tx.wanted |= lockOf(slot) }

// Begin starts a unit of several commands. It returns false if memory is over the
// limit, in which case DenyOOM commands fail unless the unit has written already.
func (tx *Tx) Begin(env Env) (room bool) {
	room = tx.db.makeRoom(env, nil)
	tx.begin(tx.wanted, env)
	tx.wanted, tx.grouped, tx.full = 0, true, !room
	return room
}

// TryBegin is Begin, but that it does not wait for a busy script. It then begins nothing, and returns the reply.
func (tx *Tx) TryBegin(env Env) (room bool, busy protocol.Error) {
	locks := tx.wanted
	tx.wanted, room = 0, tx.db.makeRoom(env, nil)
	if busy = tx.beginForClient(locks, env, false); busy == "" {
		tx.grouped, tx.full = true, !room
	}
	return room, busy
}

// End ends the unit that Begin started.
func (tx *Tx) End() Result {
	tx.grouped = false
	return tx.end()
}

func (tx *Tx) begin(locks lockSet, env Env) {
	tx.db.lock(locks)
	tx.held, tx.env, tx.memory = locks, env, tx.db.memory.Load()
	tx.recording = env.Journal != nil && !env.Replica && env.Journal.Recording()
	tx.home, tx.seen, tx.wrote, tx.full = NoSlot, 0, false, false
}

// beginForClient begins a unit, or returns the reply if a busy script is in its way. Any such
// script is in the way of a unit that lacks room, since it keeps its keys from being evicted.
func (tx *Tx) beginForClient(locks lockSet, env Env, lacksRoom bool) (busy protocol.Error) {
	if lacksRoom {
		if busy = tx.db.Busy(ManySlots); busy != "" {
			return busy
		}
	}
	if busy = tx.db.lockForClient(locks); busy == "" {
		tx.begin(0, env)
		tx.held = locks
	}
	return busy
}

func (tx *Tx) beginForReplication(locks lockSet, env Env) {
	tx.db.lockForReplication(locks)
	tx.begin(0, env)
	tx.held = locks
}

func (tx *Tx) end() Result {
	var seq uint64
	if tx.draft != nil {
		seq = tx.endDraft()
	} else if len(tx.changedSlots) > 0 {
		seq = tx.env.Journal.Append(tx.buffers.record)
	} else if tx.withheld {
		seq = tx.appendBlank()
	}
	return tx.endAt(seq)
}

// endAt ends a unit whose record has the given number, or 0 if it has none.
func (tx *Tx) endAt(seq uint64) Result {
	if len(tx.changedSlots) > 0 {
		for _, slot := range tx.changedSlots {
			tx.db.setAppliedSeq(slot, seq)
		}
		tx.changedSlots = trimmed(tx.changedSlots, maxIdleItems)
	}
	if len(tx.notices.last) > 0 {
		tx.announce(seq)
	}
	tx.db.unlock(tx.held)
	result := Result{Seq: max(seq, tx.seen), Wrote: tx.wrote, Block: tx.block, ForMaster: tx.forMaster}
	tx.held, tx.block, tx.forMaster, tx.withheld, tx.memory = 0, nil, false, false, nil
	if tx.closeItems(0); len(tx.items) > maxIdleItems {
		tx.items = nil
	}
	if b := tx.buffers; b != nil {
		b.record, b.scratch = trimmed(b.record, maxPooledBytes), trimmed(b.scratch, maxPooledBytes)
		bufferPool.Put(b)
		tx.buffers = nil
	}
	return result
}

// closeItems ends the use of all Items but the first n, which lets go of the client's input.
func (tx *Tx) closeItems(n int) {
	for _, it := range tx.items[n:tx.opened] {
		it.Key = nil
	}
	tx.opened = n
}

func (tx *Tx) answer(cmd *Command, args [][]byte, slot int, out *protocol.Writer) {
	if tx.grouped {
		tx.home = max(realSlot(slot), tx.home)
	}
	start := len(out.Buf)
	if err := tx.run(cmd, args, slot, out); err != nil {
		if reply, ok := errors.AsType[protocol.Error](err); ok {
			out.Error(string(reply))
		} else {
			out.Error("ERR " + err.Error())
		}
	}
	if tx.sample != nil {
		tx.noteFrequency(tx.sample)
	}
	if bytesOut := len(out.Buf) - start; isLarge(args, bytesOut) {
		tx.sampleLarge(cmd, args, bytesOut)
	}
}

// The errors with which a command is refused before it runs.
const (
	ErrOOM      protocol.Error = "OOM command not allowed when used memory > 'maxmemory'."
	ErrReadOnly protocol.Error = "READONLY You can't write against a read only replica."
)

func (tx *Tx) run(cmd *Command, args [][]byte, slot int, out *protocol.Writer) error {
	if cmd.Flags&Write != 0 && tx.env.Replica {
		return ErrReadOnly
	}
	if cmd.Flags&DenyOOM != 0 && tx.full && !tx.wrote {
		tx.forecastRefused(cmd, args)
		return ErrOOM
	}
	if tx.frame.database != 0 && cmd.Flags&Write != 0 && cmd.UsesDatabase() {
		if err := tx.Require(Databases); err != nil {
			return err
		}
	}
	outer, outerOut, firstItem, start := tx.frame, tx.Out, tx.opened, len(out.Buf)
	tx.frame, tx.Out = frame{flags: cmd.Flags, slot: slot, database: outer.database}, out
	if cmd.Flags&AnyKeys != 0 {
		tx.frame.slot = ManySlots
	}
	tx.depth++
	err := tx.attempt(cmd, args)
	tx.depth--
	if err != nil {
		out.Buf = out.Buf[:start]
	}
	if tx.block != nil && tx.block.Args == nil {
		tx.block.Args = args
	}
	tx.finishItems(tx.items[firstItem:tx.opened], args, err != nil)
	if tx.OnRead != nil && cmd.Flags&(ReadOnly|RunsScript) == ReadOnly {
		tx.noteReads(cmd, args)
	}
	tx.closeItems(firstItem)
	tx.frame, tx.Out = outer, outerOut
	return err
}

// finishItems accounts for, records and notes what a command did to its Items.
func (tx *Tx) finishItems(items []*Item, args [][]byte, failed bool) {
	changed, scattered := false, false
	for _, it := range items {
		scattered = scattered || it.slot != items[0].slot
		if it.dirty {
			changed = true
			it.remeasure()
			tx.noteChange(it.slot, it.Key, Written)
			if it.sampled() {
				it.forecastWrite()
			}
		}
	}
	if !changed {
		return
	}
	tx.wrote = true
	if !tx.recording || tx.frame.rewritten {
		return
	}
	if tx.depth == 0 && tx.block == nil { // it is the client's own command, and will not run again
		tx.spare = args
	}
	if tx.frame.flags&ByValue != 0 || scattered || failed {
		for _, it := range items {
			if it.dirty {
				tx.recordValue(it)
			}
		}
	} else {
		tx.recordCommand(items[0].slot, args)
	}
	tx.spare = nil
}

// Done ends the use of the Item that was opened last, so that a command over many
// keys needs no memory for each. The command must be ReadOnly or ByValue.
func (tx *Tx) Done() {
	last := tx.opened - 1
	tx.finishItems(tx.items[last:tx.opened], nil, false)
	tx.closeItems(last)
}
