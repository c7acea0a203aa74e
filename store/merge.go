package store

import (
	"github.com/shoal-cache/shoal/protocol/rdb"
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
// the slot, and what the largest value takes in a Store. It is not safe for concurrent use.
type Merger struct{ merger *core.Merger }

// MergedKey is what the pieces say of a key. It is valid during the call that it is passed to.
type MergedKey struct {
	Database int
	Name     []byte
	Deleted  bool
	// Deadline is in Unix milliseconds, or 0. It may have passed.
	Deadline int64

	item *core.Item
}

// Payload returns a copy of the value of a key that is not Deleted, as Redis's DUMP has it.
func (k MergedKey) Payload() []byte {
	return generic.RedisPayload(k.item, make([]byte, 0, k.item.Size()))
}

// Save adds the key to a file, unless it is Deleted. It makes no copy of the value.
func (k MergedKey) Save(file *rdb.Writer) error {
	if k.Deleted {
		return nil
	}
	kind, elements := k.item.Elements()
	return file.Write(&rdb.Entry{Kind: rdb.Key, Name: k.Name, Database: k.Database, Deadline: k.Deadline, Type: kind}, elements)
}

// NewMerger returns a Merger, which must be closed.
func NewMerger(opts MergeOptions) *Merger { return &Merger{merger: core.NewMerger(catalog, opts)} }

// Add takes the next piece. early, unless nil, may be shown the small values of a large slot as they come.
// A key may then be shown again, and one that a later piece clears away is not shown as deleted.
func (m *Merger) Add(slot int, piece []byte, early func(MergedKey) error) error {
	if early == nil {
		return m.merger.Add(slot, piece, nil)
	}
	return m.merger.Add(slot, piece, visiting(early))
}

// Clears returns how many of the pieces so far have emptied the slot and begun anew, as the first of CopySlot does.
func (m *Merger) Clears() int { return m.merger.Clears() }

// Finish shows each key once, as the pieces have left it. The Merger is then ready for another Copy.
func (m *Merger) Finish(visit func(MergedKey) error) error { return m.merger.Finish(visiting(visit)) }

// Discard forgets the pieces so far, which must be done after an error too.
func (m *Merger) Discard() { m.merger.Discard() }

// Close gives back its memory and its file.
func (m *Merger) Close() { m.merger.Close() }

func visiting(visit func(MergedKey) error) core.Visit {
	return func(database int, it *core.Item) error {
		return visit(MergedKey{Database: database, Name: it.Key, Deleted: !it.Exists(), Deadline: it.Deadline(), item: it})
	}
}
