package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	// syncEvery keeps a snapshot's last sync short, and the log's syncs from queueing behind it.
	syncEvery  = 8 << 20
	readBuffer = 256 << 10
)

// Folder holds the snapshot and the log of one identity.
type Folder struct {
	fs   FS
	path string
}

// String returns the folder's path.
func (f Folder) String() string { return f.path }

func (f Folder) snapshot() string { return filepath.Join(f.path, "snapshot") }

// Exists reports whether the folder is there.
func (f Folder) Exists() bool {
	_, err := f.fs.Size(f.path)
	return !errors.Is(err, os.ErrNotExist)
}

// Remove deletes the folder, as far as it can.
func (f Folder) Remove() { _ = f.fs.RemoveAll(f.path) }

// SnapshotSize returns the size of the snapshot in bytes.
func (f Folder) SnapshotSize() int64 {
	size, _ := f.fs.Size(f.snapshot())
	return size
}

// WriteSnapshot replaces the snapshot with what fill writes, or leaves it as it was.
func (f Folder) WriteSnapshot(fill func(io.Writer) error) error {
	if err := f.fs.MkdirAll(f.path); err != nil {
		return WriteError{err}
	}
	// A fixed name, so that what a crash leaves behind is overwritten next time.
	pending := f.snapshot() + ".new"
	file, err := f.fs.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return WriteError{err}
	}
	defer func() { _, _ = file.Close(), f.fs.RemoveAll(pending) }()
	if err := fill(&syncingWriter{file: file}); err != nil {
		return err
	}
	if err = file.Sync(); err == nil {
		err = f.fs.Rename(pending, f.snapshot())
	}
	if err = errors.Join(err, f.fs.SyncDir(f.path), f.fs.SyncDir(filepath.Dir(f.path))); err != nil {
		return WriteError{err}
	}
	return nil
}

// ReadSnapshot hands the snapshot to read.
func (f Folder) ReadSnapshot(read func(io.Reader) error) error {
	file, err := f.fs.OpenFile(f.snapshot(), os.O_RDONLY)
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
	file     File
	unsynced int
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.unsynced += n
	if err == nil && w.unsynced >= syncEvery {
		w.unsynced, err = 0, w.file.Sync()
	}
	if err != nil {
		return n, WriteError{err}
	}
	return n, nil
}
