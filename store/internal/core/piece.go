package core

import (
	"fmt"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// This file is the receiving end of a Copy.

// A piece is its version, and then steps. Version 2 adds stepDatabase.
const (
	pieceVersion         = 1
	databasePieceVersion = 2
)

const (
	stepClear    = iota + 1 // nothing; it empties the slot
	stepPut                 // the fields of opPut, frequency (1 byte)
	stepDelete              // key
	stepRename              // key, new key
	stepPatch               // key, deadline, frequency (1 byte), type (1 byte), patch
	stepAnnex               // a dump
	stepDatabase            // nothing; the steps after it concern the slot's database, as those before did database 0
	stepImports             // as opImports
)

// appendBySlot appends a piece for a real slot. steps appends those for it, and then those for its virtual one.
func appendBySlot(dst []byte, slot int, steps func(dst []byte, part int) []byte) []byte {
	database := DatabaseIn(slot)
	if database == 0 {
		return steps(append(dst, pieceVersion), slot)
	}
	dst = steps(append(dst, databasePieceVersion), slot)
	return steps(append(dst, stepDatabase), virtualSlot(database))
}

// databasePart returns the virtual slot for keys that came with a real one.
func databasePart(slot int) (int, error) {
	if database := DatabaseIn(slot); database != 0 {
		return virtualSlot(database), nil
	}
	return 0, wire.ErrDamaged
}

// LoadPiece adds a piece to a slot that BeginLoad has emptied. With the last, the slot
// gets its appliedSeq, and records apply to it. After an error the slot is empty.
func (db *DB) LoadPiece(slot int, data []byte, piece Piece) error {
	a := &db.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	a.begin(lockOf(slot))
	defer a.tx.endAt(piece.AppliedSeq)
	if piece.Last {
		a.tx.markLoaded(slot)
	}
	return a.tx.loadPiece(slot, data, true)
}

// PutPiece is a master's write of a piece, to a slot that it does not serve. After an error the slot is empty.
func (db *DB) PutPiece(slot int, data []byte, env Env) (seq uint64, err error) {
	tx := db.ownTx()
	tx.begin(lockOf(slot), env)
	err = tx.putPiece(slot, data)
	return tx.end().Seq, err
}

func (tx *Tx) putPiece(slot int, data []byte) error {
	err := tx.loadPiece(slot, data, false)
	if err != nil {
		data = appendBySlot(nil, slot, func(dst []byte, _ int) []byte { return append(dst, stepClear) })
	}
	if tx.recording {
		record := wire.AppendBytes(tx.startEffect(opPiece, slot), data)
		tx.buffers.record = record
		tx.markLoaded(slot)
	}
	return err
}

// DropPiece is a master's removal of some keys from a slot that it does not serve, as
// many as are quickly freed. ReplaceSlot would hold the lock until all were gone.
func (db *DB) DropPiece(slot int, opts CopyOptions, env Env) (seq uint64, err error) {
	const keyCost = 128
	tx := db.ownTx()
	tx.begin(lockOf(slot), env)
	budget := opts.pieceBytes()
	var refs []arena.Ref
	data := appendBySlot(nil, slot, func(data []byte, part int) []byte {
		for cursor, more := uint64(0), true; more && budget > 0; more = cursor != 0 {
			refs, cursor = db.slot(part).Scan(tx.memory, cursor, opts.keysAtOnce(), false, refs[:0])
			for i := range refs {
				key := entryAt(tx.memory, refs, i).Key()
				data, budget = wire.AppendBytes(append(data, stepDelete), key), budget-len(key)-keyCost
			}
		}
		return data
	})
	err = tx.putPiece(slot, data)
	return tx.end().Seq, err
}

func (tx *Tx) loadPiece(slot int, data []byte, withAnnex bool) (err error) {
	if tx.db.slot(slot).version++; tx.db.measureSlot(slot).Keys > 0 {
		tx.db.noteCopying()
	}
	tx.db.sampling.markLoaded(slot)
	tx.notices.muted = true // nobody is served from the slot
	r := &wire.Reader{Rest: data}
	_, err = readVersion(r, databasePieceVersion)
	for part := slot; err == nil && r.More(); {
		switch step := r.Byte(); {
		case step == stepClear:
			tx.db.clearSlot(part)
		case step == stepDatabase:
			part, err = databasePart(slot)
		case step == stepImports:
			err = tx.loadImports(part, r.Bytes())
		case step == stepAnnex && withAnnex:
			err = tx.db.loadAnnex(r.Bytes())
		default:
			err = tx.takeStep(part, step, r)
			tx.closeItems(0)
		}
	}
	tx.notices.muted = false
	if err == nil {
		err = r.Err
	}
	if err != nil {
		tx.db.clearWithVirtual(slot)
		return fmt.Errorf("slot %d: %w", slot, err)
	}
	return nil
}

// takeStep carries out a step that concerns a key.
func (tx *Tx) takeStep(slot int, step byte, r *wire.Reader) (err error) {
	defer tx.catchRefusal(&err)
	it := tx.openRead(slot, r)
	if it == nil {
		return wire.ErrDamaged
	}
	if err := tx.requireToLoad(slot); err != nil {
		return err
	}
	switch step {
	case stepPut:
		deadline, value, frequency := r.Int(), r.Bytes(), r.Byte()
		if err := it.Load(value, deadline); err != nil {
			return err
		}
		it.SetUsage(int(frequency), 0)
	case stepDelete:
		it.removeIfAny()
	case stepRename:
		to := tx.openRead(slot, r)
		if to == nil || string(to.Key) == string(it.Key) {
			return wire.ErrDamaged
		}
		if it.Exists() {
			it.MoveTo(to)
		} else {
			to.removeIfAny() // nothing was left of the part that had come
		}
		tx.db.slot(slot).copies.keyChanged(to.Key)
	case stepPatch:
		deadline, frequency, id := r.Int(), r.Byte(), TypeID(r.Byte())
		if err := it.patch(id, r.Bytes()); err != nil {
			return err
		}
		if it.Exists() {
			it.SetDeadline(deadline)
			it.SetUsage(int(frequency), 0)
		}
	default:
		return wire.ErrDamaged
	}
	tx.db.slot(slot).copies.keyChanged(it.Key) // this node may be passing the slot on
	return r.Err
}

// openRead opens the key that r holds next, or returns nil if that is no key of the slot.
func (tx *Tx) openRead(slot int, r *wire.Reader) *Item {
	if key := r.Bytes(); r.Err == nil && belongs(key, slot) {
		return tx.open(slot, key)
	}
	return nil
}

func (it *Item) removeIfAny() {
	if it.Exists() {
		it.remove()
	}
}
