// Package written tells the keys that an import or an export has written from those that were the target's own.
package written

import (
	"hash/maphash"
	"slices"
	"sync"
)

const bucketCount = 1 << 16

// Keys is a set that takes 8 bytes for each, and is safe for concurrent use.
// A nil Keys stands for a target that was empty, and has them all.
type Keys struct {
	seed    maphash.Seed
	mu      sync.Mutex
	buckets [bucketCount][]uint64 // each is sorted
}

// New returns an empty set.
func New() *Keys { return &Keys{seed: maphash.MakeSeed()} }

// find needs the lock.
func (w *Keys) find(database int, key []byte) (bucket *[]uint64, at int, hash uint64, found bool) {
	hash = maphash.Bytes(w.seed, key) ^ maphash.Comparable(w.seed, database)
	bucket = &w.buckets[hash%bucketCount]
	at, found = slices.BinarySearch(*bucket, hash)
	return bucket, at, hash, found
}

// Has reports whether the key is in the set.
func (w *Keys) Has(database int, key []byte) bool {
	if w == nil {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _, _, found := w.find(database, key)
	return found
}

// Add reports whether the key is new.
func (w *Keys) Add(database int, key []byte) bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	bucket, at, hash, found := w.find(database, key)
	if !found {
		*bucket = slices.Insert(*bucket, at, hash)
	}
	return !found
}

// Remove reports whether the key was in the set.
func (w *Keys) Remove(database int, key []byte) bool {
	if w == nil {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	bucket, at, _, found := w.find(database, key)
	if found {
		*bucket = slices.Delete(*bucket, at, at+1)
	}
	return found
}
