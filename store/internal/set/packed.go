package set

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A packed set starts with a byte that is 2, 4 or 8 for integers of that width, in
// rising order. Or it is 0, and a count and strings follow, each after its length.
const (
	maxIntegers    = 512
	maxStrings     = 128
	maxStringBytes = 64

	stringsHeader = 2
)

type integers []byte

func widthOf(n int64) int {
	switch {
	case math.MinInt16 <= n && n <= math.MaxInt16:
		return 2
	case math.MinInt32 <= n && n <= math.MaxInt32:
		return 4
	}
	return 8
}

func (p integers) width() int { return int(p[0]) }

func (p integers) len() int { return (len(p) - 1) / p.width() }

func (p integers) offset(i int) int { return 1 + i*p.width() }

func (p integers) at(i int) int64 {
	switch b := p[p.offset(i):]; p.width() {
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	default:
		return int64(binary.LittleEndian.Uint64(b))
	}
}

// find returns the index that n has, or would have.
func (p integers) find(n int64) (index int, found bool) {
	count := p.len()
	index = sort.Search(count, func(i int) bool { return p.at(i) >= n })
	return index, index < count && p.at(index) == n
}

// putInteger fills a gap that is wide enough for n.
func putInteger(gap []byte, n int64) {
	for i := range gap {
		gap[i] = byte(n >> (8 * i))
	}
}

// packIntegers sorts the numbers, and packs them into an empty buffer.
func packIntegers(room []byte, numbers []int64) integers {
	slices.Sort(numbers)
	width := 0
	for _, n := range numbers {
		width = max(width, widthOf(n))
	}
	size := 1 + len(numbers)*width
	p := integers(slices.Grow(room, size)[:size])
	p[0] = byte(width)
	for i, n := range numbers {
		putInteger(p[p.offset(i):p.offset(i+1)], n)
	}
	return p
}

func (p integers) widened(width int) integers {
	wide := make(integers, 1+p.len()*width)
	wide[0] = byte(width)
	for i := range p.len() {
		putInteger(wide[wide.offset(i):wide.offset(i+1)], p.at(i))
	}
	return wide
}

func (p integers) check() bool {
	if w := p.width(); w != 2 && w != 4 && w != 8 || p.offset(p.len()) != len(p) || p.len() > maxIntegers {
		return false
	}
	for i := 1; i < p.len(); i++ {
		if p.at(i-1) >= p.at(i) {
			return false
		}
	}
	return true
}

type strings []byte

func (p strings) len() int { return int(p[1]) }

// after returns the member that starts at an offset, and where it ends.
func (p strings) after(at int) (member []byte, end int) {
	end = at + 1 + int(p[at])
	return p[at+1 : end], end
}

func (p strings) walk(yield func([]byte) bool) {
	var member []byte
	for at := stringsHeader; at < len(p); {
		if member, at = p.after(at); !yield(member) {
			return
		}
	}
}

// find returns the offset of a member, or -1.
func (p strings) find(member []byte) int {
	for at := stringsHeader; at < len(p); {
		found, end := p.after(at)
		if string(found) == string(member) {
			return at
		}
		at = end
	}
	return -1
}

func (p strings) check() bool {
	var seen collection.Sieve
	count := 0
	for r := (wire.Reader{Rest: p[stringsHeader:]}); r.More(); count++ {
		earlier := p[:len(p)-len(r.Rest)]
		member := r.Take(uint64(r.Byte()))
		if r.Err != nil || len(member) > maxStringBytes || count == maxStrings {
			return false
		}
		if seen.Repeats(member) && earlier.find(member) >= 0 {
			return false
		}
	}
	return count == p.len()
}

func checkPacked(b []byte) bool {
	if len(b) <= stringsHeader {
		return false
	}
	if b[0] == 0 {
		return strings(b).check()
	}
	return integers(b).check()
}
