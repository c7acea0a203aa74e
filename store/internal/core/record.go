package core

import (
	"encoding/binary"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// FormatVersion starts every record and slot image, and is part of every payload in Shoal's own format.
// It covers the types' packed values and dumps, and what commands do when replayed.
const FormatVersion = 1

// databasesVersion takes its place in a record or an image that concerns a database other than 0.
// A record adds virtual slots and opFlushDatabase. A long one may have left before it comes to
// those, with the old version: the first release then finds it damaged, and applies none of it.
const databasesVersion = 2

// importsVersion takes its place in an image whose slot has the Progress of an import.
const importsVersion = 3

// A record is the version and then effects, each an op, a slot (2 bytes) and the
// op's fields. Numbers are varints, and strings start with their length.
const (
	opPut           = iota + 1 // key, deadline, value (its kind, then its bytes or dump)
	opDelete                   // key, cause
	opCommand                  // the master's time, count, arguments
	opExpire                   // key, the master's time, most parts to remove
	opFlush                    // nothing; the slot is 0
	opSlot                     // an image, which replaces the slot
	opAnnex                    // a change to the Annex; the first release cannot apply it
	opPiece                    // a piece of a Copy; the first release cannot read it
	opFlushDatabase            // nothing; the slot is virtual, or 0 for all of database 0
	opPutNamed                 // as opPut, and then its keyspace event: class, name; it needs NamedEvents
	opImports                  // the Progress of all the slot's imports; it needs Imports
)

func (tx *Tx) startEffect(op byte, slot int) []byte {
	record := tx.borrow().record
	if len(record) >= draftSize {
		record = tx.spill(record)
	} else if len(record) == 0 && tx.draft == nil {
		record = append(record, FormatVersion)
	}
	if (isVirtual(slot) || op == opFlushDatabase) && tx.draft == nil {
		record[0] = databasesVersion
	}
	tx.markChanged(slot)
	return append(record, op, byte(slot), byte(slot>>8))
}

func (tx *Tx) markChanged(slot int) {
	n := len(tx.changedSlots)
	if n > 0 && tx.changedSlots[n-1] == slot {
		return
	}
	if n >= 2*allSlots { // most are repeats
		slices.Sort(tx.changedSlots)
		tx.changedSlots = slices.Compact(tx.changedSlots)
	}
	tx.changedSlots = append(tx.changedSlots, slot)
}

// markLoaded is markChanged for a real slot, with its database.
func (tx *Tx) markLoaded(slot int) {
	for part := range withVirtual(slot) {
		tx.markChanged(part)
	}
}

// Effect has replicas run args in place of the running command, which may name
// several effects, in order. All keys in args lie in the slot of it. The command
// must still mark its Items as changed.
func (tx *Tx) Effect(it *Item, args ...[]byte) {
	if tx.frame.rewritten = true; tx.recording {
		tx.recordCommand(it.slot, args)
	}
}

// EffectValue is Effect for the key's present value, or its absence.
func (tx *Tx) EffectValue(it *Item) {
	if tx.frame.rewritten = true; tx.recording {
		tx.recordValue(it)
	}
}

// Rerun makes the running command its own effect in spite of the ByValue flag.
func (tx *Tx) Rerun() { tx.frame.flags &^= ByValue }

// Recording reports whether effects are wanted. If not, they need not be built.
func (tx *Tx) Recording() bool { return tx.recording }

func (tx *Tx) recordCommand(slot int, args [][]byte) {
	record := wire.AppendInt(tx.startEffect(opCommand, slot), tx.env.Now)
	record = wire.AppendInt(record, int64(len(args)))
	for _, arg := range args {
		if len(record)+len(arg) < draftSize {
			record = wire.AppendBytes(record, arg)
		} else {
			record = tx.appendLong(wire.AppendInt(record, int64(len(arg))), arg, tx.isSpare(arg))
		}
	}
	tx.buffers.record = record
}

func (tx *Tx) recordValue(it *Item) {
	if it.current() == nil {
		tx.recordDelete(it, Written)
		return
	}
	if !it.named || !tx.db.features.allows(NamedEvents) {
		record := tx.appendPut(tx.startEffect(opPut, it.slot), it)
		tx.buffers.record = record
		return
	}
	record := tx.appendPut(tx.startEffect(opPutNamed, it.slot), it)
	tx.buffers.record = wire.AppendBytes(wire.AppendInt(record, int64(it.class)), it.event)
}

// appendPut appends the fields of opPut for a key that exists.
func (tx *Tx) appendPut(record []byte, it *Item) []byte {
	e := it.entry
	if len(e) < draftSize || e.Kind()&onHeap != 0 {
		return tx.db.stripe(it.slot).appendEntry(record, e)
	}
	tx.spendArgs()
	return tx.appendLong(appendPackedHead(record, e), e.Value(), false)
}

func (tx *Tx) recordDelete(it *Item, cause Cause) {
	if tx.recording {
		record := append(wire.AppendBytes(tx.startEffect(opDelete, it.slot), it.Key), byte(cause))
		tx.buffers.record = record
	}
}

func (tx *Tx) recordExpiry(it *Item, now int64, limit int) {
	if tx.recording {
		record := wire.AppendBytes(tx.startEffect(opExpire, it.slot), it.Key)
		tx.buffers.record = wire.AppendInt(wire.AppendInt(record, now), int64(limit))
	}
}

// appendEntry appends the fields of opPut, which are also those of a key in an image.
func (st *stripe) appendEntry(dst []byte, e table.Entry) []byte {
	if e.Kind()&onHeap == 0 {
		return protocol.Append(appendPackedHead(dst, e), e.Value())
	}
	dst = wire.AppendInt(wire.AppendBytes(dst, e.Key()), e.Times().Deadline)
	start := len(dst)
	dst = st.appendValue(dst, e)
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, wire.AppendInt(length[:0], int64(len(dst)-start))...)
}

// appendPackedHead appends all those fields of a packed value but its bytes.
func appendPackedHead(dst []byte, e table.Entry) []byte {
	dst = wire.AppendInt(wire.AppendBytes(dst, e.Key()), e.Times().Deadline)
	return append(wire.AppendInt(dst, int64(1+len(e.Value()))), byte(e.Kind()))
}

func (st *stripe) appendValue(dst []byte, e table.Entry) []byte {
	dst = append(dst, byte(e.Kind()))
	if e.Kind()&onHeap != 0 {
		return st.objects.of(e).object.Dump(dst)
	}
	return protocol.Append(dst, e.Value())
}

// Dump appends the value of a key that exists, in the format of FormatVersion.
func (it *Item) Dump(dst []byte) []byte {
	return it.tx.db.stripe(it.slot).appendValue(dst, it.current())
}

// Load replaces whatever the key held with what Dump wrote. After an error nothing has changed.
func (it *Item) Load(dump []byte, deadline int64) (err error) {
	if it.tx.memory.Exhausted() {
		return ErrNoMemory
	}
	defer it.tx.catchRefusal(&err)
	if len(dump) == 0 || TypeID(table.Kind(dump[0])&^onHeap) >= typeCount {
		return wire.ErrDamaged
	}
	kind, body := table.Kind(dump[0]), dump[1:]
	id := TypeID(kind &^ onHeap)
	switch t := &it.tx.db.catalog.types[id]; {
	case kind&onHeap == 0 && t.Check != nil && t.Check(body):
		return it.Put(Value{ID: id, Packed: body}, deadline)
	case kind&onHeap != 0 && t.Load != nil:
		object, err := t.Load(body)
		if err != nil {
			return err
		}
		return it.Put(Value{ID: id, Object: object}, deadline)
	}
	return wire.ErrDamaged
}
