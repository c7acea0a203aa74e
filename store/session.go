package store

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const (
	// NoSlot is the slot of a command without keys.
	NoSlot = core.NoSlot
	// ManySlots is the slot of a command whose keys lie in several.
	ManySlots = core.ManySlots
)

type (
	// Journal takes a master's effects.
	Journal = core.Journal
	// Env is what a command runs under.
	Env = core.Env
	// Result says which record a reply depends on, or that there is no reply yet.
	Result = core.Result
	// Block asks for a command to be run again when one of its keys changes.
	// Its slices may be parts of the command's arguments.
	Block = core.Block
	// Host is what a Session's scripts need from outside the Store.
	Host = core.Host
)

// ErrOOM refuses a command for want of memory.
const ErrOOM = core.ErrOOM

// Session runs one client's commands, one at a time.
//
// Its field NoTouch keeps commands from counting as uses of their keys. OnRead, if
// set, hears under the lock of each key that a read-only command names or opens. Host, if set,
// serves its scripts. Roaming makes SCAN walk the slots in order, with cursors that another Store can go on from.
type Session core.Tx

// NewSession returns a Session for one client.
func (s *Store) NewSession() *Session { return (*Session)(s.db.NewTx()) }

// Close voids the Session's fill leases. One that never ran LEASE.GET needs no closing.
func (s *Session) Close() { s.tx().Leases().VoidHolder(s.tx()) }

func (s *Session) tx() *core.Tx { return (*core.Tx)(s) }

// Exec runs a command whose arity is right and whose keys lie in slot, and writes
// its reply to out. Between Begin and End it ignores env and returns nothing.
func (s *Session) Exec(cmd *Command, args [][]byte, slot int, env Env, out *protocol.Writer) Result {
	return s.tx().Exec(cmd.row, args, slot, &env, out)
}

// Prefetch names a key that a command will soon use. See Warm.
func (s *Session) Prefetch(key []byte, slot int) { s.tx().Prefetch(key, slot) }

// PrefetchMembers names calls of one command on one key, with the right arity, that will soon run.
// If the key is a large collection, it starts loading the members that they name.
func (s *Session) PrefetchMembers(cmd *Command, slot int, calls [][][]byte) {
	s.tx().PrefetchMembers(cmd.row, slot, calls)
}

// Warm starts loading the keys given to Prefetch into the processor's cache, all at once.
func (s *Session) Warm() { s.tx().Warm() }

// Include has the next Begin lock what a command needs.
func (s *Session) Include(cmd *Command, args [][]byte, env Env) { s.tx().Include(cmd.row, args, env) }

// IncludeSlot has the next Begin lock a slot.
func (s *Session) IncludeSlot(slot int) { s.tx().IncludeSlot(slot) }

// Begin locks what was included. The commands until End are atomic, make one record
// and never block. Begin returns false if memory is full, in which case a DenyOOM
// command fails unless an earlier one has written.
func (s *Session) Begin(env Env) (room bool) { return s.tx().Begin(env) }

// TryBegin is Begin, but that it does not wait for a busy script. It then begins nothing, and returns the reply.
func (s *Session) TryBegin(env Env) (room bool, busy protocol.Error) { return s.tx().TryBegin(env) }

// Reach returns nil if the running script may use a key, and else the reason.
func (s *Session) Reach(key []byte) error { return s.tx().Reach(key) }

// End releases what Begin locked.
func (s *Session) End() Result { return s.tx().End() }

// Defer has then called when the running unit ends, while its slots are still locked,
// with the last record that it wrote or may have seen.
func (s *Session) Defer(then func(in Journal, seq uint64)) { s.tx().Defer(then) }

// Tx is what a command made by Define works with.
type Tx struct{ tx *core.Tx }

// Session returns the Session that runs the command.
func (t Tx) Session() *Session { return (*Session)(t.tx) }

// Out takes the reply.
func (t Tx) Out() *protocol.Writer { return t.tx.Out }

// Now returns the time in Unix milliseconds.
func (t Tx) Now() int64 { return t.tx.Now() }

// Get returns a string, which is valid until the command changes it or returns,
// and its deadline or 0. The value is nil only if the key is missing.
func (t Tx) Get(key []byte) (value []byte, deadline int64, err error) {
	it, err := t.tx.Open(key, core.String)
	if err != nil {
		return nil, 0, err
	}
	if !t.tx.Env().Woken {
		it.CountRead()
	}
	return it.Bytes(), it.Deadline(), nil
}

// Lifetime reports whether a key of any type exists, and the Unix millisecond after
// which it or a part of it is gone, or 0.
func (t Tx) Lifetime(key []byte) (exists bool, expiry int64) {
	it := t.tx.Find(key)
	if !it.Exists() {
		return false, 0
	}
	expiry = it.Deadline()
	if part := it.Soonest(); part >= t.Now() && (expiry == 0 || part < expiry) {
		expiry = part
	}
	return true, expiry
}

// Set does what SET does. The deadline is in Unix milliseconds, or 0.
func (t Tx) Set(key, value []byte, deadline int64) { t.tx.Find(key).SetString(value, deadline) }

// Block asks for the command to be run again, and reports whether it may wait. If
// so it must write no reply.
func (t Tx) Block(b Block) bool { return t.tx.Wait(b) }
