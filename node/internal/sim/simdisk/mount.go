package simdisk

import (
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/replication"
)

var errKilled = errors.New("the process was killed")

// Mount is one process's access to a Disk. It implements platform.Disk.
type Mount struct {
	disk *Disk
	dead bool // guarded by disk.mu
}

// Mount gives a new process its access.
func (d *Disk) Mount() *Mount { return &Mount{disk: d} }

// Kill makes every later call fail, so that a process that is still winding down changes nothing.
func (m *Mount) Kill() {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	m.dead = true
}

// need says what a call needs of the Disk.
type need uint8

const (
	descriptor need = 1 << iota
	writable
	space
)

// do runs a call under the Disk's mutex, unless a trouble stands in its way.
func (m *Mount) do(name string, needs need, call func() error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	err := m.refusal(needs)
	if err == nil {
		err = call()
	}
	if err != nil {
		return &os.PathError{Op: "use", Path: name, Err: err}
	}
	return nil
}

func (m *Mount) refusal(needs need) error {
	switch t := m.disk.trouble(); {
	case m.dead:
		return errKilled
	case needs&descriptor != 0 && t.NoDescriptors:
		return syscall.EMFILE
	case needs&writable != 0 && t.Broken:
		return syscall.EIO
	case needs&space != 0 && t.Full:
		return syscall.ENOSPC
	}
	return nil
}

func (m *Mount) find(name string) *inode {
	n := m.disk.root
	for part := range strings.SplitSeq(name, "/") {
		if part != "" && n != nil {
			n = n.children[part]
		}
	}
	return n
}

// with runs a call on the file or directory of that name.
func (m *Mount) with(name string, needs need, call func(*inode) error) error {
	return m.do(name, needs, func() error {
		if n := m.find(name); n != nil {
			return call(n)
		}
		return os.ErrNotExist
	})
}

// OpenFile implements replication.FS.
func (m *Mount) OpenFile(name string, flag int) (replication.File, error) {
	f := &file{mount: m, name: name, appends: flag&os.O_APPEND != 0}
	return f, m.with(path.Dir(name), descriptor, func(dir *inode) error {
		if f.inode = dir.children[path.Base(name)]; f.inode == nil {
			if flag&os.O_CREATE == 0 {
				return os.ErrNotExist
			}
			if err := m.refusal(writable | space); err != nil {
				return err
			}
			f.inode = &inode{}
			dir.children[path.Base(name)] = f.inode
		}
		if flag&os.O_TRUNC != 0 {
			f.data, f.cleanUpTo = nil, 0
		}
		return nil
	})
}

// ReadFile implements replication.FS.
func (m *Mount) ReadFile(name string) (data []byte, err error) {
	err = m.with(name, descriptor, func(n *inode) error { data = slices.Clone(n.data); return nil })
	return data, err
}

// ReadDir implements replication.FS.
func (m *Mount) ReadDir(name string) (names []string, err error) {
	err = m.with(name, descriptor, func(n *inode) error { names = slices.Sorted(maps.Keys(n.children)); return nil })
	return names, err
}

// Size implements replication.FS.
func (m *Mount) Size(name string) (size int64, err error) {
	err = m.with(name, 0, func(n *inode) error { size = int64(len(n.data)); return nil })
	return size, err
}

// MkdirAll implements replication.FS, for a directory whose parent exists.
func (m *Mount) MkdirAll(name string) error {
	return m.with(path.Dir(name), 0, func(parent *inode) error {
		if m.find(name) != nil {
			return nil
		}
		if err := m.refusal(writable | space); err != nil {
			return err
		}
		parent.children[path.Base(name)] = newDirectory()
		return nil
	})
}

// Rename implements replication.FS, within one directory.
func (m *Mount) Rename(from, to string) error {
	return m.with(from, writable, func(n *inode) error {
		dir := m.find(path.Dir(from))
		delete(dir.children, path.Base(from))
		dir.children[path.Base(to)] = n
		return nil
	})
}

// RemoveAll implements replication.FS. It goes file by file, so a power cut may leave some.
func (m *Mount) RemoveAll(name string) error {
	return m.do(name, writable, func() error {
		if n := m.find(name); n != nil {
			clear(n.children)
			delete(m.find(path.Dir(name)).children, path.Base(name))
		}
		return nil
	})
}

// SyncDir implements replication.FS.
func (m *Mount) SyncDir(name string) error {
	m.awaitSync()
	return m.with(name, descriptor|writable, func(n *inode) error { n.sync(); return nil })
}

func (m *Mount) awaitSync() {
	const quickSync = 200 * time.Microsecond
	m.disk.mu.Lock()
	took := max(quickSync, m.disk.trouble().SyncTime)
	m.disk.mu.Unlock()
	time.Sleep(took)
}

// ReplaceFile implements gossip.Storage.
func (m *Mount) ReplaceFile(name string, data []byte) error {
	pending := name + ".new"
	f, err := m.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err := f.Write(data); err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := m.Rename(pending, name); err != nil {
		return err
	}
	return m.SyncDir(path.Dir(name))
}

// file is an open file. The Disk's mutex guards it.
type file struct {
	*inode
	mount   *Mount
	name    string
	appends bool
	offset  int
	closed  bool
}

func (f *file) do(needs need, call func() error) error {
	return f.mount.do(f.name, needs, func() error {
		if f.closed {
			return os.ErrClosed
		}
		return call()
	})
}

func (f *file) Read(p []byte) (n int, err error) {
	err = f.do(0, func() error {
		n = copy(p, f.data[f.offset:])
		f.offset += n
		return nil
	})
	if err == nil && n == 0 {
		err = io.EOF
	}
	return n, err
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.do(writable, func() (err error) {
		if f.appends {
			f.offset = len(f.data)
		}
		n, err = f.put(p, f.offset)
		f.offset += n
		return err
	})
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.do(writable, func() (err error) {
		n, err = f.put(p, int(offset))
		return err
	})
	return n, err
}

// put writes as much as there is room for. On a full disk that is the rest of the last page.
func (f *file) put(p []byte, offset int) (n int, err error) {
	allocated := (len(f.data) + pageSize - 1) / pageSize * pageSize
	if offset+len(p) > allocated {
		if err = f.mount.refusal(space); err != nil {
			p = p[:max(0, allocated-offset)]
		}
	}
	f.cleanUpTo = min(f.cleanUpTo, offset)
	f.data = resize(f.data, max(len(f.data), offset+len(p)))
	return copy(f.data[offset:], p), err
}

func (f *file) Truncate(size int64) error {
	return f.do(writable, func() error {
		f.data, f.cleanUpTo = resize(f.data, int(size)), min(f.cleanUpTo, int(size))
		return nil
	})
}

func (f *file) Sync() error {
	f.mount.awaitSync()
	return f.do(writable, func() error {
		if skipped := f.mount.disk.defect == NoSync && strings.HasSuffix(f.name, ".log"); !skipped {
			f.sync()
		}
		return nil
	})
}

func (f *file) Close() error { return f.do(0, func() error { f.closed = true; return nil }) }
