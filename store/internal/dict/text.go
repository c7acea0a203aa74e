package dict

import (
	"encoding/binary"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// The bytes of keys and payloads lie in chunks, so that a Map of millions gives the garbage
// collector only thousands of pointers to follow.
//
// A record is added at the end of the open chunk, and is only marked when it dies. Once half
// of a chunk is dead, its live records move to the open chunk and it is dropped. So a key's
// bytes are never overwritten, and a string that At has returned stays true.
const (
	minChunk = 256
	maxChunk = 8 << 10
	// A new chunk adds one part in chunkGrowth to the Map's text.
	chunkGrowth = 8
	// A record longer than maxShared has a chunk to itself.
	maxShared = 512

	// A record is its key's length shifted left, its payload's length, the key and the payload.
	// The shift leaves the lowest bit of its first byte for deadMark.
	deadMark = 1
)

// place is where a record begins.
type place struct{ chunk, offset uint32 }

type chunk struct {
	bytes []byte
	live  int // bytes
}

// text holds a Map's records.
type text struct {
	chunks []chunk
	open   link // the chunk that takes short records
	held   int  // the capacity of all chunks
}

type record struct {
	key     string
	payload []byte
	size    int
	dead    bool
}

func (t *text) size() int { return t.held + cap(t.chunks)*arena.SizeOf[chunk]() }

func (t *text) read(at place) record { return readRecord(t.chunks[at.chunk].bytes[at.offset:]) }

// key is the key of read, but quicker.
func (t *text) key(at place) string {
	b := t.chunks[at.chunk].bytes[at.offset:]
	if marked, payloadLen := b[0], b[1]; marked|payloadLen < 0x80 { // each length takes one byte
		return arena.StringOf(b[2 : 2+marked>>1])
	}
	return readRecord(b).key
}

func readRecord(b []byte) record {
	marked, first := binary.Uvarint(b)
	payloadLen, second := binary.Uvarint(b[first:])
	keyEnd := first + second + int(marked>>1)
	key, end := b[first+second:keyEnd], keyEnd+int(payloadLen)
	return record{arena.StringOf(key), b[keyEnd:end:end], end, marked&deadMark != 0}
}

// add stores a record.
func (t *text) add(key string, payload []byte) place {
	var room [2 * binary.MaxVarintLen64]byte
	header := binary.AppendUvarint(binary.AppendUvarint(room[:0], uint64(len(key))<<1), uint64(len(payload)))
	size := len(header) + len(key) + len(payload)
	id := t.chunkFor(size)
	c := &t.chunks[id]
	at := place{id, uint32(len(c.bytes))}
	c.bytes = append(append(append(c.bytes, header...), key...), payload...)
	c.live += size
	return at
}

func (t *text) chunkFor(size int) uint32 {
	if size > maxShared {
		return t.addChunk(size)
	}
	if t.open != 0 {
		if open := t.chunks[t.open-1].bytes; size <= cap(open)-len(open) {
			return t.open - 1
		}
	}
	t.open = 1 + t.addChunk(min(max(t.held/chunkGrowth, minChunk, 2*size), maxChunk))
	return t.open - 1
}

func (t *text) addChunk(size int) uint32 {
	bytes := slices.Grow([]byte(nil), size) // its capacity is all that the heap gives
	t.chunks, t.held = append(t.chunks, chunk{bytes: bytes}), t.held+cap(bytes)
	return uint32(len(t.chunks) - 1)
}

// kill marks a record as dead, and reports whether its chunk should now go.
func (t *text) kill(at place) bool {
	c := &t.chunks[at.chunk]
	c.live -= t.read(at).size
	c.bytes[at.offset] |= deadMark
	if t.open == at.chunk+1 {
		return len(c.bytes)-c.live > cap(c.bytes)/2 // its unused end is no waste
	}
	return c.live < cap(c.bytes)/2
}

// replaceByLast drops a chunk, and gives its number to the last one. That has both numbers until dropLast.
func (t *text) replaceByLast(id uint32) (last uint32) {
	last = uint32(len(t.chunks) - 1)
	t.held -= cap(t.chunks[id].bytes)
	t.chunks[id] = t.chunks[last]
	if t.open == last+1 {
		t.open = id + 1
	}
	return last
}

func (t *text) dropLast() {
	last := len(t.chunks) - 1
	t.chunks[last], t.chunks = chunk{}, t.chunks[:last]
	if len(t.chunks) < cap(t.chunks)/4 {
		t.chunks = slices.Clone(t.chunks)
	}
}

// release ends a record that no entry points to any more.
func (m *Map[V]) release(at place) {
	t := &m.text
	if !t.kill(at) {
		return
	}
	if t.open == at.chunk+1 {
		t.open = 0
	}
	m.eachIn(at.chunk, func(e *entry[V], r record) { m.rewrite(e, r.key, r.payload) })
	if last := t.replaceByLast(at.chunk); last != at.chunk {
		m.eachIn(last, func(e *entry[V], _ record) { m.move(e, place{at.chunk, e.at.offset}) })
	}
	t.dropLast()
}

// eachIn visits the live records of a chunk, with their entries.
func (m *Map[V]) eachIn(id uint32, visit func(*entry[V], record)) {
	for bytes, offset := m.text.chunks[id].bytes, 0; offset < len(bytes); {
		r := readRecord(bytes[offset:])
		if !r.dead {
			visit(m.owner(r.key, place{id, uint32(offset)}), r)
		}
		offset += r.size
	}
}

// owner returns the entry of a live record.
func (m *Map[V]) owner(key string, at place) *entry[V] {
	e := m.entry(int(*m.bucket(hashOf(key)) - 1))
	for e.at != at {
		e = m.entry(int(e.next - 1))
	}
	return e
}

// rewrite gives an entry a new record.
func (m *Map[V]) rewrite(e *entry[V], key string, payload []byte) {
	m.move(e, m.text.add(key, payload))
}

func (m *Map[V]) move(e *entry[V], to place) {
	if m.moved != nil {
		m.moved(e.value, e.at, to)
	}
	e.at = to
}
