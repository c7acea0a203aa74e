package store

import "github.com/shoal-cache/shoal/store/internal/generic"

// This file serves those who keep copies of a key elsewhere.

// Guard has guard called, under the lock, at each change to a key and at each flush, before the record
// is appended to in. If it reports that in withholds that record, there is one even while in is not
// Recording. A key has one guard, which outlasts its value. Nil removes it.
func (t Tx) Guard(key []byte, guard func(in Journal) (withheld bool)) { t.tx.Find(key).SetGuard(guard) }

// Copyable reports whether a key takes at most limit bytes, and its reads send no keyspace event.
func (t Tx) Copyable(key []byte, limit int) bool { return t.tx.Find(key).Copyable(limit) }

// Dump returns a payload that the RESTORE of any Shoal takes, or nil if the key is missing.
func (t Tx) Dump(key []byte) []byte {
	if it := t.tx.Find(key); it.Exists() {
		return generic.OwnPayload(it, nil)
	}
	return nil
}

// RedisPayload is Dump in Redis's format, with the key's deadline or 0.
func (t Tx) RedisPayload(key []byte) (payload []byte, deadline int64) {
	if it := t.tx.Find(key); it.Exists() {
		return generic.RedisPayload(it, nil), it.Deadline()
	}
	return nil, 0
}

// CountReads counts reads of a key that were answered elsewhere, with the bytes of their
// requests and replies. They add to its LFU count, to the Stats and to HotKeys.
func (t Tx) CountReads(key []byte, reads, bytes int) { t.tx.Find(key).CountReads(reads, bytes) }
