package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

var logFormat = frame.Format{Name: "shoal-log", Version: 1}

const (
	segmentSize   = 8 << 20
	segmentSuffix = ".log"
	readBuffer    = 256 << 10
)

type segment struct {
	number  uint64
	highest uint64 // the highest index in this or an earlier segment
	size    int64
}

// WAL is a log on disk: numbered segments with one frame per entry. An entry
// replaces those at its index and later.
type WAL struct {
	folder     Folder
	syncAlways bool

	mu struct {
		sync.Mutex
		segments []*segment
		file     *os.File // of the last segment, once this process has started one
		unsynced bool
		buf      []byte
	}
}

func (f Folder) segment(number uint64) string {
	return filepath.Join(string(f), fmt.Sprintf("%012d%s", number, segmentSuffix))
}

// OpenWAL hands every entry in the folder to visit, with an index up to which
// all had committed when it was written. It cuts off a torn end and says so;
// any other damage is an error.
func (f Folder) OpenWAL(syncAlways bool, visit func(l raft.Log, floor uint64) error) (w *WAL, torn bool, err error) {
	names, err := os.ReadDir(string(f))
	if err != nil {
		return nil, false, err
	}
	w = &WAL{folder: f, syncAlways: syncAlways}
	for _, name := range names {
		if digits, ok := strings.CutSuffix(name.Name(), segmentSuffix); ok {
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
		if torn, err = s.replay(path, i == len(w.mu.segments)-1, visit); err != nil {
			return nil, false, fmt.Errorf("%s at byte %d: %w", path, s.size, err)
		}
		highest = s.highest
	}
	return w, torn, nil
}

// replay reads a segment, and leaves s.size at the end of its last sound frame.
func (s *segment) replay(path string, last bool, visit func(raft.Log, uint64) error) (torn bool, err error) {
	data, err := os.ReadFile(path)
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
		f := frame.Fields{Rest: payload}
		floor, l := f.Uint(), f.Log()
		if err := f.Err(); err != nil {
			return false, err
		}
		if err := visit(l, floor); err != nil {
			return false, err
		}
		s.highest = max(s.highest, l.Index)
	}
	switch {
	case errors.Is(err, io.EOF):
	case last && errors.Is(err, io.ErrUnexpectedEOF),
		last && errors.Is(err, frame.ErrDamaged) && !holdsFrame(data[s.size+1:]):
		torn = true
	default:
		return false, err
	}
	// What was read may come from the page cache, and is about to be relied on.
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false, err
	}
	return torn, errors.Join(file.Truncate(s.size), file.Sync(), file.Close())
}

// holdsFrame reports whether a sound frame starts anywhere in data.
func holdsFrame(data []byte) bool {
	for ; len(data) >= frame.HeaderSize; data = data[1:] {
		if n, ok := frame.Length(data); ok && n > 0 {
			if _, err := frame.Read(bytes.NewReader(data), nil); err == nil {
				return true
			}
		}
	}
	return false
}

// Append writes entries, so that they survive the process.
func (w *WAL) Append(entries []*raft.Log, floor uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, err := w.writable()
	if err != nil {
		return err
	}
	buf := w.mu.buf[:0]
	for _, l := range entries {
		start := len(buf)
		buf = frame.AppendLog(frame.AppendUints(frame.Begin(buf), floor), l)
		frame.Seal(buf[start:])
		s.highest = max(s.highest, l.Index)
	}
	w.mu.buf, w.mu.unsynced = buf, true
	if _, err = w.mu.file.Write(buf); err != nil {
		// Failing that too, the next start cuts the torn end.
		_ = w.mu.file.Truncate(s.size)
		return err
	}
	s.size += int64(len(buf))
	if w.syncAlways {
		return w.mu.file.Sync()
	}
	return nil
}

// writable returns the segment to append to, which it starts if need be.
func (w *WAL) writable() (*segment, error) {
	next := &segment{number: 1}
	if n := len(w.mu.segments); n > 0 {
		s := w.mu.segments[n-1]
		if w.mu.file != nil && s.size < segmentSize {
			return s, nil
		}
		next.number, next.highest = s.number+1, s.highest
	}
	// Only the last segment may have a torn end, so this syncs the one before.
	if err := w.closeFile(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(w.folder.segment(next.number), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	w.mu.file, w.mu.segments = file, append(w.mu.segments, next)
	if err := errors.Join(frame.WriteJSON(file, logFormat), syncDir(string(w.folder))); err != nil {
		return nil, err
	}
	next.size, err = file.Seek(0, io.SeekCurrent)
	return next, err
}

func (w *WAL) closeFile() error {
	file := w.mu.file
	if file == nil {
		return nil
	}
	w.mu.file = nil
	return errors.Join(file.Sync(), file.Close())
}

// Sync makes what was appended survive a power cut. Appends go on meanwhile.
func (w *WAL) Sync() error {
	w.mu.Lock()
	file, unsynced := w.mu.file, w.mu.unsynced
	w.mu.unsynced = false
	w.mu.Unlock()
	if file == nil || !unsynced {
		return nil
	}
	if err := file.Sync(); !errors.Is(err, os.ErrClosed) { // whoever closed it has synced it
		return err
	}
	return nil
}

// Size is the number of bytes in all segments.
func (w *WAL) Size() (size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.mu.segments {
		size += s.size
	}
	return size
}

// Compact deletes the full segments that hold only entries before index.
func (w *WAL) Compact(index uint64) error {
	for {
		w.mu.Lock()
		oldest := w.mu.segments
		if len(oldest) < 2 || oldest[0].highest >= index {
			w.mu.Unlock()
			return nil
		}
		w.mu.segments = oldest[1:]
		w.mu.Unlock()
		if err := os.Remove(w.folder.segment(oldest[0].number)); err != nil {
			return err
		}
	}
}

// Close syncs the log and closes its file.
func (w *WAL) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.closeFile()
}
