package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

var errOutOfPlace = fmt.Errorf("%w: a frame of the copy is out of place", frame.ErrDamaged)

// Receive replaces the machine's state with the copy in r, and reads no further
// than its end. After an error the machine holds nothing of use.
func Receive(r io.Reader, m Machine, progress *Progress) (at roster.SnapshotMeta, err error) {
	buf, err := readFrame(r, nil)
	if err != nil {
		return at, err
	}
	in := receiver{machine: m, records: entry.NewReader(0)}
	if wholeFormat.Check(buf) != nil {
		if err := piecewiseFormat.Check(buf); err != nil {
			return at, err
		}
		in.piecewise, _ = m.(Piecewise)
	}
	m.BeginLoad()
	for read := int64(0); ; {
		if buf, err = readFrame(r, buf); err != nil {
			return at, err
		}
		read += int64(frame.HeaderSize + len(buf))
		progress.update(min(in.parts, m.Parts()-1), in.percent, read)
		f := frame.Fields{Rest: buf}
		kind := f.Uint()
		if kind == kindSnapshotMeta && in.parts == m.Parts() {
			return at, json.Unmarshal(f.Rest, &at)
		}
		if err := in.applyFrame(kind, &f); err != nil {
			return at, err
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
	machine   Machine
	piecewise Piecewise // nil unless pieces are expected
	records   *entry.Reader
	start     []byte // of the next image or piece
	parts     int    // that are whole
	percent   int
}

func (in *receiver) applyFrame(kind uint64, f *frame.Fields) error {
	switch kind {
	case kindStart:
		in.start = frame.Append(in.start, f.Rest)
		return nil
	case kindImage:
		part, appliedSeq := f.Uint(), f.Uint()
		if f.Err() != nil || !in.expects(part) {
			return errOutOfPlace
		}
		in.parts++
		return in.machine.Load(int(part), in.join(f.Rest), appliedSeq)
	case kindPiece:
		part, appliedSeq, last, percent := f.Uint(), f.Uint(), f.Uint() != 0, f.Uint()
		if f.Err() != nil || !in.expects(part) || in.piecewise == nil {
			return errOutOfPlace
		}
		in.percent = int(min(percent, 100))
		if last {
			in.parts++
		}
		return in.piecewise.LoadPiece(int(part), in.join(f.Rest), Piece{Last: last, AppliedSeq: appliedSeq})
	case kindEntry:
		l := f.Log()
		if f.Err() != nil {
			return errOutOfPlace
		}
		entryKind, body, err := entry.Open(&l)
		if err != nil {
			return err
		}
		return in.records.Read(entryKind, body, in.machine.Apply)
	}
	return errOutOfPlace
}

func (in *receiver) expects(part uint64) bool {
	return part == uint64(in.parts) && in.parts < in.machine.Parts()
}

// join returns the image or piece that ends with rest.
func (in *receiver) join(rest []byte) []byte {
	if in.start == nil {
		return rest
	}
	whole := frame.Append(in.start, rest)
	in.start = nil
	return whole
}
