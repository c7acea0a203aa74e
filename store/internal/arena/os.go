package arena

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20
	// heapRoom is the address space that is left to the Go heap, which ends the process if it is refused.
	heapRoom = 256 << 20
)

var pageSize = os.Getpagesize()

// mapMemory reserves n bytes, which become resident page by page as they are
// written. It returns nil if the kernel refuses.
func mapMemory(n int) []byte {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil
	}
	return mem
}

// mapAligned returns a mapping, and n bytes of it that start on a huge page. It
// returns nil if the kernel refuses, or would then refuse heapRoom.
func mapAligned(n int) (whole, aligned []byte) {
	if trial := mapMemory(n + hugePage + heapRoom); trial != nil {
		unmap(trial)
		whole = mapMemory(n + hugePage)
	}
	if whole == nil {
		collectDiscarded()
		return nil, nil
	}
	forbidHugePages(whole)
	skip := int(-uintptr(unsafe.Pointer(&whole[0])) % hugePage)
	return whole, whole[skip : skip+n : skip+n]
}

// unmap can only fail when the kernel has no room to split a merged mapping.
// The pages can be given back even then.
func unmap(mem []byte) {
	if unix.Munmap(mem) != nil {
		release(mem)
	}
}

func release(mem []byte) { advise(mem, adviceRelease) }

// advise drops errors: a kernel that declines advice still keeps the data.
func advise(mem []byte, advice int) {
	if len(mem) > 0 {
		_ = unix.Madvise(mem, advice)
	}
}
