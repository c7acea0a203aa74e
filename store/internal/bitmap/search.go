package bitmap

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// span is the range that BITCOUNT or BITPOS was given. Negative places count from the end.
type span struct {
	start, end int64
	inBits     bool
}

func parseUnit(word []byte) (inBits bool, err error) {
	if !core.Is(word, "bit") && !core.Is(word, "byte") {
		return false, protocol.ErrSyntax
	}
	return core.Is(word, "bit"), nil
}

// within returns the first and last bits of the span in a string. It is empty if first > last.
func (s span) within(b []byte) (first, last int64) {
	size, unit := int64(len(b)), int64(8)
	if s.inBits {
		size, unit = 8*size, 1
	}
	place := func(n int64) int64 {
		if n < 0 {
			return max(n+size, 0)
		}
		return min(n, size)
	}
	return place(s.start) * unit, min(place(s.end)+1, size)*unit - 1
}

func parseCountSpan(args [][]byte) (s span, err error) {
	if len(args) == 0 {
		return span{end: math.MaxInt64}, nil
	}
	if len(args) == 1 || len(args) > 3 {
		return s, protocol.ErrSyntax
	}
	if s.start, err = core.Int(args[0]); err != nil {
		return s, err
	}
	if s.end, err = core.Int(args[1]); err == nil && len(args) == 3 {
		s.inBits, err = parseUnit(args[2])
	}
	return s, err
}

func bitCount(tx *core.Tx, args [][]byte) error {
	s, err := parseCountSpan(args[2:])
	if err != nil {
		return err
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	first, last := s.within(it.Bytes())
	if first > last || s.end < s.start && s.start < 0 {
		tx.Out.Int(0)
	} else {
		tx.Out.Int(int64(count(it.Bytes(), first, last)))
	}
	return nil
}

func count(b []byte, first, last int64) int {
	b = b[first/8 : last/8+1]
	n := -bits.OnesCount8(b[0]>>(8-first%8)) - bits.OnesCount8(b[len(b)-1]<<(last%8+1))
	for ; len(b) >= 8; b = b[8:] {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(b))
	}
	for _, c := range b {
		n += bits.OnesCount8(c)
	}
	return n
}

func parsePosSpan(args [][]byte) (s span, err error) {
	s.end = math.MaxInt64
	if len(args) > 3 {
		return s, protocol.ErrSyntax
	}
	if len(args) > 0 {
		s.start, err = core.Int(args[0])
	}
	if len(args) > 2 && err == nil {
		s.inBits, err = parseUnit(args[2])
	}
	if len(args) > 1 && err == nil {
		s.end, err = core.Int(args[1])
	}
	return s, err
}

func bitPos(tx *core.Tx, args [][]byte) error {
	bit, err := core.Int(args[2])
	if err != nil {
		return err
	}
	if bit&^1 != 0 {
		return protocol.Error("ERR The bit argument must be 1 or 0.")
	}
	s, err := parsePosSpan(args[3:])
	if err != nil {
		return err
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	first, last := s.within(it.Bytes())
	at := find(it.Bytes(), uint64(bit), first, last)
	switch endless := len(args) < 5; {
	case !it.Exists():
		at = -bit
	case first > last, at > last && (bit == 1 || !endless):
		at = -1
	}
	tx.Out.Int(at)
	return nil
}

// find returns the place of the first such bit from first on, or last+1.
func find(b []byte, bit uint64, first, last int64) int64 {
	without := bit - 1 // a word that has no such bit
	at := first
	for at <= last && bitAt(b, at) != bit {
		at++
		for at%64 == 0 && at+63 <= last && binary.LittleEndian.Uint64(b[at/8:]) == without {
			at += 64
		}
	}
	return at
}
