package server

import "golang.org/x/sys/unix"

// preferHugePages spares most page faults. A kernel that declines gives small pages.
func preferHugePages(mem []byte) { _ = unix.Madvise(mem, unix.MADV_HUGEPAGE) }
