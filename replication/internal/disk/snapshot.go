package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// syncEvery keeps a snapshot's last sync short, and the log's syncs from queueing behind it.
const syncEvery = 8 << 20

// Folder holds the snapshot and the log of one identity.
type Folder string

func (f Folder) snapshot() string { return filepath.Join(string(f), "snapshot") }

// Exists reports whether the folder is there.
func (f Folder) Exists() bool {
	_, err := os.Stat(string(f))
	return !errors.Is(err, os.ErrNotExist)
}

// SnapshotSize returns the size of the snapshot in bytes.
func (f Folder) SnapshotSize() int64 {
	info, err := os.Stat(f.snapshot())
	if err != nil {
		return 0
	}
	return info.Size()
}

// WriteError is a failure of the disk, as opposed to one of whoever supplies the data.
type WriteError struct{ Err error }

func (e WriteError) Error() string { return "cannot write a snapshot: " + e.Err.Error() }
func (e WriteError) Unwrap() error { return e.Err }

// WriteSnapshot replaces the snapshot with what fill writes, or leaves it as it was.
func (f Folder) WriteSnapshot(fill func(io.Writer) error) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return WriteError{err}
	}
	// A fixed name, so that what a crash leaves behind is overwritten next time.
	pending := f.snapshot() + ".new"
	file, err := os.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return WriteError{err}
	}
	defer func() { _, _ = file.Close(), os.Remove(pending) }()
	if err := fill(&syncingWriter{file: file}); err != nil {
		return err
	}
	if err = file.Sync(); err == nil {
		err = os.Rename(pending, f.snapshot())
	}
	if err = errors.Join(err, syncDir(string(f)), syncDir(filepath.Dir(string(f)))); err != nil {
		return WriteError{err}
	}
	return nil
}

// ReadSnapshot hands the snapshot to read.
func (f Folder) ReadSnapshot(read func(io.Reader) error) error {
	file, err := os.Open(f.snapshot())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := read(bufio.NewReaderSize(file, readBuffer)); err != nil {
		return fmt.Errorf("%s: %w", f.snapshot(), err)
	}
	return nil
}

type syncingWriter struct {
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if w.unsynced += n; err == nil && w.unsynced >= syncEvery {
		w.unsynced, err = 0, w.file.Sync()
	}
	if err != nil {
		return n, WriteError{err}
	}
	return n, nil
}
