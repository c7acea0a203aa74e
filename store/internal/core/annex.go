package core

import (
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// annexSlot lends the Annex its lock and its appliedSeq, and carries it in a copy. The shard need not serve that slot.
const annexSlot = 0

// Annex is a store's state outside its keys: scripts and libraries of functions. A part of it is
// replicated. These methods concern that part, and are called under the lock of annexSlot.
type Annex interface {
	// Dump appends it, which is nothing if it is empty.
	Dump(dst []byte) []byte
	// Load replaces it with a dump.
	Load(dump []byte) error
	// Apply makes a change to it, or after an error none.
	Apply(change []byte) error
	// Merge returns the change that adds what a dump holds, or nil if there is nothing to add.
	Merge(dump []byte) (change []byte, err error)
	// Size returns about how much memory it takes, which is 0 if it is empty.
	Size() int64
}

// Annex returns the state outside the keys, or nil if no Family has any.
func (db *DB) Annex() Annex { return db.annex }

// SeeAnnex has the reply wait until the Annex, as it is now, has committed. The command must have the UsesAnnex flag.
func (tx *Tx) SeeAnnex() { tx.seen = max(tx.seen, tx.db.slot(annexSlot).appliedSeq) }

// ChangeAnnex applies a change to the Annex, and has replicas do the same. The command must have the UsesAnnex flag.
func (tx *Tx) ChangeAnnex(change []byte) error {
	if err := tx.Require(Functions); err != nil {
		return err
	}
	if err := tx.db.applyToAnnex(change); err != nil {
		return err
	}
	if tx.wrote = true; tx.recording {
		record := wire.AppendBytes(tx.startEffect(opAnnex, annexSlot), change)
		tx.buffers.record = record
	}
	return nil
}

func (db *DB) applyToAnnex(change []byte) error {
	if db.annex == nil {
		return wire.ErrDamaged
	}
	defer db.noteAnnex()
	return db.annex.Apply(change)
}

func (db *DB) loadAnnex(dump []byte) error {
	if db.annex == nil {
		if len(dump) > 0 {
			return wire.ErrDamaged
		}
		return nil
	}
	defer db.noteAnnex()
	return db.annex.Load(dump)
}

// noteAnnex accounts for the Annex. Once that is empty again, a node of the first release may have a
// copy: it skips the records that the copy's annexSlot has had.
func (db *DB) noteAnnex() {
	size := db.annex.Size()
	db.annexBytes.Store(size)
	db.features.setInUse(Functions, size > 0)
}

// DumpAnnex returns the replicated part of the Annex, with a record after which it was so.
func (db *DB) DumpAnnex() (dump []byte, appliedSeq uint64) {
	db.lock(lockOf(annexSlot))
	defer db.unlock(lockOf(annexSlot))
	return db.annex.Dump(nil), db.slot(annexSlot).appliedSeq
}

// ReadAnnex calls read while the Annex cannot change, and returns a record after which it was so.
func (db *DB) ReadAnnex(read func()) (appliedSeq uint64) {
	db.lock(lockOf(annexSlot))
	defer db.unlock(lockOf(annexSlot))
	read()
	return db.slot(annexSlot).appliedSeq
}

// MergeAnnex is a master's write that adds another keyspace's dump to the Annex.
func (db *DB) MergeAnnex(dump []byte, env Env) (seq uint64, err error) {
	tx := db.ownTx()
	tx.begin(lockOf(annexSlot), env)
	tx.SeeAnnex()
	change, err := db.annex.Merge(dump)
	if change != nil {
		err = tx.ChangeAnnex(change)
	}
	return tx.end().Seq, err
}
