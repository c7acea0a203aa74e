// Package disk keeps a member's files.
//
// For each shard in which a node is or was a member, its directory holds
// SHARD.member: the identity, term, vote and group state, synced on every change, in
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

const memberSuffix = ".member"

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

// HardState is what a node must remember of its place in a shard.
type HardState struct {
	ID         roster.ID         `json:"id"`
	Term       uint64            `json:"term"`
	VoteTerm   uint64            `json:"vote_term"`
	VotedFor   string            `json:"voted_for"`
	GroupState roster.GroupState `json:"facts"`
	// RecoveryVotes are the nodes that got this one's vote to bootstrap the next
	// generation. Once there is one, ID never runs again.
	RecoveryVotes []string          `json:"pledges,omitempty"`
	Durability    roster.Durability `json:"durability"`
	// Boot names the boot of the machine in which the log may have unsynced entries.
	Boot string `json:"boot,omitempty"`
	// Synced says that it has none.
	Synced bool `json:"synced"`
	// TailMayBeLost says that the log may have lost its tail, so ID never runs again.
	TailMayBeLost bool `json:"doubtful,omitempty"`
	// CoveredBy is set on a witness: the incarnation of a replica that has every entry that the witness ever took.
	CoveredBy uint64 `json:"covered_by,omitempty"`
}

// AddRecoveryVote adds a founder to r.RecoveryVotes.
func (r *HardState) AddRecoveryVote(founder string) {
	if !slices.Contains(r.RecoveryVotes, founder) {
		r.RecoveryVotes = append(slices.Clip(r.RecoveryVotes), founder)
	}
}

// MemberFile is the saved HardState of one shard. With an empty dir it saves nothing.
type MemberFile struct {
	fs         FS
	dir, shard string
	state      atomic.Pointer[HardState]

	saving wait.Mutex
	file   twinFile
}

// NewMemberFile returns a MemberFile that holds no hard state yet.
func NewMemberFile(fs FS, dir, shard string) *MemberFile {
	f := &MemberFile{fs: fs, dir: dir, shard: shard, file: twinFile{fs: fs, path: filepath.Join(dir, shard+memberSuffix)}}
	f.state.Store(&HardState{})
	return f
}

// OpenMemberFiles reads the hard state of every shard in dir, by shard.
func OpenMemberFiles(fs FS, dir string) (map[string]*MemberFile, error) {
	files := map[string]*MemberFile{}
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
		shard, ok := strings.CutSuffix(name, memberSuffix)
		if !ok {
			continue
		}
		f := NewMemberFile(fs, dir, shard)
		state, err := f.file.open()
		if err != nil {
			for _, opened := range files {
				opened.Close()
			}
			return nil, fmt.Errorf("cannot read %s: %w", f.file.path, err)
		}
		f.state.Store(&state)
		files[shard] = f
	}
	return files, nil
}

// Get returns the hard state, and whether there is one. It does not wait for the disk.
func (f *MemberFile) Get() (HardState, bool) {
	state := *f.state.Load()
	return state, state.ID != roster.ID{}
}

// Update changes the hard state, and returns once the change is on disk. After an
// error, Get returns the old hard state, and the disk may hold either.
func (f *MemberFile) Update(change func(*HardState)) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	state := *f.state.Load()
	change(&state)
	if f.dir != "" {
		if err := f.file.save(state); err != nil {
			return WriteError{err}
		}
	}
	f.state.Store(&state)
	return nil
}

// Close releases the file's descriptor.
func (f *MemberFile) Close() {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.file.close()
}

// BootID names this boot of the machine. See FS.
func (f *MemberFile) BootID() string { return f.fs.BootID() }

// Folder returns the place for the snapshot and log of an identity in this shard.
func (f *MemberFile) Folder(id roster.ID) Folder {
	return Folder{f.fs, filepath.Join(f.dir, fmt.Sprintf("%s-%016x", f.shard, id.Incarnation))}
}

// RemoveFolders deletes the shard's folders, but for that of keep.
func (f *MemberFile) RemoveFolders(keep roster.ID) error {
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
// folder that the hard state names, that would read as damage.
func (f *MemberFile) removeWhole(path string) error {
	if state, _ := f.Get(); path == f.Folder(state.ID).path {
		discarded := path + ".old"
		if err := errors.Join(f.fs.Rename(path, discarded), f.fs.SyncDir(f.dir)); err != nil {
			return err
		}
		path = discarded
	}
	return f.fs.RemoveAll(path)
}
