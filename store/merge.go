package store

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/generic"
)

type (
	// MergeOptions configure a Merger.
	MergeOptions = core.MergeOptions
	// SpillFile is a temporary file, which is gone once it is closed.
	SpillFile = core.SpillFile
)

// Merger turns the pieces of a Copy, which may have a key many times or in parts, into each key once,
// in Redis's form. It takes one Copy at a time. Its memory is a few megabytes, a 256th of
// the slot, and several times the largest value. It is not safe for concurrent use.
type Merger struct {
	merger  *core.Merger
	payload []byte
}

// MergedKey is what the pieces say of a key. Its bytes are valid during the call that it is passed to.
type MergedKey struct {
	Database int
	Name     []byte
	// Payload is the value, as Redis's DUMP has it, or nil if the key was deleted.
	Payload []byte
	// Deadline is in Unix milliseconds, or 0. It may have passed.
	Deadline int64
}

// NewMerger returns a Merger, which must be closed.
func NewMerger(opts MergeOptions) *Merger { return &Merger{merger: core.NewMerger(catalog, opts)} }

// Add takes the next piece. early, unless nil, may be shown the small values of a large slot as they come.
// A key may then be shown again, and one that a later piece clears away is not shown as deleted.
func (m *Merger) Add(slot int, piece []byte, early func(MergedKey) error) error {
	if early == nil {
		return m.merger.Add(slot, piece, nil)
	}
	return m.merger.Add(slot, piece, m.visiting(early))
}

// Clears returns how many of the pieces so far have emptied the slot and begun anew, as the first of CopySlot does.
func (m *Merger) Clears() int { return m.merger.Clears() }

// Finish shows each key once, as the pieces have left it. The Merger is then ready for another Copy.
func (m *Merger) Finish(visit func(MergedKey) error) error { return m.merger.Finish(m.visiting(visit)) }

// Discard forgets the pieces so far, which must be done after an error too.
func (m *Merger) Discard() { m.merger.Discard() }

// Close gives back its memory and its file.
func (m *Merger) Close() { m.merger.Close() }

func (m *Merger) visiting(visit func(MergedKey) error) core.Visit {
	const maxIdlePayload = 1 << 20
	return func(database int, it *core.Item) error {
		key := MergedKey{Database: database, Name: it.Key}
		if it.Exists() {
			key.Payload, key.Deadline = generic.RedisPayload(it, slices.Grow(m.payload[:0], it.Size())), it.Deadline()
			if cap(key.Payload) <= maxIdlePayload {
				m.payload = key.Payload
			}
		}
		return visit(key)
	}
}
