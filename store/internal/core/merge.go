package core

import (
	"cmp"
	"fmt"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A Copy may send a key many times, and a large value in patches. A Merger turns that into each key once,
// with its whole value, for a receiver that is no keyspace. It replays the steps in a keyspace of its own.
//
// A small slot is replayed at once. The steps of a larger one are sorted into the buckets of a spool,
// by their keys, and replayed a bucket at a time. So it takes the memory of one bucket, or of the largest value.

// mergeBytes is how much of a slot is kept in memory before it goes to a spool.
const mergeBytes = 2 << 20

// Visit is shown a key, which does not exist if it was deleted. The Item is valid until it returns.
type Visit func(database int, it *Item) error

// MergeOptions configure a Merger.
type MergeOptions struct {
	// Spill makes the file for a slot that is too large for memory.
	Spill func() (SpillFile, error)
	// MemoryBytes is how large that is, or 0 for the usual size.
	MemoryBytes int
}

// Merger takes the pieces of one Copy at a time. It is not safe for concurrent use.
type Merger struct {
	opts MergeOptions
	tx   *Tx

	slot    int
	held    []byte // steps, until there is a spool
	spool   *spool
	clears  int
	deleted map[place]struct{} // by the steps that have been replayed, perhaps to come back
}

// place names a key in a slot, real or virtual.
type place struct {
	slot int
	key  string
}

// step is a parsed step of a piece. Its strings are parts of the input.
type step struct {
	slot    int
	kind    byte
	key, to []byte
	fields  []byte // all that follows the kind
}

// NewMerger returns a Merger, which must be closed.
func NewMerger(catalog *Catalog, opts MergeOptions) *Merger {
	opts.MemoryBytes = cmp.Or(opts.MemoryBytes, mergeBytes)
	return &Merger{opts: opts, tx: New(catalog).ownTx(), deleted: map[place]struct{}{}}
}

// Close gives back its memory and its file.
func (m *Merger) Close() {
	m.Discard()
	m.tx.db.Close()
}

// Discard forgets the pieces so far, which must be done after an error too.
func (m *Merger) Discard() {
	if m.spool != nil {
		m.spool.close()
	}
	m.held, m.spool, m.clears = trimmed(m.held, 2*m.opts.MemoryBytes), nil, 0
	clear(m.deleted)
	m.locked(func() { m.tx.db.clearWithVirtual(m.slot) })
}

func (m *Merger) locked(run func()) {
	m.tx.begin(lockOf(m.slot), Env{Now: 1}) // so early that nothing has expired
	m.tx.replaying, m.tx.notices.muted = true, true
	defer m.tx.end()
	run()
}

// Clears returns how many of the pieces so far have emptied the slot, or one of its databases, and begun anew.
func (m *Merger) Clears() int { return m.clears }

// Add takes the next piece. early, unless nil, may be shown the small values of a large slot as they come.
// A key may then be shown again, and one that a later piece clears away is not shown as deleted.
func (m *Merger) Add(slot int, piece []byte, early Visit) (err error) {
	m.slot = slot
	if err := m.hold(piece); err != nil {
		return fmt.Errorf("slot %d: %w", slot, err)
	}
	if m.spool == nil {
		if len(m.held) <= m.opts.MemoryBytes {
			return nil
		}
		file, err := m.opts.Spill()
		if err != nil {
			return err
		}
		m.spool = newSpool(file, m.opts.MemoryBytes/64)
	}
	m.locked(func() { err = m.eachStep(m.held, func(s step) error { return m.spill(s, early) }) })
	m.held = m.held[:0]
	return err
}

// hold checks a piece, and appends its steps to m.held.
func (m *Merger) hold(piece []byte) error {
	r := &wire.Reader{Rest: piece}
	_, err := readVersion(r, databasePieceVersion)
	clears := false
	for part := m.slot; err == nil && r.More(); {
		switch s := readStep(part, r); s.kind {
		case stepDatabase:
			part, err = databasePart(m.slot)
		case stepImports: // they are no keys
		default:
			m.held, clears = s.appendTo(m.held), clears || s.kind == stepClear
		}
	}
	if clears {
		m.clears++
	}
	return cmp.Or(err, r.Err)
}

func readStep(slot int, r *wire.Reader) step {
	s := step{slot: slot, kind: r.Byte()}
	start := r.Rest
	switch s.kind {
	case stepClear, stepDatabase:
	case stepPut:
		s.key, _, _, _ = r.Bytes(), r.Int(), r.Bytes(), r.Byte()
	case stepDelete:
		s.key = r.Bytes()
	case stepImports:
		r.Bytes()
	case stepRename:
		s.key, s.to = r.Bytes(), r.Bytes()
	case stepPatch:
		s.key, _, _, _ = r.Bytes(), r.Int(), r.Take(2), r.Bytes()
	default:
		r.Fail()
	}
	s.fields = start[:len(start)-len(r.Rest)]
	return s
}

// appendTo appends the step in a form that stands alone: behind a byte that is 1 unless it concerns database 0.
func (s step) appendTo(dst []byte) []byte {
	return append(append(dst, byte(min(databaseOf(s.slot), 1)), s.kind), s.fields...)
}

// eachStep reads what appendTo wrote.
func (m *Merger) eachStep(steps []byte, take func(step) error) error {
	for r := (&wire.Reader{Rest: steps}); r.More(); {
		slot := m.slot
		if r.Byte() != 0 {
			slot = virtualSlot(DatabaseIn(slot))
		}
		s := readStep(slot, r)
		if r.Err != nil {
			return r.Err
		}
		if err := take(s); err != nil {
			return err
		}
	}
	return nil
}

func (m *Merger) spill(s step, early Visit) error {
	if early == nil || s.kind != stepPut || m.spool.mayHave(s.key) {
		return m.spool.add(s)
	}
	if err := m.replay(s); err != nil {
		return err
	}
	defer m.tx.closeItems(0)
	it := m.tx.open(s.slot, s.key)
	defer it.removeIfAny()
	return early(databaseOf(s.slot), it)
}

func (m *Merger) replay(s step) error {
	switch s.kind {
	case stepClear:
		m.tx.db.clearSlot(s.slot)
		return nil
	case stepRename:
		m.deleted[place{s.slot, string(s.to)}] = struct{}{} // it is, if nothing has come of the value
		fallthrough
	case stepDelete:
		m.deleted[place{s.slot, string(s.key)}] = struct{}{}
	}
	defer m.tx.closeItems(0)
	if err := m.tx.takeStep(s.slot, s.kind, &wire.Reader{Rest: s.fields}); err != nil {
		return fmt.Errorf("slot %d: %w", m.slot, err)
	}
	return nil
}

// Finish shows each key once, as the pieces have left it. The Merger is then ready for another Copy.
func (m *Merger) Finish(visit Visit) (err error) {
	defer m.Discard()
	m.locked(func() {
		if m.spool != nil {
			err = m.showBuckets(visit)
		} else if err = m.eachStep(m.held, m.replay); err == nil {
			err = m.show(visit)
		}
	})
	return err
}

func (m *Merger) showBuckets(visit Visit) error {
	for bucket := range spoolBuckets {
		if err := m.spool.read(bucket, func(steps []byte) error { return m.eachStep(steps, m.replay) }); err != nil {
			return err
		}
		for at := range m.deleted {
			if m.spool.bucketOf(at.slot, []byte(at.key)) != bucket { // a rename has taken the key elsewhere
				delete(m.deleted, at)
			}
		}
		if err := m.show(visit); err != nil {
			return err
		}
		m.tx.db.clearWithVirtual(m.slot)
		clear(m.deleted)
	}
	return nil
}

// show visits what the steps that were replayed have come to.
func (m *Merger) show(visit Visit) error {
	tx := m.tx
	defer tx.closeItems(0)
	for at := range m.deleted {
		if it := tx.open(at.slot, []byte(at.key)); !it.Exists() {
			if err := visit(databaseOf(at.slot), it); err != nil {
				return err
			}
		}
		tx.closeItems(0)
	}
	for part := range withVirtual(m.slot) {
		for e := range tx.db.entries(part) {
			if err := visit(databaseOf(part), tx.open(part, e.Key())); err != nil {
				return err
			}
			tx.closeItems(0)
		}
	}
	return nil
}
