// Package logging writes a node's log: as text or JSON, to a file that may be rotated.
package logging

import (
	"os"
	"sync"
)

// File appends to whichever file has its path. So the log can be rotated by moving or deleting it, with no signal.
type File struct {
	path string

	mu     sync.Mutex
	file   *os.File
	info   os.FileInfo // of file
	closed bool
}

// Open opens the file at path, which it makes if need be.
func Open(path string) (*File, error) {
	f := &File{path: path}
	return f, f.reopen()
}

func (f *File) reopen() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if f.file != nil {
		_ = f.file.Close() // nothing is buffered
	}
	f.file = file
	f.info, err = file.Stat()
	return err
}

func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if atPath, err := os.Stat(f.path); !f.closed && (err != nil || !os.SameFile(atPath, f.info)) {
		_ = f.reopen() // failing that, as when descriptors are short, the line is better off in the old file than lost
	}
	return f.file.Write(line)
}

// Close ends all writing.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.file.Close()
}
