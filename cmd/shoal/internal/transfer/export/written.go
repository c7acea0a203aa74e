package export

import (
	"hash/maphash"
	"slices"
	"sync"
)

const writtenBuckets = 1 << 16

// written remembers which keys of the target are the export's, so that it deletes no others. It keeps
// 8 bytes for each. A nil written stands for a target that was empty, all of whose keys are.
type written struct {
	seed    maphash.Seed
	mu      sync.Mutex
	buckets [writtenBuckets][]uint64 // each is sorted
}

func newWritten() *written { return &written{seed: maphash.MakeSeed()} }

// find needs the lock.
func (w *written) find(database int, key []byte) (bucket *[]uint64, at int, hash uint64, found bool) {
	hash = maphash.Bytes(w.seed, key) ^ maphash.Comparable(w.seed, database)
	bucket = &w.buckets[hash%writtenBuckets]
	at, found = slices.BinarySearch(*bucket, hash)
	return bucket, at, hash, found
}

func (w *written) add(database int, key []byte) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if bucket, at, hash, found := w.find(database, key); !found {
		*bucket = slices.Insert(*bucket, at, hash)
	}
}

// remove reports whether the key was the export's.
func (w *written) remove(database int, key []byte) bool {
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
