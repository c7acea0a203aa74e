package core

import (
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
