package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/manifest"
)

const (
	lockName = ".shoal-backup.lock"
	// A file has a name with these until all files are whole.
	draftPrefix, draftSuffix = ".shoal-backup-", ".partial"
)

// folder is the place of a backup, while it is locked against others.
type folder struct {
	dir  string
	lock *flock.Flock
	old  *manifest.Manifest // nil if it holds no backup
}

func openFolder(dir string) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another backup is being written to %s", dir)
	}
	var err error
	if f.old, err = manifest.Read(dir); err != nil && !errors.Is(err, manifest.ErrMissing) {
		f.close()
		return nil, fmt.Errorf("%w\nIt is left as it is. Remove it, or name another folder", err)
	}
	f.removeDrafts()
	return f, nil
}

func (f *folder) close() {
	f.removeDrafts()
	f.lock.Close()
}

// removeDrafts also finds those of a backup that was killed.
func (f *folder) removeDrafts() {
	entries, _ := os.ReadDir(f.dir) // what stays only takes room
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), draftPrefix) && strings.HasSuffix(e.Name(), draftSuffix) {
			os.Remove(filepath.Join(f.dir, e.Name()))
		}
	}
}

func (f *folder) newDraft() (*os.File, error) {
	return os.CreateTemp(f.dir, draftPrefix+"*"+draftSuffix)
}

// adopt makes whole drafts the folder's backup. They are those of m's files, in order.
// The old backup is whole until the manifest is replaced, and the new one from then on.
func (f *folder) adopt(m *manifest.Manifest, drafts []string) (err error) {
	for i := 0; i < len(drafts) && err == nil; i++ {
		err = os.Rename(drafts[i], filepath.Join(f.dir, m.Files[i].Name))
	}
	if err == nil {
		err = f.sync()
	}
	if err == nil {
		err = m.Write(f.dir)
	}
	if err != nil {
		f.removeFiles(m)
		return err
	}
	if err := f.sync(); err != nil {
		return err
	}
	if f.old != nil {
		f.removeFiles(f.old)
	}
	return nil
}

func (f *folder) removeFiles(m *manifest.Manifest) {
	for _, file := range m.Files {
		os.Remove(filepath.Join(f.dir, file.Name))
	}
}

// sync has the names in the folder outlive a power cut.
func (f *folder) sync() error {
	dir, err := os.Open(f.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
