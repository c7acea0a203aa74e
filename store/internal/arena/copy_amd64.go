package arena

import "unsafe"

// minStreamed is the size from which a value would push much else out of a core's own cache.
const minStreamed = 128 << 10

// Copy is copy into a block that is not about to be read. An ordinary store first loads the cache
// line that it overwrites, which doubles the traffic to memory. So a large value goes past the cache.
func Copy(dst, src []byte) {
	if len(src) < minStreamed || len(dst) < len(src) || overlap(dst, src) {
		copy(dst, src)
		return
	}
	from := int(-address(dst) % cacheLine)
	to := from + (len(src)-from)/cacheLine*cacheLine
	copy(dst, src[:from])
	streamLines(dst[from:to], src[from:to])
	copy(dst[to:], src[to:])
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func overlap(a, b []byte) bool {
	return address(a) < address(b)+uintptr(len(b)) && address(b) < address(a)+uintptr(len(a))
}

// streamLines fills dst, which is one or more whole cache lines, with non-temporal stores.
//
//go:noescape
func streamLines(dst, src []byte)
