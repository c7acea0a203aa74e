package list

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A run is elements laid end to end. Each has its length before it as a varint,
// and after it as the same bytes reversed, so a run can be read in both directions.
type run []byte

func lengthSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func encodedSize(element []byte) int { return len(element) + 2*lengthSize(len(element)) }

// encode fills a gap of encodedSize bytes.
func encode(gap, element []byte) {
	width := binary.PutUvarint(gap, uint64(len(element)))
	copy(gap[width:], element)
	for i := range width {
		gap[len(gap)-1-i] = gap[i]
	}
}

// after returns the element that starts at an offset, and where it ends.
func (r run) after(at int) (element []byte, end int) {
	n, width := uint64(r[at]), 1
	if n >= 0x80 {
		n, width = binary.Uvarint(r[at:])
	}
	end = at + width + int(n)
	return r[at+width : end], end + width
}

// before returns the element that ends at an offset, and where it starts.
func (r run) before(at int) (element []byte, start int) {
	n, width := 0, 0
	for more := true; more; width++ {
		b := r[at-1-width]
		n, more = n|int(b&0x7f)<<(7*width), b >= 0x80
	}
	start = at - width - n
	return r[start : at-width], start - width
}

// offset returns where the element with an index starts, in a run of count elements.
func (r run) offset(index, count int) (at int) {
	if index <= count/2 {
		for range index {
			_, at = r.after(at)
		}
		return at
	}
	at = len(r)
	for range count - index {
		_, at = r.before(at)
	}
	return at
}

// walk yields the elements after an offset, or those before it, and reports whether yield wants more.
func (r run) walk(at int, backward bool, yield func([]byte) bool) bool {
	var element []byte
	for backward && at > 0 {
		if element, at = r.before(at); !yield(element) {
			return false
		}
	}
	for !backward && at < len(r) {
		if element, at = r.after(at); !yield(element) {
			return false
		}
	}
	return true
}

// remove takes out up to limit elements that equal target, the first or the last
// ones, by moving the others together. It returns where those now lie.
func (r run) remove(target []byte, limit int, backward bool) (from, to, removed int) {
	if backward {
		at, kept := len(r), len(r)
		for at > 0 && removed < limit {
			element, start := r.before(at)
			if bytes.Equal(element, target) {
				removed++
			} else if kept -= at - start; removed > 0 {
				copy(r[kept:], r[start:at])
			}
			at = start
		}
		copy(r[kept-at:], r[:at])
		return kept - at, len(r), removed
	}
	at, kept := 0, 0
	for at < len(r) && removed < limit {
		element, end := r.after(at)
		if bytes.Equal(element, target) {
			removed++
		} else if kept += end - at; removed > 0 {
			copy(r[kept-(end-at):], r[at:end])
		}
		at = end
	}
	return 0, kept + copy(r[kept:], r[at:]), removed
}

// check counts the elements of bytes that claim to be a run. It returns 0 if they are none.
func (r run) check() (count int) {
	for reader := (wire.Reader{Rest: r}); reader.More(); count++ {
		rest := reader.Rest
		n := len(reader.Bytes())
		width := lengthSize(n)
		tail := reader.Take(uint64(width))
		if reader.Err != nil || len(rest)-len(reader.Rest) != n+2*width {
			return 0
		}
		for i, b := range tail {
			if b != rest[width-1-i] {
				return 0
			}
		}
	}
	return count
}
