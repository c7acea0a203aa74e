// Package snapshot gives every kind of source one form: RDB files, which can be read several times.
package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/manifest"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/slots"
)

// File is one RDB file.
type File struct {
	Name string // for messages
	// Slots, unless nil, are those whose keys count. A master may still hold keys of a slot that it has lost.
	Slots *slots.Set

	data interface {
		io.ReaderAt
		io.Closer
	}
	size int64
}

// Spooled returns a File that closes data when it is closed.
func Spooled(name string, data *spool.File, owned *slots.Set) *File {
	return &File{Name: name, Slots: owned, data: data, size: data.Size()}
}

// Files are all that a source held.
type Files []*File

// Close closes each that is not nil.
func (files Files) Close() {
	for _, f := range files {
		if f != nil {
			f.data.Close()
		}
	}
}

// Size returns their length in all.
func (files Files) Size() (size int64) {
	for _, f := range files {
		size += f.size
	}
	return size
}

// Open opens an RDB file, or the files of a backup's folder.
func Open(ctx context.Context, path string) (Files, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return openBackup(ctx, path)
	}
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return Files{f}, nil
}

func openFile(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return &File{Name: path, data: file, size: info.Size()}, nil
	}
	defer file.Close() // it is a pipe, and can be read only once
	data, err := spool.NewFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(data, file); err != nil {
		data.Close()
		return nil, err
	}
	return Spooled(path, data, nil), nil
}

func openBackup(ctx context.Context, dir string) (files Files, err error) {
	m, err := manifest.Read(dir)
	if errors.Is(err, manifest.ErrMissing) {
		return nil, fmt.Errorf("%w. To import a file of Redis's, name the file itself", err)
	} else if err != nil {
		return nil, err
	}
	for _, listed := range m.Files {
		f, err := openFile(filepath.Join(dir, listed.Name))
		if err != nil {
			files.Close()
			return nil, fmt.Errorf("the backup is not whole: %w", err)
		}
		files = append(files, f)
	}
	if err := m.Check(dir); err != nil {
		defer files.Close()
		_, where := Check(ctx, files, 0, new(atomic.Int64)) // which says at what offset
		return nil, errors.Join(err, where)
	}
	return files, nil
}

// Each passes the file's entries to visit, which may read a key's value from r. It counts the bytes in progress.
func (f *File) Each(ctx context.Context, progress *atomic.Int64, visit func(e *rdb.Entry, r *rdb.Reader) error) error {
	r := rdb.NewReader(bufio.NewReaderSize(watched{ctx, io.NewSectionReader(f.data, 0, f.size), progress}, 128<<10))
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return f.checkEnd(r.Offset())
		}
		if err == nil && (e.Kind != rdb.Key || f.Slots == nil || f.Slots.Has(slots.Of(e.Name))) {
			err = visit(e, r)
		}
		if _, inFile := errors.AsType[*rdb.Error](err); inFile {
			return fmt.Errorf("%s: %w", f.Name, err)
		} else if err != nil {
			return err
		}
	}
}

func (f *File) checkEnd(offset int64) error {
	// "redis-cli --rdb -" cannot take back the mark with which the server ended the file.
	const markSize = 40
	if left := f.size - offset; left != 0 && left != markSize {
		return fmt.Errorf("%s: %d bytes follow the end of the data at offset %d. If it is an append-only file, have Redis load it, and import from that Redis",
			f.Name, left, offset)
	}
	return nil
}

// watched counts what is read, and stops when ctx ends.
type watched struct {
	ctx      context.Context
	from     io.Reader
	progress *atomic.Int64
}

func (w watched) Read(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	n, err := w.from.Read(p)
	w.progress.Add(int64(n))
	return n, err
}
