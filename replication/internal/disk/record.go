// Package disk keeps a member's files.
//
// For each shard in which a node is or was a member, its directory holds
// SHARD.member: the identity, term, vote and facts, synced on every change, in
// memory-only mode too. A durable member also has the folder SHARD-INCARNATION,
// with a snapshot and the log segments that follow it.
//
// Every file is a sequence of frames, of which the first names the format and its version.
package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

var recordFormat = frame.Format{Name: "shoal-member", Version: 1}

const recordSuffix = ".member"

// Record is what a node must remember of its place in a shard.
type Record struct {
	ID       roster.ID    `json:"id"`
	Term     uint64       `json:"term"`
	VoteTerm uint64       `json:"vote_term"`
	VotedFor string       `json:"voted_for"`
	Facts    roster.Facts `json:"facts"`
	// Pledges are the nodes that got this one's vote to found the next
	// generation. Once there is one, ID never runs again.
	Pledges    []string          `json:"pledges,omitempty"`
	Durability roster.Durability `json:"durability"`
	// Boot names the boot of the machine in which the log may have unsynced entries.
	Boot string `json:"boot,omitempty"`
	// Synced says that it has none.
	Synced bool `json:"synced"`
	// Doubtful says that the log may have lost its tail, so ID never runs again.
	Doubtful bool `json:"doubtful,omitempty"`
}

// Pledge adds a founder to r.Pledges.
func (r *Record) Pledge(founder string) {
	if !slices.Contains(r.Pledges, founder) {
		r.Pledges = append(slices.Clip(r.Pledges), founder)
	}
}

// RecordFile is the saved Record of one shard. With an empty dir it saves nothing.
type RecordFile struct {
	dir, shard string

	mu struct {
		sync.Mutex
		record Record
	}
}

// NewRecordFile returns a RecordFile that holds no record yet.
func NewRecordFile(dir, shard string) *RecordFile { return &RecordFile{dir: dir, shard: shard} }

// OpenRecords reads the record of every shard in dir, by shard.
func OpenRecords(dir string) (map[string]*RecordFile, error) {
	files := map[string]*RecordFile{}
	if dir == "" {
		return files, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	names, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		shard, ok := strings.CutSuffix(name.Name(), recordSuffix)
		if !ok {
			continue
		}
		f := NewRecordFile(dir, shard)
		if err := f.read(); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", f.path(), err)
		}
		files[shard] = f
	}
	return files, nil
}

func (f *RecordFile) path() string { return filepath.Join(f.dir, f.shard+recordSuffix) }

func (f *RecordFile) read() error {
	data, err := os.ReadFile(f.path())
	if err != nil {
		return err
	}
	r := bytes.NewReader(data)
	if err := recordFormat.Expect(r); err != nil {
		return err
	}
	f.mu.record, err = frame.ReadJSON[Record](r)
	return err
}

// Get returns the record, and whether there is one.
func (f *RecordFile) Get() (Record, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.mu.record, f.mu.record.ID != roster.ID{}
}

// Update changes the record, and returns once the change is on disk.
func (f *RecordFile) Update(change func(*Record)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	record := f.mu.record
	change(&record)
	if f.dir != "" {
		var buf bytes.Buffer
		err := errors.Join(frame.WriteJSON(&buf, recordFormat), frame.WriteJSON(&buf, record))
		if err == nil {
			err = renameio.WriteFile(f.path(), buf.Bytes(), 0o600, renameio.WithTempDir(f.dir))
		}
		if err = errors.Join(err, syncDir(f.dir)); err != nil {
			return fmt.Errorf("cannot save %s: %w", f.path(), err)
		}
	}
	f.mu.record = record
	return nil
}

// Folder returns the place for the snapshot and log of an identity in this shard.
func (f *RecordFile) Folder(id roster.ID) Folder {
	return Folder(filepath.Join(f.dir, fmt.Sprintf("%s-%016x", f.shard, id.Incarnation)))
}

// RemoveFolders deletes the shard's folders, but for that of keep.
func (f *RecordFile) RemoveFolders(keep roster.ID) error {
	if f.dir == "" {
		return nil
	}
	names, err := os.ReadDir(f.dir)
	for _, name := range names {
		path := filepath.Join(f.dir, name.Name())
		if strings.HasPrefix(name.Name(), f.shard+"-") && Folder(path) != f.Folder(keep) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
