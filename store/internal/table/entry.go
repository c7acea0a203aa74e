package table

import (
	"encoding/binary"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// Entry is a key with its value, as it lies in a block:
//
//	kind (1) | key length (1) | usage (6) | [long key length (4)] | key | value | [soonest (8)] | [deadline (8)]
//
// With the arena's prefix, a 16-byte key and a 100-byte value fill two cache
// lines exactly. The times come last so that setting one moves nothing.
type Entry []byte

// Kind says what an Entry's value is. Its meaning is the caller's.
type Kind uint8

const (
	// MaxKind is the highest Kind.
	MaxKind Kind = 1<<6 - 1

	hasSoonest  = 1 << 6
	hasDeadline = 1 << 7
	headerSize  = 8
	longKey     = 0xFF
)

// Times are an Entry's deadlines in Unix milliseconds, each 0 for none.
type Times struct {
	Deadline int64 // of the key
	Soonest  int64 // of the first part of the value to expire
}

// Due returns the earlier of the times that are set, or 0.
func (t Times) Due() int64 { return earlier(t.Deadline, t.Soonest) }

func earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// EntrySize returns the length of an Entry.
func EntrySize(keyLen, valueLen int, times Times) int {
	n := headerSize + keyLen + valueLen
	if keyLen >= longKey {
		n += 4
	}
	if times.Deadline != 0 {
		n += 8
	}
	if times.Soonest != 0 {
		n += 8
	}
	return n
}

// SetKey writes the key of a new Entry.
func (e Entry) SetKey(key []byte) {
	if len(key) < longKey {
		e[1] = byte(len(key))
		copy(e[headerSize:], key)
		return
	}
	e[1] = longKey
	binary.LittleEndian.PutUint32(e[headerSize:], uint32(len(key)))
	copy(e[headerSize+4:], key)
}

// Fill writes all that follows the key. The value is head, then gap bytes that
// are left as they are, then tail. Both may lie in e itself.
func (e Entry) Fill(kind Kind, head []byte, gap int, tail []byte, times Times) {
	_, start := e.keySpan()
	if len(head) > 0 && &head[0] != &e[start] {
		arena.Copy(e[start:], head)
	}
	copy(e[start+len(head)+gap:], tail)
	flags, end := byte(kind), len(e)
	if times.Deadline != 0 {
		flags, end = flags|hasDeadline, end-8
		binary.LittleEndian.PutUint64(e[end:], uint64(times.Deadline))
	}
	if times.Soonest != 0 {
		flags |= hasSoonest
		binary.LittleEndian.PutUint64(e[end-8:], uint64(times.Soonest))
	}
	e[0] = flags
}

func (e Entry) keySpan() (start, end int) {
	if e[1] != longKey {
		return headerSize, headerSize + int(e[1])
	}
	return headerSize + 4, headerSize + 4 + int(binary.LittleEndian.Uint32(e[headerSize:]))
}

// Key returns the key.
func (e Entry) Key() []byte {
	start, end := e.keySpan()
	return e[start:end:end]
}

// Value returns the value.
func (e Entry) Value() []byte {
	_, start := e.keySpan()
	end := len(e) - 8*int(e[0]>>7+e[0]>>6&1)
	return e[start:end:end]
}

// Kind returns the kind.
func (e Entry) Kind() Kind { return Kind(e[0]) & MaxKind }

// Timed reports whether either of the Times is set. A nil Entry has none.
func (e Entry) Timed() bool { return len(e) > 0 && e[0] > byte(MaxKind) }

// Times returns the deadlines.
func (e Entry) Times() (times Times) {
	end := len(e)
	if e[0]&hasDeadline != 0 {
		end -= 8
		times.Deadline = int64(binary.LittleEndian.Uint64(e[end:]))
	}
	if e[0]&hasSoonest != 0 {
		times.Soonest = int64(binary.LittleEndian.Uint64(e[end-8:]))
	}
	return times
}

// Usage returns the 48 bits kept for eviction.
func (e Entry) Usage() uint64 { return binary.LittleEndian.Uint64(e) >> 16 }

// SetUsage replaces them.
func (e Entry) SetUsage(usage uint64) {
	binary.LittleEndian.PutUint64(e, usage<<16|uint64(binary.LittleEndian.Uint16(e)))
}
