package core

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/store/internal/usage"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// An image is the version, the Annex's dump (empty but for slot 0), and then the
// fields of opPut and the frequency (1 byte) of each key.
// With databasesVersion, a count comes before the keys. So many are in database 0, and the rest in the slot's other.
// With importsVersion, the imports of the slot and those of its database come before that count.
// No bytes at all are an empty image too.

// DumpSlot appends a slot's image to dst, and returns the slot's applied sequence number with it.
func (db *DB) DumpSlot(slot int, dst []byte) (image []byte, appliedSeq uint64) {
	db.lockForReplication(lockOf(slot))
	defer db.unlock(lockOf(slot))
	var annex []byte
	if slot == annexSlot && db.annex != nil {
		annex = db.annex.Dump(nil)
	}
	if stats := db.measureSlot(slot); db.hasImports(slot) || db.hasImports(virtualSlot(DatabaseIn(slot))) {
		dst = wire.AppendBytes(append(dst, importsVersion), annex)
		for part := range withVirtual(slot) {
			dst = db.appendImports(dst, part)
		}
		dst = wire.AppendInt(dst, int64(db.slot(slot).Len()))
	} else if stats.DatabaseKeys > 0 {
		dst = wire.AppendInt(wire.AppendBytes(append(dst, databasesVersion), annex), int64(db.slot(slot).Len()))
	} else if len(annex) > 0 || stats.Keys > 0 {
		dst = wire.AppendBytes(append(dst, FormatVersion), annex)
	}
	clock := usage.Clock{Tick: uint16(db.tick.Load())}
	for part := range withVirtual(slot) {
		for e := range db.entries(part) {
			dst = append(db.stripe(slot).appendEntry(dst, e), byte(usage.Usage(e.Usage()).Frequency(clock)))
		}
	}
	return dst, db.lastApplied(slot)
}

// lastApplied returns the last record that changed a real slot or its database.
func (db *DB) lastApplied(slot int) (seq uint64) {
	for part := range withVirtual(slot) {
		seq = max(seq, db.slot(part).appliedSeq)
	}
	return seq
}

// LoadSlot replaces a slot with what DumpSlot returned. After an error the slot is empty.
// An image of no bytes leaves the Annex alone.
func (db *DB) LoadSlot(slot int, image []byte, appliedSeq uint64) error {
	a := &db.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	a.begin(lockOf(slot))
	defer a.tx.endAt(appliedSeq)
	if db.measureSlot(slot).Keys > 0 {
		a.tx.noteCleared(slot)
	}
	a.tx.markLoaded(slot)
	return a.tx.loadSlot(slot, image, slot == annexSlot && len(image) > 0)
}

// ReplaceSlot is a master's write of a whole slot: it replaces the keys with those
// of an image. After an error the slot is empty.
func (db *DB) ReplaceSlot(slot int, image []byte, env Env) (seq uint64, err error) {
	tx := db.ownTx()
	tx.begin(lockOf(slot), env)
	if err = tx.loadSlot(slot, image, false); err != nil {
		image = nil
	}
	tx.noteCleared(slot)
	if tx.recording {
		record := wire.AppendBytes(tx.startEffect(opSlot, slot), image)
		tx.buffers.record = record
		tx.markLoaded(slot)
	}
	return tx.end().Seq, err
}

func (tx *Tx) loadSlot(slot int, image []byte, withAnnex bool) (err error) {
	tx.db.clearWithVirtual(slot)
	tx.db.slot(slot).version++
	r := wire.Reader{Rest: image}
	var annex []byte
	inDatabase0 := int64(math.MaxInt64)
	if r.More() {
		var version byte
		version, err = readVersion(&r, importsVersion)
		if annex = r.Bytes(); version == importsVersion {
			for part := range withVirtual(slot) {
				err = cmp.Or(err, tx.loadImports(part, r.Bytes()))
			}
		}
		if version >= databasesVersion {
			inDatabase0 = r.Int()
		}
	}
	tx.notices.muted = true // a loaded key is no news
	for part := slot; err == nil && r.More(); inDatabase0-- {
		if inDatabase0 == 0 {
			part, err = databasePart(slot)
		}
		if err == nil {
			err = tx.takeStep(part, stepPut, &r)
			tx.closeItems(0)
		}
	}
	tx.notices.muted = false
	if err == nil {
		err = r.Err
	}
	if err == nil && withAnnex {
		err = tx.db.loadAnnex(annex)
	}
	if err != nil {
		tx.db.clearWithVirtual(slot)
		return fmt.Errorf("slot %d: %w", slot, err)
	}
	return nil
}

// BeginLoad empties the keyspace, and has Apply skip each slot until it is loaded.
func (db *DB) BeginLoad() { db.reset(notLoaded) }

// Reset empties the keyspace and sets every applied sequence number to 0.
func (db *DB) Reset() { db.reset(0) }

func (db *DB) reset(appliedSeq uint64) {
	tx := db.ownTx()
	tx.beginForReplication(allLocks, Env{})
	defer tx.end()
	tx.Flush()
	db.features.inUse.Store(0)
	_ = db.loadAnnex(nil) // an empty dump is always sound
	for slot := range allSlots {
		db.slot(slot).appliedSeq, db.stripe(slot).appliedSeq = appliedSeq, 0
	}
	db.slot(virtualSlot(0)).appliedSeq = 0 // it is never used, and so never loaded
}

// Digest returns 40 hex digits that are the same for keyspaces with the same keys,
// values and deadlines, and all zeros for an empty one. It leaves out the keys
// that are past their deadline at now.
func (db *DB) Digest(now int64) string {
	var sum xxh3.Uint128
	var count uint32
	var buf []byte
	tx := db.ownTx()
	for stripe := range stripeCount {
		tx.begin(lockOf(stripe), Env{Now: now, Replica: true})
		for slot := stripe; slot < allSlots; slot += stripeCount {
			for e := range db.entries(slot) {
				if tx.live(e) {
					buf = tx.open(slot, e.Key()).appendEssence(buf[:0])
					hash := xxh3.Hash128(buf)
					sum.Hi, sum.Lo, count = sum.Hi+hash.Hi, sum.Lo+hash.Lo, count+1
					tx.closeItems(0)
				}
			}
		}
		tx.end()
	}
	return fmt.Sprintf("%016x%016x%08x", sum.Hi, sum.Lo, count)
}

// appendEssence appends what is the same about a key on every node that holds it.
func (it *Item) appendEssence(dst []byte) []byte {
	if isVirtual(it.slot) {
		dst = wire.AppendInt(dst, int64(it.slot))
	}
	dst = append(wire.AppendInt(wire.AppendBytes(dst, it.Key), it.Deadline()), byte(it.Type()))
	if digest := it.tx.db.catalog.types[it.Type()].Digest; digest != nil {
		return binary.LittleEndian.AppendUint64(dst, digest(it))
	}
	return it.Dump(dst)
}
