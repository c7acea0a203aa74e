package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

// This file reads a log back, and tells a torn end from damage.

// sectorSize is the least that a disk writes at once.
const sectorSize = 512

// Replay says how to read a log.
type Replay struct {
	// Visit gets every entry, with an index up to which all had committed when it was written.
	Visit func(l raft.Log, floor uint64) error
	// Unsynced says that the end of the log may not have been synced.
	Unsynced bool
	// OnTorn, if set, is called before a torn end is cut off, which leaves no trace of it.
	OnTorn func() error
}

// OpenWAL reads the log in the folder. It cuts off a torn end and says so; any other damage is an error.
func (f Folder) OpenWAL(syncAlways bool, replay Replay) (w *WAL, torn bool, err error) {
	names, err := f.fs.ReadDir(f.path)
	if err != nil {
		return nil, false, err
	}
	w = f.NewWAL(syncAlways)
	for _, name := range names {
		if digits, ok := strings.CutSuffix(name, segmentSuffix); ok {
			if number, err := strconv.ParseUint(digits, 10, 64); err == nil {
				w.mu.segments = append(w.mu.segments, &segment{number: number})
			}
		}
	}
	var highest uint64
	for i, s := range w.mu.segments {
		path := f.segment(s.number)
		s.highest = highest
		if i > 0 && s.number != w.mu.segments[i-1].number+1 {
			return nil, false, fmt.Errorf("%s: %w: the segment before it is missing", path, frame.ErrDamaged)
		}
		if torn, err = f.replaySegment(s, i == len(w.mu.segments)-1, replay); err != nil {
			return nil, false, fmt.Errorf("%s at byte %d: %w", path, s.size, err)
		}
		highest = s.highest
	}
	// The names that were read may come from the page cache too.
	return w, torn, f.fs.SyncDir(f.path)
}

// replaySegment reads a segment, and leaves s.size at the end of its last sound frame.
func (f Folder) replaySegment(s *segment, last bool, replay Replay) (torn bool, err error) {
	data, err := f.fs.ReadFile(f.segment(s.number))
	if err != nil {
		return false, err
	}
	r := bytes.NewReader(data)
	err = logFormat.Expect(r)
	for err == nil {
		s.size = int64(len(data) - r.Len())
		var payload []byte
		if payload, err = frame.Read(r, nil); err != nil {
			break
		}
		stored, err := parseEntry(payload)
		if err != nil {
			return false, err
		}
		if err := replay.Visit(stored.Log, stored.floor); err != nil {
			return false, err
		}
		s.highest = max(s.highest, stored.Index)
	}
	switch {
	case errors.Is(err, io.EOF):
	case last && errors.Is(err, io.ErrUnexpectedEOF):
		torn = true
	case last && errors.Is(err, frame.ErrDamaged) && isTornEnd(data, int(s.size), replay.Unsynced):
		torn = true
	default:
		return false, err
	}
	if !last {
		return false, nil // it was synced before the next one was begun
	}
	if torn && replay.OnTorn != nil {
		if err := replay.OnTorn(); err != nil {
			return false, err
		}
	}
	// What was read may come from the page cache, and is about to be relied on.
	file, err := f.fs.OpenFile(f.segment(s.number), os.O_WRONLY)
	if err != nil {
		return false, err
	}
	return torn, errors.Join(file.Truncate(s.size), file.Sync(), file.Close())
}

// isTornEnd reports whether a crash explains the bad frame at data[bad].
//
// It does if nothing sound follows. But unsynced pages reach the disk in any order, so a
// power cut can also leave zeros with sound frames after them. Each frame says how much had
// been synced when it was written. If one vouches for the zeros, they are damage after all.
func isTornEnd(data []byte, bad int, unsynced bool) bool {
	sound, vouched := soundFramesAfter(data, bad)
	if sound == len(data) {
		return true
	}
	return unsynced && vouched <= int64(bad) && hasUnwrittenSector(data, bad, sound)
}

// soundFramesAfter returns where the first sound entry after data[bad] starts, or else
// len(data), and the most that any of them says was synced.
func soundFramesAfter(data []byte, bad int) (first int, vouched int64) {
	first = len(data)
	for at := bad + 1; len(data)-at >= frame.HeaderSize; at++ {
		if size, ok := frame.Length(data[at:]); !ok || size == 0 {
			continue
		}
		payload, err := frame.Read(bytes.NewReader(data[at:]), nil)
		if err != nil {
			continue
		}
		stored, _ := parseEntry(payload) // one that makes no sense vouches for nothing
		first, vouched = min(first, at), max(vouched, stored.synced)
		at += frame.HeaderSize + len(payload) - 1
	}
	return first, vouched
}

// hasUnwrittenSector reports whether data[from:to] ends a sector with zeros only. The
// first sector may have reached the disk with what came before from.
func hasUnwrittenSector(data []byte, from, to int) bool {
	for end := (from/sectorSize + 1) * sectorSize; end <= to; from, end = end, end+sectorSize {
		if len(bytes.TrimLeft(data[from:end], "\x00")) == 0 {
			return true
		}
	}
	return false
}
