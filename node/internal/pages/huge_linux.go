package pages

import "golang.org/x/sys/unix"

// PreferHuge spares most page faults. A kernel that declines gives small pages.
func PreferHuge(mem []byte) { _ = unix.Madvise(mem, unix.MADV_HUGEPAGE) }
