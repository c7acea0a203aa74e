package stream

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A block takes no more entries once it has had this many or is this large. These
// are Redis's defaults, so trimming with "~" leaves about as many entries as there.
const (
	blockEntries = 100
	blockBytes   = 4096
)

// The flags of an entry.
const (
	removed   = 1 << iota
	sameNames // its body holds only values
)

// block is a run of entries. Its data is one string with the field names of the
// first entry, and then for each entry: flags (1 byte), the id less base's
// milliseconds, the number of fields, and one string with the names and values.
// A removed entry stays until the whole block goes.
type block struct {
	base, last  id // of the first and last entries, removed or not
	live, total int
	data        []byte
}

// entry points into a block.
type entry struct {
	id          id
	flags       *byte
	fields      int64
	names, body []byte
}

func (e *entry) isLive() bool { return *e.flags&removed == 0 }

func (e *entry) reply(out *protocol.Writer) {
	out.Array(2)
	e.writeContent(out)
}

// replyClaimed is the reply of XREADGROUP with CLAIM.
func (e *entry) replyClaimed(out *protocol.Writer, idle, earlierDeliveries int64) {
	out.Array(4)
	e.writeContent(out)
	out.Int(idle)
	out.Int(earlierDeliveries)
}

func (e *entry) writeContent(out *protocol.Writer) {
	e.id.reply(out)
	out.Array(2 * int(e.fields))
	body, shared := wire.Reader{Rest: e.body}, wire.Reader{Rest: e.names}
	for range e.fields {
		if *e.flags&sameNames != 0 {
			out.Bulk(shared.Bytes())
		} else {
			out.Bulk(body.Bytes())
		}
		out.Bulk(body.Bytes())
	}
}

// cursor walks over a block's entries, removed ones too.
type cursor struct {
	entry
	rest   wire.Reader
	baseMS uint64
}

func (b *block) cursor() cursor {
	c := cursor{rest: wire.Reader{Rest: b.data}, baseMS: b.base.ms}
	c.names = c.rest.Bytes()
	return c
}

func (c *cursor) next() bool {
	if !c.rest.More() {
		return false
	}
	c.flags, c.rest.Rest = &c.rest.Rest[0], c.rest.Rest[1:]
	c.id = loadID(&c.rest)
	c.id.ms += c.baseMS
	c.fields, c.body = c.rest.Int(), c.rest.Bytes()
	return c.rest.Err == nil
}

// appendStrings appends every step-th of the strings as one string.
func appendStrings(dst []byte, strings [][]byte, step int) []byte {
	dst = wire.AppendInt(dst, int64(packedSize(strings, step)))
	for i := 0; i < len(strings); i += step {
		dst = wire.AppendBytes(dst, strings[i])
	}
	return dst
}

func packedSize(strings [][]byte, step int) (size int) {
	var length [binary.MaxVarintLen64]byte
	for i := 0; i < len(strings); i += step {
		size += binary.PutUvarint(length[:], uint64(len(strings[i]))) + len(strings[i])
	}
	return size
}

// newBlock makes as much room as the block before has needed, if there is one. Growing would leave twice that in garbage.
func newBlock(base id, pairs [][]byte, before *block) *block {
	var room []byte
	if before != nil {
		room = slices.Grow(room, min(len(before.data), blockBytes))
	}
	return &block{base: base, data: appendStrings(room, pairs, 2)}
}

func (b *block) hasRoom(pairs [][]byte) bool {
	return b.total < blockEntries && len(b.data)+packedSize(pairs, 1) < blockBytes
}

func (b *block) hasNames(pairs [][]byte) bool {
	names := wire.Reader{Rest: b.cursor().names}
	for i := 0; i < len(pairs); i += 2 {
		if !names.More() || !bytes.Equal(names.Bytes(), pairs[i]) {
			return false
		}
	}
	return !names.More()
}

func (b *block) add(at id, pairs [][]byte) {
	flags, body, step := byte(0), pairs, 1
	if b.hasNames(pairs) {
		flags, body, step = sameNames, pairs[1:], 2
	}
	b.data = id{at.ms - b.base.ms, at.seq}.dump(append(b.data, flags))
	b.data = appendStrings(wire.AppendInt(b.data, int64(len(pairs)/2)), body, step)
	b.last = at
	b.live++
	b.total++
}

// loadBlock checks and copies a block whose entries must all come after the given id.
func loadBlock(r *wire.Reader, after id) *block {
	b := &block{base: loadID(r), last: after, data: bytes.Clone(r.Bytes())}
	c := b.cursor()
	names := countStrings(c.names)
	for c.next() {
		sound := countStrings(c.body) == 2*c.fields
		if *c.flags&sameNames != 0 {
			sound = countStrings(c.body) == c.fields && names == c.fields
		}
		if !sound || c.fields == 0 || !b.last.less(c.id) || b.total == 0 && c.id != b.base {
			r.Fail()
		}
		if b.last, b.total = c.id, b.total+1; c.isLive() {
			b.live++
		}
	}
	if c.rest.Err != nil || names < 0 || b.live == 0 || b.total > blockEntries {
		r.Fail()
	}
	return b
}

// countStrings returns -1 if packed is not a run of strings.
func countStrings(packed []byte) (n int64) {
	r := wire.Reader{Rest: packed}
	for ; r.More(); n++ {
		r.Bytes()
	}
	if r.Err != nil {
		return -1
	}
	return n
}
