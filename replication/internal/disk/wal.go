package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

var logFormat = frame.Format{Name: "shoal-log", Version: 1}

const (
	segmentSize   = 8 << 20
	segmentSuffix = ".log"
)

// ErrBroken reports that nobody can tell any more what a log holds on disk, as after
// a sync that failed. After any other error an append may be tried again.
var ErrBroken = errors.New("the log is unusable")

type segment struct {
	number  uint64
	highest uint64 // the highest index in this or an earlier segment
	size    int64
	synced  int64 // at most size
}

// storedEntry is the payload of a frame in a segment.
type storedEntry struct {
	floor uint64 // all entries up to here had committed
	raft.Log
	synced int64 // so many bytes of the segment had been synced. It may be absent.
}

func parseEntry(payload []byte) (storedEntry, error) {
	f := frame.Fields{Rest: payload}
	stored := storedEntry{floor: f.Uint(), Log: f.Log()}
	if len(f.Rest) > 0 {
		stored.synced = int64(f.Uint())
	}
	return stored, f.Err()
}

// WAL is a log on disk: numbered segments with one frame per entry. An entry
// replaces those at its index and later.
type WAL struct {
	folder     Folder
	syncAlways bool

	mu struct {
		wait.Mutex
		segments []*segment
		file     File // of the last segment, once this process has started one
		broken   error
		buf      []byte
	}
}

// NewWAL returns an empty log, for a folder that has none.
func (f Folder) NewWAL(syncAlways bool) *WAL { return &WAL{folder: f, syncAlways: syncAlways} }

func (f Folder) segment(number uint64) string {
	return filepath.Join(f.path, fmt.Sprintf("%012d%s", number, segmentSuffix))
}

// Append writes entries, so that they survive the process.
func (w *WAL) Append(entries []*raft.Log, floor uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, err := w.writable()
	if err != nil {
		return WriteError{err}
	}
	buf := w.mu.buf[:0]
	for _, l := range entries {
		start := len(buf)
		buf = frame.AppendLog(frame.AppendUints(frame.Begin(buf), floor), l)
		buf = frame.AppendUints(buf, uint64(s.synced))
		frame.Seal(buf[start:])
		s.highest = max(s.highest, l.Index)
	}
	w.mu.buf = buf
	if _, err = w.mu.file.Write(buf); err != nil {
		// Failing that too, the next start cuts the torn end.
		return WriteError{errors.Join(err, w.breakOn(w.mu.file.Truncate(s.size)))}
	}
	s.size += int64(len(buf))
	if !w.syncAlways {
		return nil
	}
	if err := w.breakOn(w.mu.file.Sync()); err != nil {
		return WriteError{err}
	}
	s.synced = s.size
	return nil
}

// breakOn gives the log up if err is set, and returns why it was given up, if it ever was. It needs mu.
func (w *WAL) breakOn(err error) error {
	if err != nil && w.mu.broken == nil {
		w.mu.broken = fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return w.mu.broken
}

// writable returns the segment to append to, which it starts if need be.
func (w *WAL) writable() (*segment, error) {
	next := &segment{number: 1}
	if n := len(w.mu.segments); n > 0 {
		s := w.mu.segments[n-1]
		if w.mu.file != nil && s.size < segmentSize {
			return s, w.mu.broken
		}
		next.number, next.highest = s.number+1, s.highest
	}
	// Only the last segment may have a torn end, so this syncs the one before.
	if err := w.closeFile(); err != nil {
		return nil, err
	}
	var header bytes.Buffer
	if err := frame.WriteJSON(&header, logFormat); err != nil {
		return nil, err
	}
	// What a failed try leaves is a torn end to the next start, and is overwritten by the next try.
	file, err := w.folder.fs.OpenFile(w.folder.segment(next.number), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	if _, err = file.Write(header.Bytes()); err == nil {
		err = w.folder.fs.SyncDir(w.folder.path)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	next.size = int64(header.Len())
	w.mu.file, w.mu.segments = file, append(w.mu.segments, next)
	return next, nil
}

func (w *WAL) closeFile() error {
	file := w.mu.file
	if file == nil {
		return w.mu.broken
	}
	w.mu.file = nil
	return w.breakOn(errors.Join(file.Sync(), file.Close()))
}

// Sync makes what was appended survive a power cut. Appends go on meanwhile.
func (w *WAL) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	file := w.mu.file
	if file == nil {
		return blame(w.mu.broken)
	}
	s := w.mu.segments[len(w.mu.segments)-1]
	size := s.size
	if s.synced == size {
		return blame(w.mu.broken)
	}
	w.mu.Unlock()
	err := file.Sync()
	w.mu.Lock()
	if errors.Is(err, os.ErrClosed) {
		err = nil // whoever closed it has synced it
	}
	if err := w.breakOn(err); err != nil {
		return WriteError{err}
	}
	s.synced = max(s.synced, size)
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

// Compact deletes the full segments that hold only entries before index. Only one goroutine may call it.
func (w *WAL) Compact(index uint64) error {
	for {
		w.mu.Lock()
		oldest := w.mu.segments
		due := len(oldest) > 1 && oldest[0].highest < index
		w.mu.Unlock()
		if !due {
			return nil
		}
		// Without the sync, a power cut could bring back this segment and not the next, which reads as damage.
		fs := w.folder.fs
		if err := errors.Join(fs.RemoveAll(w.folder.segment(oldest[0].number)), fs.SyncDir(w.folder.path)); err != nil {
			return WriteError{err}
		}
		w.mu.Lock()
		w.mu.segments = w.mu.segments[1:]
		w.mu.Unlock()
	}
}

// Close syncs the log and closes its file.
func (w *WAL) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return blame(w.closeFile())
}
