package zset

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/collection"
)

const (
	maxPackedEntries = 128
	maxPackedMember  = 64
	maxScoreBytes    = 8
)

// packed is a small sorted set: a count (one byte) and the entries in order. Each
// is the member's length, the score's length, the member, and the score as a
// big-endian float without its trailing zero bytes. Nil is empty too.
type packed []byte

func (p packed) len() int {
	if p == nil {
		return 0
	}
	return int(p[0])
}

func appendEntry(dst []byte, e Entry) []byte {
	var score uint64
	if e.Score != 0 { // -0 becomes 0, as it does in Redis's small sets
		score = math.Float64bits(e.Score)
	}
	zeros := bits.TrailingZeros64(score) / 8
	dst = append(append(dst, byte(len(e.Member)), byte(maxScoreBytes-zeros)), e.Member...)
	dst = binary.BigEndian.AppendUint64(dst, score)
	return dst[:len(dst)-zeros]
}

// pack is given entries in their order.
func pack(entries []Entry) packed {
	p := packed{byte(len(entries))}
	for _, e := range entries {
		p = appendEntry(p, e)
	}
	return p
}

// next returns where the entry at an offset ends.
func (p packed) next(at int) int { return at + 2 + int(p[at]) + int(p[at+1]) }

func (p packed) member(at int) []byte { return p[at+2 : at+2+int(p[at])] }

func (p packed) score(at int) float64 {
	var score uint64
	for _, b := range p[at+2+int(p[at]) : p.next(at)] {
		score = score<<8 | uint64(b)
	}
	return math.Float64frombits(score << (8 * (maxScoreBytes - p[at+1])))
}

// entry returns the entry at an offset. Its member is not a copy.
func (p packed) entry(at int) Entry { return Entry{arena.StringOf(p.member(at)), p.score(at)} }

// skip returns the offset n entries after another.
func (p packed) skip(at, n int) int {
	for range n {
		at = p.next(at)
	}
	return at
}

// find returns the offset and rank of a member. The offset of a missing one is 0.
func (p packed) find(member []byte) (at, rank int) {
	for at = 1; at < len(p); at, rank = p.next(at), rank+1 {
		if string(p.member(at)) == string(member) {
			return at, rank
		}
	}
	return 0, 0
}

func (p packed) has(member []byte) bool {
	at, _ := p.find(member)
	return at > 0
}

// placeFor returns the offset at which a new entry belongs.
func (p packed) placeFor(e Entry) int {
	at := 1
	for at < len(p) && p.entry(at).before(e) {
		at = p.next(at)
	}
	return at
}

func (p packed) search(b bound) (rank int) {
	for at := 1; at < len(p) && !b.reached(p.entry(at)); at = p.next(at) {
		rank++
	}
	return rank
}

func (p packed) walk(from, to int, backward bool, yield func(Entry) bool) {
	var offsets [maxPackedEntries]uint16
	for i, at := from, p.skip(1, from); i < to; i, at = i+1, p.next(at) {
		if offsets[i] = uint16(at); !backward && !yield(p.entry(at)) {
			return
		}
	}
	for i := to - 1; backward && i >= from; i-- {
		if !yield(p.entry(int(offsets[i]))) {
			return
		}
	}
}

func checkPacked(b []byte) bool {
	p, count := packed(b), 0
	var seen collection.Sieve
	var last Entry
	for at := 1; at < len(p); at = p.next(at) {
		if at+1 == len(p) || p[at] > maxPackedMember || p[at+1] > maxScoreBytes || p.next(at) > len(p) {
			return false
		}
		e := p.entry(at)
		if math.IsNaN(e.Score) || count == maxPackedEntries || at > 1 && !last.before(e) {
			return false
		}
		if seen.Repeats(p.member(at)) && p[:at].has(p.member(at)) {
			return false
		}
		count, last = count+1, e
	}
	return count > 0 && count == p.len()
}
