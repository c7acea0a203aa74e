package hll

import "slices"

// A sparse body lists all registers as runs:
//
//	00llllll           1 to 64 zeros
//	01llllll llllllll  1 to 16384 zeros
//	1rrrrrll           1 to 4 registers of a rank from 1 to 32
const (
	longZerosBit = 0x40
	rankedBit    = 0x80

	maxShortZeros = 64
	maxRankedRun  = 4
	maxSparseRank = 32
	// maxSparseSize is where a sketch turns dense: Redis's default hll-sparse-max-bytes.
	maxSparseSize = 3000
)

type run struct {
	rank   uint8
	length int
}

func (r run) append(dst []byte) []byte {
	switch n := r.length - 1; {
	case r.length == 0:
		return dst
	case r.rank > 0:
		return append(dst, rankedBit|(r.rank-1)<<2|byte(n))
	case r.length <= maxShortZeros:
		return append(dst, byte(n))
	default:
		return append(dst, longZerosBit|byte(n>>8), byte(n))
	}
}

// runAt returns the run at an offset and its size, which is 0 if there is none.
func (s sketch) runAt(at int) (r run, size int) {
	switch {
	case at >= len(s):
		return run{}, 0
	case s[at] >= rankedBit:
		return run{s[at]&^rankedBit>>2 + 1, int(s[at]&3) + 1}, 1
	case s[at] < longZerosBit:
		return run{0, int(s[at]) + 1}, 1
	case at+1 < len(s):
		return run{0, int(s[at]&^longZerosBit)<<8 + int(s[at+1]) + 1}, 2
	}
	return run{}, 0
}

// eachRun visits the runs, each with the index of its first register.
func (s sketch) eachRun(visit func(start int, r run)) error {
	start := 0
	for at := headerSize; at < len(s); {
		r, size := s.runAt(at)
		if size == 0 || start+r.length > registerCount {
			return errCorrupt
		}
		visit(start, r)
		start, at = start+r.length, at+size
	}
	if start != registerCount {
		return errCorrupt
	}
	return nil
}

func (s sketch) raiseSparse(index int, rank uint8) (_ sketch, raised bool, err error) {
	previous, at, skip := headerSize, headerSize, index
	r, size := s.runAt(at)
	for size > 0 && skip >= r.length {
		previous, at, skip = at, at+size, skip-r.length
		r, size = s.runAt(at)
	}
	if size == 0 {
		return nil, false, errCorrupt
	}
	if r.rank >= rank {
		return s, false, nil
	}
	var room [5]byte
	split := run{r.rank, r.length - skip - 1}.append(run{rank, 1}.append(run{r.rank, skip}.append(room[:0])))
	if growth := len(split) - size; rank > maxSparseRank || growth > 0 && len(s)+growth > maxSparseSize {
		if s, err = s.toDense(); err != nil {
			return nil, false, err
		}
		return s.raise(index, rank)
	}
	return slices.Replace(s, at, at+size, split...).join(previous), true, nil
}

// join merges equal neighbours among the few runs, from an offset on, that a split can have touched.
func (s sketch) join(at int) sketch {
	const touched = 5
	for range touched {
		r, size := s.runAt(at)
		next, _ := s.runAt(at + size)
		if r.rank == 0 || r.rank != next.rank || r.length+next.length > maxRankedRun {
			at += size
			continue
		}
		s[at] += byte(next.length)
		s = slices.Delete(s, at+1, at+2)
	}
	return s
}
