// Package reply holds replies that are made but may not be sent yet, because a record
// that they depend on has yet to commit. It does no I/O.
package reply

import (
	"reflect"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
)

// FlushSize is how many bytes of replies are worth sending before more commands run.
const FlushSize = 64 << 10

// Kind says what becomes of held bytes whose record does not commit.
type Kind uint8

const (
	// Read and Write are replies, which are then replaced by an error.
	Read Kind = iota
	Write
	// Push is sent whatever the record's fate.
	Push
)

// Hold keeps the bytes from Start on from being sent until record Seq is no longer pending.
type Hold struct {
	Start, End int // the reply that depends on the record
	Stream     gate.Stream
	Seq        uint64
	Slot       int32
	Kind       Kind
	Forwarded  bool // the reply goes to an entry node
	Timing     Timing
}

// Timing lets the duration of a reply's command include the wait. A push has none.
type Timing struct {
	Durations *latency.Buckets
	Began     time.Duration // by the Judge's clock
}

var holdSize = int(reflect.TypeFor[Hold]().Size())

// Buffer is a run of replies and pushes, with the holds on it in order.
type Buffer struct {
	protocol.Writer
	Holds []Hold
}

// Add appends bytes, with the holds on them.
func (b *Buffer) Add(buf []byte, holds []Hold) {
	known := len(b.Holds)
	b.Holds = append(b.Holds, holds...)
	shift(b.Holds[known:], len(b.Buf))
	b.Buf = protocol.Append(b.Buf, buf)
}

// Ready returns how many bytes may be sent now.
func (b *Buffer) Ready() int {
	if len(b.Holds) > 0 {
		return b.Holds[0].Start
	}
	return len(b.Buf)
}

// Drop removes the bytes that are Ready.
func (b *Buffer) Drop() {
	n := b.Ready()
	b.Buf = append(b.Buf[:0], b.Buf[n:]...)
	shift(b.Holds, -n)
}

// Detach is Drop that returns the bytes, which the Buffer will not write over.
func (b *Buffer) Detach() []byte {
	n := b.Ready()
	ready := b.Buf[:n]
	b.Buf = b.Buf[n:len(b.Buf):len(b.Buf)]
	shift(b.Holds, -n)
	return ready
}

func shift(holds []Hold, by int) {
	for i := range holds {
		holds[i].Start += by
		holds[i].End += by
	}
}

// Size returns the memory in use. A nil Buffer has none.
func (b *Buffer) Size() int {
	if b == nil {
		return 0
	}
	return len(b.Buf) + len(b.Holds)*holdSize
}

// Judge has the last word on held replies.
type Judge interface {
	// Verdict writes the error that replaces a reply whose record did not commit.
	Verdict(out *protocol.Writer, h Hold, fate replication.Fate)
	// Lifted is shown holds as they end.
	Lifted(holds []Hold)
}

// Release lifts the holds up to the first that is pending, and replaces each reply whose record did not commit.
func (b *Buffer) Release(fateOf func(gate.Stream, uint64) replication.Fate, judge Judge) {
	var rewritten protocol.Writer // stands for b.Buf[:copied]
	copied, lifted := 0, 0
	for _, h := range b.Holds {
		fate := fateOf(h.Stream, h.Seq)
		if fate == replication.Pending {
			break
		}
		lifted++
		if fate != replication.Committed && h.Kind != Push {
			rewritten.Buf = append(rewritten.Buf, b.Buf[copied:h.Start]...)
			judge.Verdict(&rewritten, h, fate)
			copied = h.End
		}
	}
	if lifted > 0 {
		judge.Lifted(b.Holds[:lifted])
	}
	b.Holds = append(b.Holds[:0], b.Holds[lifted:]...)
	if copied > 0 {
		shift(b.Holds, len(rewritten.Buf)-copied)
		rewritten.Buf = append(rewritten.Buf, b.Buf[copied:]...)
		b.Buf = rewritten.Buf
	}
}
