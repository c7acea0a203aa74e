package arena

import "golang.org/x/sys/unix"

const adviceRelease = unix.MADV_DONTNEED

func forbidHugePages(mem []byte) { advise(mem, unix.MADV_NOHUGEPAGE) }

func allowHugePages(mem []byte) { advise(mem, unix.MADV_HUGEPAGE) }

// collapse joins resident pages into a huge one: at once since Linux 6.1, and
// before that whenever khugepaged comes by.
func collapse(mem []byte) {
	allowHugePages(mem)
	advise(mem, unix.MADV_COLLAPSE)
}
