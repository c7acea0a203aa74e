package core

import (
	"log/slog"

	"github.com/shoal-cache/shoal/protocol"
)

// Host is what a client's scripts need from outside the keyspace. It is called
// while slots are locked. Programs implement it as store.Host, so its methods are fixed.
type Host interface {
	// Resolve finds a command that is not the keyspace's. run is nil if there is no
	// such command, or with an error if its arity is wrong.
	Resolve(args [][]byte) (flags Flags, run func(out *protocol.Writer) error, err error)
	// Permits reports whether the client may run a command that exists.
	Permits(args [][]byte) bool
	// Impatient reports whether the node is waiting for running commands to end.
	Impatient() bool
	// ScriptMemory returns how many bytes all running scripts may hold together.
	ScriptMemory() int64
	Log(level slog.Level, message string, attrs ...slog.Attr)
}

// Defer has then called when the unit ends, in turn with its keyspace events, and
// with the last record that the unit wrote or may have seen.
func (tx *Tx) Defer(then func(in Journal, seq uint64)) { tx.notices.addCall(then) }

// IgnoreFull lets DenyOOM commands run until restore is called.
func (tx *Tx) IgnoreFull() (restore func()) {
	full := tx.full
	tx.full = false
	return func() { tx.full = full }
}

// LeaveToMaster returns the error of a script that cannot run on a replica, and sets Result.ForMaster.
func (tx *Tx) LeaveToMaster() error {
	tx.forMaster = true
	return ErrReadOnly
}

// Backlog returns the memory that the unit holds until it ends.
func (tx *Tx) Backlog() int {
	n := tx.notices.size()
	if tx.buffers != nil {
		n += len(tx.buffers.record)
	}
	if tx.draft != nil {
		n += tx.draft.size
	}
	return n
}

// Excess returns by how much the keyspace is over maxmemory.
func (db *DB) Excess() int64 {
	if l := db.limit.Load(); l.maxMemory != 0 {
		return max(db.used()-l.data, 0)
	}
	return 0
}
