package dict

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A Map is copied by rising index, so the receiver's Map is the start of the sender's, in the
// same order. A patch is a run of steps.
const (
	stepPut    = iota + 1 // an entry, which the receiver updates or adds at the end
	stepDelete            // a key
)

// Encoder appends the entry at an index.
type Encoder func(dst []byte, index int) []byte

type follower[V any] struct {
	of      *Map[V]
	encode  Encoder
	changes *core.Changes
	sent    int // the entries below this index
}

// Follow does the work of core.Object.Follow. Whoever changes a value must then call Updated.
func (m *Map[V]) Follow(changes *core.Changes, encode Encoder) core.Follower {
	f := &follower[V]{of: m, encode: encode, changes: changes}
	m.followers = append(m.followers, f)
	return f
}

func (f *follower[V]) Stop() {
	f.of.followers = slices.DeleteFunc(f.of.followers, func(other *follower[V]) bool { return other == f })
}

func (f *follower[V]) Next(dst []byte, room int) ([]byte, float64) {
	for end := len(dst) + max(room, 1); f.sent < f.of.count && len(dst) < end; f.sent++ {
		dst = f.appendPut(dst, f.sent)
	}
	return dst, core.Share(f.sent, f.of.count)
}

func (f *follower[V]) appendPut(dst []byte, index int) []byte {
	return f.encode(append(dst, stepPut), index)
}

func (f *follower[V]) notePut(index int) {
	f.changes.Add(func(dst []byte) []byte { return f.appendPut(dst, index) })
}

// Updated says that the value at an index has changed.
func (m *Map[V]) Updated(index int) {
	for _, f := range m.followers {
		if index < f.sent {
			f.notePut(index)
		}
	}
}

// deleting is called before the entry at an index is deleted. The last entry will take its place. If the receiver
// lacks that one, it gets it first, as its own last entry, so that its deletion makes the same move.
func (f *follower[V]) deleting(index int) {
	if index >= f.sent {
		return
	}
	if last := f.of.count - 1; last >= f.sent {
		f.notePut(last)
	} else {
		f.sent--
	}
	key, _ := f.of.At(index)
	f.changes.Add(func(dst []byte) []byte { return wire.AppendBytes(append(dst, stepDelete), key) })
}

// Patcher is how a collection takes the steps of a patch. An E is an entry that has been read.
type Patcher[E any] struct {
	Read func(*wire.Reader) (key []byte, entry E)
	Put  func(key []byte, entry E) (added bool)
	// Remove reports whether the key was there.
	Remove func(key []byte) bool
}

// Patch applies a patch to the collection that m belongs to. It reads a batch of
// steps before it takes them, so that their cache misses overlap.
func Patch[V, E any](m *Map[V], patch []byte, to Patcher[E]) error {
	var (
		keys    [prefetchBatch][]byte
		entries [prefetchBatch]E
		steps   [prefetchBatch]byte
	)
	for r := (&wire.Reader{Rest: patch}); r.More(); {
		n := 0
		for ; n < prefetchBatch && r.More(); n++ {
			switch steps[n] = r.Byte(); steps[n] {
			case stepPut:
				keys[n], entries[n] = to.Read(r)
			case stepDelete:
				keys[n] = r.Bytes()
			default:
				r.Fail()
			}
		}
		if r.Err != nil {
			return r.Err
		}
		m.prefetch(keys[:n])
		for i, key := range keys[:n] {
			if steps[i] == stepPut {
				to.Put(key, entries[i])
			} else if !to.Remove(key) {
				return wire.ErrDamaged
			}
		}
	}
	return nil
}
