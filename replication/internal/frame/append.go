package frame

import (
	"runtime"
	"slices"
)

// Append is append for a record or an image, which may be huge. It copies a megabyte at
// a time, since heartbeats cannot interrupt a copy.
func Append(dst, src []byte) []byte {
	const step = 1 << 20
	need := len(dst) + len(src)
	if need > cap(dst) && need > step {
		dst = Append(make([]byte, 0, need+len(dst)/2+step/16), dst)
	}
	if len(src) <= step {
		return append(dst, src...)
	}
	for part := range slices.Chunk(src, step) {
		dst = append(dst, part...)
		runtime.Gosched()
	}
	return dst
}
