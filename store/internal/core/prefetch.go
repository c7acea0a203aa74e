package core

import (
	"runtime"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// Finding a key takes three cache misses in a row: its slot, its cell and its entry.
// Taking each step for many keys at once lets their misses overlap.

// prefetchedAtOnce is about as many cache misses as a processor can have under way.
const prefetchedAtOnce = 32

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
	ghosts := tx.db.ghosts.Load()
	for _, p := range tx.warming {
		if found := p.table.PrefetchEntry(mem, p.hash); !found && ghosts != nil {
			arena.PrefetchValue(ghosts.Home(p.hash)) // in case the key is about to be added
		}
	}
	tx.warming = tx.warming[:0]
	runtime.KeepAlive(mem)
}

// KeyWalk opens the first of every step words as a key, in order. Now and then it starts loading those that come next.
type KeyWalk struct {
	tx    *Tx
	words [][]byte
	step  int
	// slots has those of the keys that are being loaded, and next counts the ones that have been opened.
	slots [prefetchedAtOnce]int
	next  int
}

// WalkKeys returns a KeyWalk over some words, whose number is a multiple of step.
func (tx *Tx) WalkKeys(words [][]byte, step int) KeyWalk {
	return KeyWalk{tx: tx, words: words, step: step}
}

// FindNext is Tx.Find for the next key.
func (k *KeyWalk) FindNext() *Item {
	if k.next == 0 {
		k.lookAhead()
	}
	key, slot := k.words[0], k.slots[k.next]
	k.words, k.next = k.words[k.step:], (k.next+1)%prefetchedAtOnce
	return k.tx.findInSlot(slot, key)
}

func (k *KeyWalk) lookAhead() {
	tx, count := k.tx, min(len(k.words)/k.step, prefetchedAtOnce)
	for i := range count {
		key := k.words[i*k.step]
		k.slots[i] = tx.slotToOpen(key)
		if count > 1 {
			tx.Prefetch(key, k.slots[i])
		}
	}
	tx.Warm()
}

// MemberPrefetcher is an Object that can start loading some of its members, so that their cache misses overlap.
type MemberPrefetcher interface {
	PrefetchMembers(names [][]byte)
}

// PrefetchMembers starts loading the members that some calls of one command name in one key, if that holds an Object.
func (tx *Tx) PrefetchMembers(cmd *Command, slot int, calls [][][]byte) {
	if cmd.Member == 0 || tx.db.objectBytes.Load() == 0 {
		return
	}
	if tx.frame.database != 0 {
		slot = virtualSlot(tx.frame.database)
	}
	lock := tx.db.lockAt(slot % stripeCount)
	if !lock.TryLock() { // a hint is not worth a wait
		return
	}
	defer lock.Unlock()
	key := calls[0][cmd.Keys.First]
	e, _ := tx.db.slot(slot).Find(tx.db.memory.Load(), table.Hash(key), key)
	if e == nil || e.Kind()&onHeap == 0 {
		return
	}
	if object, ok := tx.db.stripe(slot).objects.of(e).object.(MemberPrefetcher); ok {
		b := bufferPool.Get().(*buffers)
		defer bufferPool.Put(b)
		for _, args := range calls {
			b.members = append(b.members, args[cmd.Member])
		}
		object.PrefetchMembers(b.members)
		clear(b.members) // they point into the client's input
		b.members = b.members[:0]
	}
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
