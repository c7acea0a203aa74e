// Package pages tells the kernel how the memory of large requests is used.
package pages

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Size is the size of a page.
var Size = os.Getpagesize()

// GiveBack frees the whole pages within p, whose bytes are lost. p may lie on the Go heap.
func GiveBack(p []byte) {
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(p))) % uintptr(Size))
	if whole := (len(p) - skip) / Size * Size; whole > 0 {
		_ = unix.Madvise(p[skip:skip+whole], unix.MADV_DONTNEED) // if it fails, they are freed later
	}
}
