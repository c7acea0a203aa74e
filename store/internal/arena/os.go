package arena

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

var pageSize = os.Getpagesize()

// mapMemory reserves n bytes, which become resident page by page as they are
// written. Like the Go heap, it ends the process if the kernel refuses.
func mapMemory(n int) []byte {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		panic(fmt.Sprintf("arena: out of memory: mapping %d bytes: %v", n, err))
	}
	forbidHugePages(mem)
	return mem
}

// mapAligned returns a mapping, and n bytes of it that start on a huge page.
func mapAligned(n int) (whole, aligned []byte) {
	whole = mapMemory(n + hugePage)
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
