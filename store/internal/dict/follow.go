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

// Patch reads a patch. put reads an entry and stores it, and remove reports whether a key was there.
func Patch(patch []byte, put func(*wire.Reader), remove func(key []byte) bool) error {
	r := &wire.Reader{Rest: patch}
	for r.More() {
		switch r.Byte() {
		case stepPut:
			put(r)
		case stepDelete:
			if !remove(r.Bytes()) {
				r.Fail()
			}
		default:
			r.Fail()
		}
	}
	return r.Err
}
