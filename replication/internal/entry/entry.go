// Package entry defines what Shoal puts into Raft entries. It does no I/O.
//
// An entry is a version, a kind and the term in which it was made, as varints,
// and then a body. An entry that lands in another term than it names is void:
// its author lost and regained the lead in between.
package entry

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const version = 1

// MaxBody caps an entry, so that a huge value cannot starve heartbeats.
const MaxBody = 256 << 10

// Kind says what an entry's body is.
type Kind uint8

const (
	// Void stands for every entry that means nothing here. It is never written.
	Void Kind = iota
	// Begin opens a master's term. The body is its identity.
	Begin
	// Records holds the first record's sequence number, then whole records, each behind its length.
	Records
	// Fragment holds a sequence number, an offset and a total length, then that part of one record.
	Fragment
	// Meta replaces the group's own small state.
	Meta
	// Nudge is empty. It tells idle replicas that the entries before it have committed.
	Nudge
	// Hollow is what a witness gets for records that every data member has already.
	Hollow
)

// Header appends the start of an entry.
func Header(dst []byte, kind Kind, term uint64) []byte {
	return frame.AppendUints(dst, version, uint64(kind), term)
}

// Open splits an entry into its kind and body.
func Open(l *raft.Log) (Kind, []byte, error) {
	if l.Type != raft.LogCommand {
		return Void, nil, nil
	}
	f := frame.Fields{Rest: l.Data}
	v, kind, term := f.Uint(), f.Uint(), f.Uint()
	switch {
	case f.Err() != nil:
		return Void, nil, f.Err()
	case v != version || kind > uint64(Hollow):
		return Void, nil, fmt.Errorf("entry %d has version %d and kind %d, which this build cannot read", l.Index, v, kind)
	case term != l.Term:
		return Void, nil, nil
	}
	return Kind(kind), f.Rest, nil
}

// Fold returns the group state that holds after l, and whether it differs from before.
func Fold(group roster.GroupState, l *raft.Log) (roster.GroupState, bool, error) {
	kind, body, err := Open(l)
	switch {
	case l.Type == raft.LogConfiguration:
		group.Members, err = decodeMembers(l.Data)
	case kind == Begin:
		group.Master, err = roster.ParseID(string(body))
	case kind == Meta:
		group.Meta = bytes.Clone(body)
	case l.Term == group.Term:
		return group, false, err
	}
	group.Term, group.Index = l.Term, l.Index
	return group, true, err
}

func decodeMembers(data []byte) (members roster.Members, err error) {
	defer func() {
		if recover() != nil { // the library has no other way to say so
			err = fmt.Errorf("%w: malformed membership", frame.ErrDamaged)
		}
	}()
	return roster.FromRaft(raft.DecodeConfiguration(data))
}

// ErrHollow reports that a data member was sent an entry without its records.
var ErrHollow = errors.New("an entry came without its records")

// Reader turns committed entries back into records.
type Reader struct {
	// Expect, if set, is shown records a few at a time before they are applied.
	Expect func(records [][]byte)

	ahead    [16][]byte
	seq      uint64
	partial  *assembly // nil unless a record that is to be applied is half read
	newest   int       // where the latest fragment begins in it
	unclosed bool
}

// NewReader returns a Reader for the entries after record seq.
func NewReader(seq uint64) *Reader { return &Reader{seq: seq} }

// Seq is the sequence number of the last whole record.
func (r *Reader) Seq() uint64 { return r.seq }

// Between reports whether no record is half read.
func (r *Reader) Between() bool { return !r.unclosed }

// Read calls apply for each record that the entry completes. With a nil apply
// it only keeps count. A record is valid only until apply returns.
func (r *Reader) Read(kind Kind, body []byte, apply func(seq uint64, record []byte) error) error {
	f := frame.Fields{Rest: body}
	switch kind {
	case Begin:
		r.closeRecord() // the last master never finished it
	case Hollow:
		return ErrHollow
	case Records:
		return r.readRecords(&f, apply)
	case Fragment:
		return r.readFragment(&f, apply)
	case Void, Meta, Nudge:
	}
	return f.Err()
}

func (r *Reader) readRecords(f *frame.Fields, apply func(seq uint64, record []byte) error) error {
	defer clear(r.ahead[:])
	for seq := f.Uint(); len(f.Rest) > 0; {
		n := 0
		for ; n < len(r.ahead) && len(f.Rest) > 0; n++ {
			r.ahead[n] = f.Bytes()
		}
		if err := f.Err(); err != nil {
			return err
		}
		if n > 1 && apply != nil && r.Expect != nil {
			r.Expect(r.ahead[:n])
		}
		for _, record := range r.ahead[:n] {
			if err := r.finish(seq, record, apply); err != nil {
				return err
			}
			seq++
		}
	}
	return f.Err()
}

func (r *Reader) readFragment(f *frame.Fields, apply func(uint64, []byte) error) error {
	seq, offset, total := f.Uint(), f.Uint(), f.Uint()
	end := offset + uint64(len(f.Rest))
	if apply != nil && r.partial == nil {
		r.partial = newAssembly(total)
	}
	inPlace := apply == nil || r.partial.continuesAt(offset, total)
	if f.Err() != nil || end > total || !inPlace {
		return fmt.Errorf("%w: a fragment of record %d is out of place", frame.ErrDamaged, seq)
	}
	var record []byte
	if apply != nil {
		r.partial.add(f.Rest)
		record, r.newest = r.partial.bytes, int(offset)
	}
	r.unclosed = end < total
	if r.unclosed {
		return nil
	}
	defer r.closeRecord()
	return r.finish(seq, record, apply)
}

func (r *Reader) closeRecord() {
	r.partial.release()
	r.partial, r.unclosed = nil, false
}

// Share returns the bytes of the latest fragment of a record that is half read, or nil
// if they are not worth sharing. The caller must release it.
func (r *Reader) Share() *Share {
	if r.partial == nil || !r.partial.mapped {
		return nil
	}
	r.partial.users.Add(1)
	return &Share{of: r.partial, bytes: r.partial.bytes[r.newest:]}
}

func (r *Reader) finish(seq uint64, record []byte, apply func(uint64, []byte) error) error {
	r.seq = seq
	if apply == nil {
		return nil
	}
	return apply(seq, record)
}
