// Package manifest describes the folder that shoal backup writes and shoal import reads.
//
// A folder holds a backup only if it holds a manifest, and the backup is the files that
// this names. The manifest is written last and atomically, so it never names an unfinished one.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/google/renameio/v2"

	"github.com/shoal-cache/shoal/slots"
)

const (
	// Name is the manifest's name in its folder.
	Name = "shoal-backup.json"

	format  = "shoal-backup"
	version = 1
	// maxBytes is room for a file for each slot.
	maxBytes = 16 << 20
)

// ErrMissing says that a folder holds no finished backup.
var ErrMissing = errors.New("it has no " + Name + ", so it holds no finished backup")

// Manifest describes a backup. Each slot is in exactly one of its files.
type Manifest struct {
	// Each slot is from one instant between these two.
	Began    time.Time `json:"began"`
	Finished time.Time `json:"finished"`
	Files    []File    `json:"files"`
}

// File is the RDB file of one shard.
type File struct {
	// Name is its name in the folder.
	Name  string `json:"name"`
	Shard string `json:"shard"`
	// Slots are ranges, each as its first slot and its last.
	Slots [][2]int `json:"slots"`
	Keys  int64    `json:"keys"`
	Bytes int64    `json:"bytes"`
	// XXH64 is the checksum of the whole file, as xxhsum prints it.
	XXH64 string `json:"xxh64"`
}

type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

type document struct {
	header
	*Manifest
}

// Read returns the manifest of a folder. It does not look at the files: see Check.
func Read(dir string) (*Manifest, error) {
	path := filepath.Join(dir, Name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", dir, ErrMissing)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	m, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func parse(text []byte) (*Manifest, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is over %d MB long, which no manifest is", maxBytes>>20)
	}
	const byteOrderMark = "\ufeff" // which some editors add
	text = []byte(strings.TrimPrefix(string(text), byteOrderMark))
	var h header
	switch err := json.Unmarshal(text, &h); {
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case h.Format != format:
		return nil, errors.New("it is not the manifest of a backup")
	case h.Version != version:
		return nil, fmt.Errorf("it has format version %d, and this build reads version %d", h.Version, version)
	}
	m := new(Manifest)
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return m, m.validate()
}

func (m *Manifest) validate() error {
	var covered slots.Set
	names := map[string]bool{}
	for _, f := range m.Files {
		if !filepath.IsLocal(f.Name) || filepath.Base(f.Name) != f.Name {
			return fmt.Errorf("%q is not the name of a file in its folder", f.Name)
		}
		if names[f.Name] {
			return fmt.Errorf("it names %q twice", f.Name)
		}
		names[f.Name] = true
		for _, ends := range f.Slots {
			r, before := slots.Range{First: ends[0], Last: ends[1]}, covered.Len()
			if !r.Valid() {
				return fmt.Errorf("%v is not a range of slots", ends)
			}
			if covered.Add(r); covered.Len() != before+r.Last-r.First+1 {
				return fmt.Errorf("some of the slots %v are in two files", r)
			}
		}
	}
	if missing := slots.Count - covered.Len(); missing > 0 {
		return fmt.Errorf("%d slots are in none of its files", missing)
	}
	return nil
}

// Write replaces the manifest of a folder, whose files must be on disk.
func (m *Manifest) Write(dir string) error {
	if err := m.validate(); err != nil {
		return err
	}
	text, err := json.MarshalIndent(document{header{format, version}, m}, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, Name), append(text, '\n'), 0o600, renameio.WithTempDir(dir))
}

// Check reads every file, and fails if one is not as the manifest says.
func (m *Manifest) Check(dir string) error {
	for _, f := range m.Files {
		path := filepath.Join(dir, f.Name)
		switch size, sum, err := measure(path); {
		case err != nil:
			return fmt.Errorf("the backup is not whole: %w", err)
		case size != f.Bytes:
			return fmt.Errorf("%s is damaged: it has %d bytes, and the manifest says %d", path, size, f.Bytes)
		case !strings.EqualFold(sum, f.XXH64):
			return fmt.Errorf("%s is damaged: its checksum is %s, and the manifest says %q", path, sum, f.XXH64)
		}
	}
	return nil
}

func measure(path string) (size int64, sum string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, "", err
	}
	defer file.Close()
	hash := xxhash.New()
	size, err = io.Copy(hash, file)
	return size, Sum(hash), err
}

// Sum returns the XXH64 of a File whose bytes were written to hash.
func Sum(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }
