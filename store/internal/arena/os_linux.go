package arena

import (
	"errors"

	"golang.org/x/sys/unix"
)

const adviceRelease = unix.MADV_DONTNEED

func forbidHugePages(mem []byte) { advise(mem, unix.MADV_NOHUGEPAGE) }

func allowHugePages(mem []byte) { advise(mem, unix.MADV_HUGEPAGE) }

// collapse joins resident pages into a huge one: at once since Linux 6.1, and
// before that whenever khugepaged comes by.
func collapse(mem []byte) {
	allowHugePages(mem)
	if unknown := errors.Is(unix.Madvise(mem, unix.MADV_COLLAPSE), unix.EINVAL); !unknown {
		// Advice that differs from its neighbours' costs two mappings. The page stays huge without it.
		forbidHugePages(mem)
	}
}
