package transfer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// entriesPerPiece is how many times its size a piece may be followed by in entries. If more are written than
// that lets through, they pile up behind the pin until the master slows its writers, and the pieces still get on.
const entriesPerPiece = 4

// Source is what a copy is made of.
type Source struct {
	Machine Machine
	Log     *raftlog.Log
	// Pin must be at index From. Send moves it up to the snapshot metadata that it returns.
	Pin  *raftlog.Pin
	From uint64
	// Whole says that the receiver reads only version 1.
	Whole    bool
	Progress *Progress
}

type sender struct {
	Source
	w       io.Writer
	sent    uint64 // the last entry that the receiver has no more need of
	highest uint64 // of the applied sequence numbers
	data    []byte // an image or a piece
	buf     []byte // frames to be written

	part          int
	written       int64
	covered, size int64 // by the finished parts, and of all
	percent       int
}

// Send writes a copy to w.
func Send(ctx context.Context, w io.Writer, from Source) (roster.SnapshotMeta, error) {
	s := &sender{Source: from, w: w, sent: from.From}
	format, sendPart := wholeFormat, s.sendImage
	if m, ok := s.Machine.(Piecewise); ok && !s.Whole {
		s.size = m.Size()
		format, sendPart = piecewiseFormat, func(ctx context.Context) error { return s.sendPieces(ctx, m) }
	}
	if err := frame.WriteJSON(w, format); err != nil {
		return roster.SnapshotMeta{}, err
	}
	for s.part = range s.Machine.Parts() {
		if err := sendPart(ctx); err != nil {
			return roster.SnapshotMeta{}, err
		}
	}
	for {
		at, err := s.entries(ctx, math.MaxInt)
		if err != nil {
			return at, err
		}
		if at.Seq >= s.highest {
			return at, s.end(at)
		}
		time.Sleep(time.Millisecond) // the applied sequence numbers are at most an entry or two ahead
	}
}

func (s *sender) sendImage(ctx context.Context) error {
	var appliedSeq uint64
	s.data, appliedSeq = s.Machine.Dump(s.part, s.data[:0])
	s.highest = max(s.highest, appliedSeq)
	if err := s.sendData(kindImage, uint64(s.part), appliedSeq); err != nil {
		return err
	}
	_, err := s.entries(ctx, math.MaxInt)
	return err
}

func (s *sender) sendPieces(ctx context.Context, m Piecewise) error {
	cutter := m.Cut(s.part)
	defer cutter.Close()
	for {
		var piece Piece
		s.data, piece = cutter.Next(s.data[:0])
		s.percent = max(s.percent, int(min(100*(s.covered+piece.Covered)/max(s.size, 1), 99)))
		var last uint64
		if piece.Last {
			cutter.Close() // before any wait for the receiver, in which it would note changes and pace writers
			last, s.highest, s.covered = 1, max(s.highest, piece.AppliedSeq), s.covered+piece.Covered
		}
		if err := s.sendData(kindPiece, uint64(s.part), piece.AppliedSeq, last, uint64(s.percent)); err != nil {
			return err
		}
		if _, err := s.entries(ctx, entriesPerPiece*len(s.data)); err != nil || piece.Last {
			return err
		}
		if len(s.buf) > 0 { // the receiver loads this piece while the next is made
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
}

// sendData sends s.data, which ends in a frame of the given kind and fields.
func (s *sender) sendData(kind uint64, fields ...uint64) error {
	data := s.data
	for ; len(data) > chunkSize; data = data[chunkSize:] {
		start := s.begin(kindStart)
		s.buf = append(s.buf, data[:chunkSize]...)
		if err := s.seal(start); err != nil {
			return err
		}
	}
	start := s.begin(kind)
	s.buf = append(frame.AppendUints(s.buf, fields...), data...)
	return s.seal(start)
}

// entries sends what was applied so far, or stops after limit bytes of it. It returns the snapshot metadata for all of it.
func (s *sender) entries(ctx context.Context, limit int) (roster.SnapshotMeta, error) {
	at := s.Log.Applied()
	for s.sent < at.Index && limit > 0 {
		var l raft.Log
		if err := s.Log.GetLog(s.sent+1, &l); err != nil {
			return at, fmt.Errorf("the copy stood still, and fell too far behind the writes: %w", err)
		}
		s.sent++
		limit -= len(l.Data)
		start := s.begin(kindEntry)
		s.buf = frame.AppendLog(s.buf, &l)
		if err := s.seal(start); err != nil {
			return at, err
		}
	}
	return at, ctx.Err()
}

func (s *sender) end(at roster.SnapshotMeta) error {
	body, err := json.Marshal(at)
	if err != nil {
		return err
	}
	start := s.begin(kindSnapshotMeta)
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
	if len(s.buf) < chunkSize/2 {
		return nil
	}
	return s.flush()
}

func (s *sender) flush() error {
	n, err := s.w.Write(s.buf)
	s.buf, s.written = s.buf[:0], s.written+int64(n)
	s.Pin.Advance(s.sent)
	s.Progress.update(s.part, s.percent, s.written)
	return err
}
