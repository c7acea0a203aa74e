// Package disk keeps a member's files.
//
// For each shard in which a node is or was a member, its directory holds
// SHARD.member: the identity, term, vote and facts, synced on every change, in
// memory-only mode too. A durable member also has the folder SHARD-INCARNATION,
// with a snapshot and the log segments that follow it.
//
// Every file begins with a frame that names its format and version.
package disk

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

const recordSuffix = ".member"

// WriteError is a failure of the disk, as opposed to one of whoever supplies the data.
type WriteError struct{ Err error }

func (e WriteError) Error() string { return "cannot write to the disk: " + e.Err.Error() }
func (e WriteError) Unwrap() error { return e.Err }

// Failed reports whether err is a WriteError.
func Failed(err error) bool { return errors.As(err, &WriteError{}) }

func blame(err error) error {
	if err == nil {
		return nil
	}
	return WriteError{err}
}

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
	// CoveredBy is set on a witness: the incarnation of a replica that has every entry that the witness ever took.
	CoveredBy uint64 `json:"covered_by,omitempty"`
}

// Pledge adds a founder to r.Pledges.
func (r *Record) Pledge(founder string) {
	if !slices.Contains(r.Pledges, founder) {
		r.Pledges = append(slices.Clip(r.Pledges), founder)
	}
}

// RecordFile is the saved Record of one shard. With an empty dir it saves nothing.
type RecordFile struct {
	fs         FS
	dir, shard string
	record     atomic.Pointer[Record]

	saving wait.Mutex
	file   twinFile
}

// NewRecordFile returns a RecordFile that holds no record yet.
func NewRecordFile(fs FS, dir, shard string) *RecordFile {
	f := &RecordFile{fs: fs, dir: dir, shard: shard, file: twinFile{fs: fs, path: filepath.Join(dir, shard+recordSuffix)}}
	f.record.Store(&Record{})
	return f
}

// OpenRecords reads the record of every shard in dir, by shard.
func OpenRecords(fs FS, dir string) (map[string]*RecordFile, error) {
	files := map[string]*RecordFile{}
	if dir == "" {
		return files, nil
	}
	if err := fs.MkdirAll(dir); err != nil {
		return nil, err
	}
	names, err := fs.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		shard, ok := strings.CutSuffix(name, recordSuffix)
		if !ok {
			continue
		}
		f := NewRecordFile(fs, dir, shard)
		record, err := f.file.open()
		if err != nil {
			for _, opened := range files {
				opened.Close()
			}
			return nil, fmt.Errorf("cannot read %s: %w", f.file.path, err)
		}
		f.record.Store(&record)
		files[shard] = f
	}
	return files, nil
}

// Get returns the record, and whether there is one. It does not wait for the disk.
func (f *RecordFile) Get() (Record, bool) {
	record := *f.record.Load()
	return record, record.ID != roster.ID{}
}

// Update changes the record, and returns once the change is on disk. After an
// error, Get returns the old record, and the disk may hold either.
func (f *RecordFile) Update(change func(*Record)) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	record := *f.record.Load()
	change(&record)
	if f.dir != "" {
		if err := f.file.save(record); err != nil {
			return WriteError{err}
		}
	}
	f.record.Store(&record)
	return nil
}

// Close releases the file's descriptor.
func (f *RecordFile) Close() {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.file.close()
}

// BootID names this boot of the machine. See FS.
func (f *RecordFile) BootID() string { return f.fs.BootID() }

// Folder returns the place for the snapshot and log of an identity in this shard.
func (f *RecordFile) Folder(id roster.ID) Folder {
	return Folder{f.fs, filepath.Join(f.dir, fmt.Sprintf("%s-%016x", f.shard, id.Incarnation))}
}

// RemoveFolders deletes the shard's folders, but for that of keep.
func (f *RecordFile) RemoveFolders(keep roster.ID) error {
	if f.dir == "" {
		return nil
	}
	names, err := f.fs.ReadDir(f.dir)
	for _, name := range names {
		path := filepath.Join(f.dir, name)
		if strings.HasPrefix(name, f.shard+"-") && path != f.Folder(keep).path {
			err = errors.Join(err, f.removeWhole(path))
		}
	}
	return blame(err)
}

// removeWhole renames a folder before it deletes it. If a crash left half of the
// folder that the record names, that would read as damage.
func (f *RecordFile) removeWhole(path string) error {
	if record, _ := f.Get(); path == f.Folder(record.ID).path {
		discarded := path + ".old"
		if err := errors.Join(f.fs.Rename(path, discarded), f.fs.SyncDir(f.dir)); err != nil {
			return err
		}
		path = discarded
	}
	return f.fs.RemoveAll(path)
}
