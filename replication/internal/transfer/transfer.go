// Package transfer copies a live machine, part by part, to a joining replica or
// into a snapshot file. It forks nothing and holds one part at a time.
//
// Parts are dumped at different moments, so the entries that commit meanwhile
// are sent between them; the machine skips the records that a part's stamp
// covers. The stream goes on until every stamp has committed, and ends with a
// marker. What the receiver then holds is exactly the state at that marker.
package transfer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

var format = frame.Format{Name: "shoal-copy", Version: 1}

// chunkSize is both the longest piece of an image in a frame, and how much is written at once.
const chunkSize = 256 << 10

// The first field of each frame.
const (
	kindPiece = iota + 1 // the start of an image that goes on
	kindPart             // part, stamp, and the rest of its image
	kindEntry
	kindMarker
)

// Machine is the state that a group replicates. See replication.Machine.
type Machine interface {
	Parts() int
	Apply(seq uint64, record []byte) error
	Expect(records [][]byte)
	Dump(part int, dst []byte) (image []byte, stamp uint64)
	BeginLoad()
	Load(part int, image []byte, stamp uint64) error
	Reset()
}

type sender struct {
	w    io.Writer
	log  *raftlog.Log
	pin  *raftlog.Pin
	sent uint64 // the last entry that the receiver has no more need of
	buf  []byte
}

// Send writes a copy to w. The pin must be at index from; Send moves it up to the marker that it returns.
func Send(ctx context.Context, w io.Writer, m Machine, log *raftlog.Log, pin *raftlog.Pin, from uint64) (roster.Marker, error) {
	if err := frame.WriteJSON(w, format); err != nil {
		return roster.Marker{}, err
	}
	s := &sender{w: w, log: log, pin: pin, sent: from}
	var image []byte
	var stamp, highest uint64
	for part := range m.Parts() {
		image, stamp = m.Dump(part, image[:0])
		highest = max(highest, stamp)
		if err := s.part(part, image, stamp); err != nil {
			return roster.Marker{}, err
		}
		if _, err := s.entries(ctx); err != nil {
			return roster.Marker{}, err
		}
	}
	for {
		marker, err := s.entries(ctx)
		if err != nil {
			return marker, err
		}
		if marker.Seq >= highest {
			return marker, s.end(marker)
		}
		time.Sleep(time.Millisecond) // the stamps are at most an entry or two ahead
	}
}

func (s *sender) part(part int, image []byte, stamp uint64) error {
	for ; len(image) > chunkSize; image = image[chunkSize:] {
		start := s.begin(kindPiece)
		s.buf = append(s.buf, image[:chunkSize]...)
		if err := s.seal(start); err != nil {
			return err
		}
	}
	start := s.begin(kindPart)
	s.buf = append(frame.AppendUints(s.buf, uint64(part), stamp), image...)
	return s.seal(start)
}

// entries sends all that was applied so far, and returns the marker for it.
func (s *sender) entries(ctx context.Context) (roster.Marker, error) {
	marker := s.log.Applied()
	for s.sent < marker.Index {
		var l raft.Log
		if err := s.log.GetLog(s.sent+1, &l); err != nil {
			return marker, fmt.Errorf("the copy fell too far behind the writes: %w", err)
		}
		s.sent++
		start := s.begin(kindEntry)
		s.buf = frame.AppendLog(s.buf, &l)
		if err := s.seal(start); err != nil {
			return marker, err
		}
	}
	return marker, ctx.Err()
}

func (s *sender) end(marker roster.Marker) error {
	body, err := json.Marshal(marker)
	if err != nil {
		return err
	}
	start := s.begin(kindMarker)
	s.buf = append(s.buf, body...)
	frame.Seal(s.buf[start:])
	return s.flush()
}

func (s *sender) begin(kind uint64) (start int) {
	start = len(s.buf)
	s.buf = frame.AppendUints(frame.Begin(s.buf), kind)
	return start
}

func (s *sender) seal(start int) error {
	frame.Seal(s.buf[start:])
	if len(s.buf) < chunkSize {
		return nil
	}
	return s.flush()
}

func (s *sender) flush() error {
	_, err := s.w.Write(s.buf)
	s.buf = s.buf[:0]
	s.pin.Advance(s.sent)
	return err
}

// Receive replaces the machine's state with the copy in r, and reads no further
// than its end. After an error the machine holds nothing of use.
func Receive(r io.Reader, m Machine) (marker roster.Marker, err error) {
	buf, err := readFrame(r, nil)
	if err != nil {
		return marker, err
	}
	if err := format.Check(buf); err != nil {
		return marker, err
	}
	m.BeginLoad()
	in := receiver{machine: m, records: entry.NewReader(0)}
	for {
		if buf, err = readFrame(r, buf); err != nil {
			return marker, err
		}
		f := frame.Fields{Rest: buf}
		kind := f.Uint()
		if kind == kindMarker && in.parts == m.Parts() {
			return marker, json.Unmarshal(f.Rest, &marker)
		}
		if err := in.take(kind, &f); err != nil {
			return marker, err
		}
	}
}

// readFrame reads the next frame of a copy. A master that refuses or gives up sends its reason in place of one.
func readFrame(r io.Reader, buf []byte) ([]byte, error) {
	buf, err := frame.Read(r, buf)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	var refusal struct {
		Error string `json:"error"`
	}
	if bytes.HasPrefix(buf, []byte("{")) && json.Unmarshal(buf, &refusal) == nil && refusal.Error != "" {
		return nil, fmt.Errorf("the master says: %s", refusal.Error)
	}
	return buf, err
}

type receiver struct {
	machine Machine
	records *entry.Reader
	image   []byte
	parts   int
}

func (in *receiver) take(kind uint64, f *frame.Fields) error {
	switch kind {
	case kindPiece:
		in.image = frame.Append(in.image, f.Rest)
		return nil
	case kindPart:
		part, stamp := f.Uint(), f.Uint()
		if f.Err() != nil || part != uint64(in.parts) || in.parts == in.machine.Parts() {
			break
		}
		image := f.Rest
		if in.image != nil {
			in.image = frame.Append(in.image, f.Rest)
			image, in.image = in.image, nil
		}
		in.parts++
		return in.machine.Load(int(part), image, stamp)
	case kindEntry:
		l := f.Log()
		if f.Err() != nil {
			break
		}
		entryKind, body, err := entry.Open(&l)
		if err != nil {
			return err
		}
		return in.records.Read(entryKind, body, in.machine.Apply)
	}
	return fmt.Errorf("%w: a frame of the copy is out of place", frame.ErrDamaged)
}

// Nothing is the machine of a witness.
type Nothing struct{}

// Parts implements Machine.
func (Nothing) Parts() int { return 0 }

// Apply implements Machine.
func (Nothing) Apply(uint64, []byte) error { return nil }

// Expect implements Machine.
func (Nothing) Expect([][]byte) {}

// Dump implements Machine.
func (Nothing) Dump(_ int, dst []byte) ([]byte, uint64) { return dst, 0 }

// BeginLoad implements Machine.
func (Nothing) BeginLoad() {}

// Load implements Machine.
func (Nothing) Load(int, []byte, uint64) error { return nil }

// Reset implements Machine.
func (Nothing) Reset() {}
