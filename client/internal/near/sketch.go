package near

import (
	"hash/maphash"
	"sync/atomic"
)

// A key is hot when it is read hotReads times within one window, which ends
// after windowReads reads or one sweep. So it takes both a rate (16 a second)
// and a share (1 in 64), and uniform load flags nothing however fast it is.
const (
	hotReads    = 16
	windowReads = 1024
	buckets     = 2048
)

// sketch counts reads in fixed memory. A bucket follows one key per window, and
// other keys that fall into it vote that key out. Concurrent updates may
// overwrite each other, which only delays a verdict by a read.
type sketch struct {
	seed  maphash.Seed
	reads atomic.Uint64
	// Each is 32 bits of the key's hash, 24 of the window's number, 8 of count.
	buckets [buckets]atomic.Uint64
}

// touch counts a read, and reports true once per window for a hot key.
func (s *sketch) touch(key string) bool {
	const countBits, windowBits = 0xff, 0xffffff00
	hash := maphash.String(s.seed, key)
	window := s.reads.Add(1) / windowReads << 8 & windowBits
	mine := hash&^(windowBits|countBits) | window
	bucket := &s.buckets[hash%buckets]

	old := bucket.Load()
	count := old & countBits
	switch {
	case old&^countBits == mine:
		if count < countBits {
			bucket.Store(old + 1)
		}
		return count+1 == hotReads
	case old&windowBits == window && count > 1:
		bucket.Store(old - 1)
	default:
		bucket.Store(mine | 1)
	}
	return false
}

func (s *sketch) endWindow() { s.reads.Add(windowReads - s.reads.Load()%windowReads) }
