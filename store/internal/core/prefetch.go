package core

import (
	"runtime"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// Finding a key takes three cache misses in a row: its slot, its cell and its entry.
// Taking each step for many keys at once lets their misses overlap.

type prefetched struct {
	table *table.Table
	hash  uint64
}

// Prefetch starts loading the slot of a key that a command will soon open.
func (tx *Tx) Prefetch(key []byte, slot int) {
	if len(tx.warming) < maxIdleItems {
		if tx.frame.database != 0 && !tx.own {
			slot = virtualSlot(tx.frame.database)
		}
		s := tx.db.slot(slot)
		arena.PrefetchValue(s)
		tx.warming = append(tx.warming, prefetched{&s.Table, table.Hash(key)})
	}
}

// Warm starts loading the values of the keys given to Prefetch.
func (tx *Tx) Warm() {
	if len(tx.warming) < 2 { // it would only wait for the slot, with nothing to do meanwhile
		tx.warming = tx.warming[:0]
		return
	}
	mem := tx.db.memory.Load()
	for _, p := range tx.warming {
		p.table.PrefetchCell(mem, p.hash)
	}
	for _, p := range tx.warming {
		p.table.PrefetchEntry(mem, p.hash)
	}
	tx.warming = tx.warming[:0]
	runtime.KeepAlive(mem)
}

// Expect starts loading the first key of each record that will soon be applied.
func (db *DB) Expect(records [][]byte) {
	a := &db.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range records {
		if key, slot, ok := firstKey(record); ok {
			a.tx.Prefetch(key, slot)
		}
	}
	a.tx.Warm()
}

// firstKey guesses the key of a record's first effect. A wrong guess is harmless.
func firstKey(record []byte) (key []byte, slot int, ok bool) {
	r := wire.Reader{Rest: record}
	r.Byte() // the version
	op := r.Byte()
	slot = int(r.Byte()) | int(r.Byte())<<8
	if op == opCommand {
		_, _, _ = r.Int(), r.Int(), r.Bytes() // the time, the count and the name
	}
	key = r.Bytes()
	return key, slot, r.Err == nil && (op <= opExpire || op == opPutNamed) && slot < allSlots
}
