package entry

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

const (
	// minMapped is the length from which a record is put together outside the Go heap.
	// There it needs no growing, and its memory goes back the moment that it is done with.
	minMapped = 2 << 20
	// maxMapped is the most address space that is reserved on a fragment's word.
	maxMapped = 1<<31 - 1
)

// assembly is a long record that is being put together from its fragments.
type assembly struct {
	bytes []byte
	total uint64

	// These are for one that lies outside the Go heap.
	mapped  bool
	users   atomic.Int32
	cleanup runtime.Cleanup // unmaps it if its users are dropped in mid-record
}

func newAssembly(total uint64) *assembly {
	a := &assembly{total: total}
	if total < minMapped || total > maxMapped {
		return a
	}
	mem, err := unix.Mmap(-1, 0, int(total), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return a // the heap will do
	}
	preferHugePages(mem)
	a.bytes, a.mapped = mem[:0], true
	a.users.Store(1)
	a.cleanup = runtime.AddCleanup(a, unmap, mem)
	return a
}

func unmap(mem []byte) { _ = unix.Munmap(mem) } // nothing can be done about a failure

// continuesAt reports whether a fragment is the next one.
func (a *assembly) continuesAt(offset, total uint64) bool {
	return a.total == total && uint64(len(a.bytes)) == offset
}

func (a *assembly) add(fragment []byte) {
	if end := uint64(len(a.bytes) + len(fragment)); end > uint64(cap(a.bytes)) {
		// Growing in steps does not trust total outright.
		a.bytes = frame.Append(make([]byte, 0, min(a.total, max(4*end, minMapped))), a.bytes)
	}
	a.bytes = append(a.bytes, fragment...)
}

func (a *assembly) release() {
	if a != nil && a.mapped && a.users.Add(-1) == 0 {
		a.cleanup.Stop()
		unmap(a.bytes[:cap(a.bytes)])
	}
}

// Share is the bytes of one fragment, where they lie in the record that a Reader puts
// together. With it the log need not keep a second copy of them. A nil Share has none.
type Share struct {
	of    *assembly
	bytes []byte
}

// Len returns the number of bytes.
func (s *Share) Len() int {
	if s == nil {
		return 0
	}
	return len(s.bytes)
}

// After returns head followed by the bytes, in memory that outlives the Share.
func (s *Share) After(head []byte) []byte {
	if s == nil {
		return head
	}
	whole := append(append(make([]byte, 0, len(head)+len(s.bytes)), head...), s.bytes...)
	runtime.KeepAlive(s.of)
	return whole
}

// Release ends the use of the Share.
func (s *Share) Release() {
	if s != nil {
		s.of.release()
	}
}
