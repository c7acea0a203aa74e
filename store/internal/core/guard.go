package core

import "github.com/shoal-cache/shoal/store/internal/traffic"

// This file serves those who keep copies of a key elsewhere.

// Guard hears of a change to its key under the lock, before the unit's record is appended to in,
// which is that of the Env. It reports whether it has had in withhold that record.
type Guard = func(in Journal) (withheld bool)

type guardedKey struct {
	slot int
	name string
}

// SetGuard replaces the key's Guard, or with nil removes it. A Guard outlasts the key's value.
func (it *Item) SetGuard(guard Guard) {
	guards, key := &it.tx.db.guards[lockOf(it.slot).first()], guardedKey{it.slot, string(it.Key)}
	if *guards == nil {
		*guards = map[guardedKey]Guard{}
	}
	if (*guards)[key] = guard; guard == nil {
		delete(*guards, key)
	}
}

func (tx *Tx) alertGuard(slot int, key []byte) {
	if guards := tx.db.guards[lockOf(slot).first()]; len(guards) > 0 {
		if guard := guards[guardedKey{slot, string(key)}]; guard != nil {
			tx.alert(guard)
		}
	}
}

// alertGuards is for a unit that empties slots. It alerts the Guards of all that are locked.
func (tx *Tx) alertGuards() {
	for set := tx.held; set != 0; set &= set - 1 {
		for _, guard := range tx.db.guards[set.first()] {
			tx.alert(guard)
		}
	}
}

func (tx *Tx) alert(guard Guard) {
	if guard(tx.env.Journal) {
		tx.withheld = true
	}
}

// appendBlank gives a unit that is withheld, but records no effects, a record that does
// nothing. Its reply, its events and the readers of all that it has locked wait for that.
func (tx *Tx) appendBlank() (seq uint64) {
	seq = tx.env.Journal.Append([]byte{FormatVersion})
	for set := tx.held; set != 0; set &= set - 1 {
		for slot := set.first(); slot < len(tx.db.slots); slot += stripeCount {
			tx.db.setAppliedSeq(slot, seq)
		}
	}
	return seq
}

// Copyable reports whether a copy can stand in for the key, and it takes at most so many bytes.
// One of a missing key cannot while misses are announced.
func (it *Item) Copyable(limit int) bool {
	if it.Exists() {
		return it.Size() <= limit
	}
	sub := it.tx.db.events.Load()
	return sub == nil || sub.classes&MissEvent == 0
}

// CountReads counts reads that a copy has answered, and the bytes of their requests and replies.
func (it *Item) CountReads(reads, bytes int) {
	const maxTouches = 1 << 14 // bounds the time under the lock
	if reads <= 0 {
		return
	}
	access := traffic.Access{Key: it.Key, Database: databaseOf(it.slot), Bytes: bytes / reads}
	if st := it.tx.db.stripe(it.slot); it.Exists() {
		st.hits.Add(int64(reads))
		for range min(reads, maxTouches) {
			it.touchAs(ReadOnly)
		}
		access.Frequency, _ = it.Usage()
	} else {
		st.misses.Add(int64(reads))
	}
	if it.sampled() {
		it.forecastRead() // one is enough to keep a hot key
	}
	it.tx.db.sampler.Count(access, reads)
}
