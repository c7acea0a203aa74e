// Package spool keeps data on disk that would not fit in memory. Its files lie in
// the folder that TMPDIR names, have no names, and so vanish with the process.
package spool

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/dustin/go-humanize"
)

const (
	// segmentSize is the step in which a Queue gives its space back.
	segmentSize = 16 << 20
	// MaxQueued is the most that a Queue holds.
	MaxQueued = 16 << 30
)

// Error is a failure of the temporary folder, as when it is full.
type Error struct{ Err error }

func (e Error) Error() string {
	return fmt.Sprintf("cannot use a temporary file (set TMPDIR to a folder with room): %v", e.Err)
}

func (e Error) Unwrap() error { return e.Err }

// File is a temporary file.
type File struct {
	file *os.File
	size int64
}

// NewFile returns an empty File, which must be closed.
func NewFile() (*File, error) {
	file, err := os.CreateTemp("", "shoal-import-")
	if err != nil {
		return nil, Error{err}
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, Error{err}
	}
	return &File{file: file}, nil
}

// Write appends.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	if f.size += int64(n); err != nil {
		return n, Error{err}
	}
	return n, nil
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Size returns how much has been written.
func (f *File) Size() int64 { return f.size }

// Close deletes the File.
func (f *File) Close() error { return f.file.Close() }

// Queue is a pipe from one goroutine to another, whose writer never waits for its reader.
type Queue struct {
	grown chan struct{}

	mu       sync.Mutex
	segments []*File
	taken    int64 // from the first segment
}

// NewQueue returns an empty Queue, which must be closed.
func NewQueue() *Queue { return &Queue{grown: make(chan struct{}, 1)} }

// Write adds to the end.
func (q *Queue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.segments); n == 0 || q.segments[n-1].size >= segmentSize {
		if n >= MaxQueued/segmentSize {
			return 0, Error{fmt.Errorf("%s wait in it, which is the limit", humanize.IBytes(MaxQueued))}
		}
		segment, err := NewFile()
		if err != nil {
			return 0, err
		}
		q.segments = append(q.segments, segment)
	}
	select {
	case q.grown <- struct{}{}:
	default:
	}
	return q.segments[len(q.segments)-1].Write(p)
}

// Read takes from the start, and waits until there is something.
func (q *Queue) Read(ctx context.Context, p []byte) (int, error) {
	for ctx.Err() == nil {
		if n, err := q.take(p); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-q.grown:
		case <-ctx.Done():
		}
	}
	return 0, context.Cause(ctx)
}

func (q *Queue) take(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.segments) > 1 && q.taken == q.segments[0].size {
		q.segments[0].Close()
		q.segments, q.taken = q.segments[1:], 0
	}
	if len(q.segments) == 0 {
		return 0, nil
	}
	first := q.segments[0]
	n, err := first.ReadAt(p[:min(int64(len(p)), first.size-q.taken)], q.taken)
	if q.taken += int64(n); err != nil {
		return n, Error{err}
	}
	return n, nil
}

// Close deletes what is left.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, segment := range q.segments {
		segment.Close()
	}
	q.segments = nil
}
