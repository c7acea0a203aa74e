package hll

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	indexBits     = 14
	registerCount = 1 << indexBits
	maxRank       = 64 - indexBits + 1
	registerBits  = 6
	registerMask  = 1<<registerBits - 1

	// The header is the magic, the encoding, 3 unused bytes, and a little-endian
	// count whose highest bit says that it is stale.
	magic      = "HYLL"
	encodingAt = 4
	countAt    = 8
	headerSize = 16
	denseSize  = headerSize + registerCount*registerBits/8

	dense, sparse = 0, 1

	errNotSketch protocol.Error = "WRONGTYPE Key is not a valid HyperLogLog string value."
	errCorrupt   protocol.Error = "INVALIDOBJ Corrupted HLL object detected"
)

// sketch is a string with a sound header. A sparse body may still be corrupt.
type sketch []byte

// registers is a sketch unpacked.
type registers [registerCount]uint8

func asSketch(b []byte) (sketch, error) {
	if len(b) < headerSize || string(b[:len(magic)]) != magic || b[encodingAt] > sparse ||
		b[encodingAt] == dense && len(b) != denseSize {
		return nil, errNotSketch
	}
	return b, nil
}

func appendEmpty(dst []byte) sketch {
	header := [headerSize]byte{encodingAt: sparse}
	copy(header[:], magic)
	return run{0, registerCount}.append(append(dst, header[:]...))
}

func (s sketch) isDense() bool { return s[encodingAt] == dense }

func (s sketch) markStale() { s[headerSize-1] |= 0x80 }

// cached returns the count in the header, which only Redis writes.
func (s sketch) cached() (count int64, fresh bool) {
	count = int64(binary.LittleEndian.Uint64(s[countAt:]))
	return count, count >= 0
}

// raise lifts a register to rank if it is lower. Like append, it returns the sketch,
// which may have moved.
func (s sketch) raise(index int, rank uint8) (_ sketch, raised bool, err error) {
	if !s.isDense() {
		return s.raiseSparse(index, rank)
	}
	// Four registers lie in three bytes, lowest bits first.
	b, shift := s[headerSize+index/4*3:], index%4*registerBits
	four := uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16
	if uint8(four>>shift&registerMask) >= rank {
		return s, false, nil
	}
	four = four&^(registerMask<<shift) | uint32(rank)<<shift
	b[0], b[1], b[2] = byte(four), byte(four>>8), byte(four>>16)
	return s, true, nil
}

// mergeInto raises each of regs to the sketch's register.
func (s sketch) mergeInto(regs *registers) error {
	if !s.isDense() {
		return s.eachRun(func(start int, r run) {
			for i := start; r.rank > 0 && i < start+r.length; i++ {
				regs[i] = max(regs[i], r.rank)
			}
		})
	}
	for b, r := s[headerSize:], regs[:]; len(b) >= 3 && len(r) >= 4; b, r = b[3:], r[4:] {
		r[0] = max(r[0], b[0]&registerMask)
		r[1] = max(r[1], (b[0]>>6|b[1]<<2)&registerMask)
		r[2] = max(r[2], (b[1]>>4|b[2]<<4)&registerMask)
		r[3] = max(r[3], b[2]>>2)
	}
	return nil
}

// pack returns a new dense sketch with the header of s.
func (s sketch) pack(regs *registers) sketch {
	packed := append(make(sketch, 0, denseSize), s[:headerSize]...)
	packed[encodingAt] = dense
	for r := regs[:]; len(r) >= 4; r = r[4:] {
		packed = append(packed, r[0]|r[1]<<6, r[1]>>2|r[2]<<4, r[2]>>4|r[3]<<2)
	}
	return packed
}

func (s sketch) toDense() (sketch, error) {
	var regs registers
	if err := s.mergeInto(&regs); err != nil {
		return nil, err
	}
	return s.pack(&regs), nil
}

// histogram counts the registers of each rank.
type histogram [registerMask + 1]int

func (regs *registers) histogram() (h histogram) {
	// Two tables, since neighbours are often equal and would wait for each other.
	var odd histogram
	for i := 0; i < registerCount; i += 2 {
		h[regs[i]&registerMask]++
		odd[regs[i+1]&registerMask]++
	}
	for rank, n := range odd {
		h[rank] += n
	}
	return h
}

func (s sketch) count() (int64, error) {
	if count, fresh := s.cached(); fresh {
		return count, nil
	}
	hash := maphash.Bytes(memoSeed, s)
	at := &memos[hash%uint64(len(memos))]
	if m := at.Load(); m != nil && m.hash == hash {
		return m.count, nil
	}
	h, err := s.histogram()
	if err != nil {
		return 0, err
	}
	m := &memo{hash, h.estimate()}
	at.Store(m)
	return m.count, nil
}

// memo is a recent count. Hashing a sketch is many times faster than counting it.
type memo struct {
	hash  uint64
	count int64
}

var (
	memoSeed = maphash.MakeSeed()
	memos    [4096]atomic.Pointer[memo]
)

func (s sketch) histogram() (h histogram, err error) {
	if !s.isDense() {
		err = s.eachRun(func(_ int, r run) { h[r.rank] += r.length })
		return h, err
	}
	var regs registers
	err = s.mergeInto(&regs)
	return regs.histogram(), err
}

// estimate is the improved estimator of Otmar Ertl's "New cardinality estimation
// algorithms for HyperLogLog sketches" (2017).
func (h *histogram) estimate() int64 {
	const m = float64(registerCount)
	z := m * tau((m-float64(h[maxRank]))/m)
	for rank := maxRank - 1; rank >= 1; rank-- {
		z = (z + float64(h[rank])) / 2
	}
	z += m * sigma(float64(h[0])/m)
	if count := math.Round(0.5 / math.Ln2 * m * m / z); count < math.MaxInt64 {
		return int64(count)
	}
	return math.MaxInt64
}

func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	sum := x
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		x *= x
		before, sum = sum, sum+x*weight
	}
	return sum
}

func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	sum := 1 - x
	for weight, before := 0.5, -1.0; sum != before; weight /= 2 {
		x = math.Sqrt(x)
		before, sum = sum, sum-(1-x)*(1-x)*weight
	}
	return sum / 3
}

// place returns the register in which an element counts, and its rank there.
func place(element []byte) (index int, rank uint8) {
	h := murmur64A(element)
	return int(h % registerCount), uint8(min(bits.TrailingZeros64(h>>indexBits)+1, maxRank))
}

// murmur64A is MurmurHash64A with Redis's seed. Both are part of the format.
func murmur64A(b []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	h := seed ^ uint64(len(b))*multiplier
	for ; len(b) >= 8; b = b[8:] {
		k := binary.LittleEndian.Uint64(b) * multiplier
		h = (h ^ (k^k>>shift)*multiplier) * multiplier
	}
	if len(b) > 0 {
		var tail [8]byte
		copy(tail[:], b)
		h = (h ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
	}
	h = (h ^ h>>shift) * multiplier
	return h ^ h>>shift
}
