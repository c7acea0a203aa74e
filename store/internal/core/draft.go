package core

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol"
)

// A long record is not built here and then copied: it goes to the Journal as it is made.
// Meanwhile the client's own copy of a large value is given up. So the value is in
// memory twice at most, in the keyspace and in either the request or the record.
const (
	// draftSize is the length from which a record goes to the Journal bit by bit.
	draftSize = 256 << 10
	// spendStep is how much of an argument is copied before it is given up.
	spendStep = 512 << 10
	// keptHead is how much of each argument stays readable, for the slow log.
	keptHead = 1 << 10
)

// drafter is a Journal that takes a record bit by bit. add copies, and end is as Append.
type drafter interface {
	Draft() (add func([]byte), end func() uint64)
}

// spender is a Host that can free parts of its command's arguments. They are never read again.
type spender interface{ Spent(part []byte) }

type draft struct {
	add  func([]byte)
	end  func() uint64
	size int
}

func (d *draft) write(p []byte) {
	d.add(p)
	d.size += len(p)
}

// spill hands the record so far to the Journal, if that takes drafts, and returns what is left.
func (tx *Tx) spill(record []byte) []byte {
	if tx.draft == nil {
		journal, ok := tx.env.Journal.(drafter)
		if !ok {
			return record
		}
		tx.draft = new(draft)
		tx.draft.add, tx.draft.end = journal.Draft()
	}
	tx.draft.write(record)
	return record[:0]
}

func (tx *Tx) endDraft() (seq uint64) {
	d := tx.draft
	tx.draft = nil
	d.write(tx.buffers.record)
	return d.end()
}

// appendLong is append for a record that becomes long. With spend, it gives p up as it goes.
func (tx *Tx) appendLong(record, p []byte, spend bool) []byte {
	if record = tx.spill(record); tx.draft == nil {
		return protocol.Append(record, p)
	}
	if !spend {
		tx.draft.write(p)
		return record
	}
	tx.draft.write(p[:keptHead])
	for part := range slices.Chunk(p[keptHead:], spendStep) {
		tx.draft.write(part)
		tx.Host.(spender).Spent(part)
	}
	return record
}

// isSpare reports whether an argument that is being recorded is large, and needed for nothing else.
func (tx *Tx) isSpare(arg []byte) bool {
	if len(arg) < draftSize || tx.spare == nil {
		return false
	}
	_, canSpend := tx.Host.(spender)
	isKey := func(it *Item) bool { return len(it.Key) > 0 && &it.Key[0] == &arg[0] }
	return canSpend && !slices.ContainsFunc(tx.items[:tx.opened], isKey)
}

// spendArgs gives up the large arguments of a command whose effects are its keys' values.
func (tx *Tx) spendArgs() {
	for _, arg := range tx.spare {
		if tx.isSpare(arg) {
			tx.Host.(spender).Spent(arg[keptHead:])
		}
	}
	tx.spare = nil
}
