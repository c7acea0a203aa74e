// Package statefile keeps a value in a file of JSON that begins with its version. It is for what
// a node can do without, such as its history: a file that is unreadable or unwritable stops nothing.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/shoal-cache/shoal/gossip"
)

// unreadSuffix ends the name under which a file is kept that could not be read.
const unreadSuffix = ".unread"

// Place is where a node keeps files.
type Place struct {
	// Dir is empty if it keeps none.
	Dir string
	// Storage is the operating system's if it is nil.
	Storage gossip.Storage
	Logger  *slog.Logger
}

// File holds one Value. One goroutine at a time may use it.
type File[Value any] struct {
	storage gossip.Storage
	logger  *slog.Logger
	path    string // "" if nothing is kept
	version int
	failing bool
}

type contents[Value any] struct {
	Version int   `json:"version"`
	Value   Value `json:"value"`
}

// Open returns a File and what it holds. That is the zero Value if it is new, or cannot be read.
func Open[Value any](place Place, name string, version int) (*File[Value], Value) {
	var none Value
	f := &File[Value]{storage: place.Storage, logger: place.Logger, version: version}
	if place.Dir == "" {
		return f, none
	}
	if f.path = filepath.Join(place.Dir, name); f.storage == nil {
		f.storage = system{}
	}
	data, err := f.storage.ReadFile(f.path)
	if errors.Is(err, os.ErrNotExist) {
		return f, none
	}
	if err != nil {
		f.logger.Warn("cannot read a file, and goes on without it", "file", f.path, "error", err)
		return f, none
	}
	value, err := decode[Value](data, version)
	if err != nil {
		err = errors.Join(err, f.storage.ReplaceFile(f.path+unreadSuffix, data))
		f.logger.Warn("cannot use a file, and begins it anew", "file", f.path, "old_copy", f.path+unreadSuffix, "error", err)
		return f, none
	}
	return f, value
}

func decode[Value any](data []byte, version int) (value Value, err error) {
	var file contents[json.RawMessage]
	if err := json.Unmarshal(data, &file); err != nil {
		return value, err
	}
	if file.Version != version {
		return value, fmt.Errorf("it has version %d, and this build reads version %d", file.Version, version)
	}
	err = json.Unmarshal(file.Value, &value)
	return value, err
}

// Save replaces what the file holds, and reports whether it has. It logs the first of a series of failures.
func (f *File[Value]) Save(value Value) bool {
	if f.path == "" {
		return true
	}
	data, err := json.Marshal(contents[Value]{f.version, value})
	if err == nil {
		err = f.storage.ReplaceFile(f.path, data)
	}
	if err != nil && !f.failing {
		f.logger.Warn("cannot save a file, and goes on from memory", "file", f.path, "error", err)
	}
	f.failing = err != nil
	return !f.failing
}

// system is the operating system's Storage. A power cut may bring the file before the last back.
type system struct{}

func (system) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

func (system) ReplaceFile(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
