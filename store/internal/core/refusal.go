package core

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// The system may refuse memory, and nothing is rolled back. So a command is stopped
// only where it has not yet changed the key:
//   - A small block never fails, since the arena can spill it. Once the arena is
//     exhausted, commands that may add data are refused before they run.
//   - A string over largeValue gets its block before anything else happens to the
//     key. If there is none, a panic takes the command back to catchRefusal.
//
// Packed collections are far smaller than largeValue.
const largeValue = 1 << 20

// The errors of a write for which there is no room, whatever maxmemory says.
const (
	ErrNoMemory protocol.Error = "OOM command not allowed when the system gives no more memory."
	ErrSlotFull protocol.Error = "OOM command not allowed when the slot holds too many keys."
)

// refuse abandons the running command.
func (tx *Tx) refuse(why protocol.Error) {
	tx.refusal = why
	panic(why)
}

// catchRefusal is deferred by whatever writes values. It leaves other panics alone.
func (tx *Tx) catchRefusal(err *error) {
	if tx.refusal != "" {
		_ = recover()
		*err, tx.refusal = tx.refusal, ""
	}
}

// attempt runs a command's handler.
func (tx *Tx) attempt(cmd *Command, args [][]byte) (err error) {
	if cmd.Flags&DenyOOM != 0 && tx.memory.Exhausted() {
		return ErrNoMemory
	}
	defer tx.catchRefusal(&err)
	return cmd.Run(tx, args)
}

// secure makes sure that the next reshape, to a value of n bytes, has a block.
func (it *Item) secure(n int, times table.Times) {
	if n > largeValue {
		it.secureLarge(n, times)
	}
}

func (it *Item) secureLarge(n int, times table.Times) {
	tx, size := it.tx, table.EntrySize(len(it.Key), n, times)
	if old := it.current(); old != nil {
		if size == len(old) || tx.memory.CanResize(it.place.Ref(), size) {
			return
		}
	}
	if tx.secured, _ = tx.memory.TryAlloc(size, uint16(it.slot)); tx.secured == 0 {
		tx.refuse(ErrNoMemory)
	}
}

// NeedRoom refuses a command that is about to store several keys and values, given
// in turn, if it would otherwise be refused half way.
func (tx *Tx) NeedRoom(pairs [][]byte) {
	var sizes []int
	for i := 0; i < len(pairs); i += 2 {
		if n := len(pairs[i+1]); n > largeValue {
			sizes = append(sizes, table.EntrySize(len(pairs[i]), n, table.Times{Deadline: 1}))
		}
	}
	if sizes != nil && !tx.memory.Holds(sizes) {
		tx.refuse(ErrNoMemory)
	}
}
