package bitmap

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// tally says of 64 places whether the first source has the bit, and how many of the others do.
type tally struct{ first, some, several, all, odd uint64 }

type operator struct {
	name           string
	unary, several bool // it takes just one source, or at least two
	result         func(tally) uint64
}

var operators = []operator{
	{name: "and", result: func(t tally) uint64 { return t.first & t.all }},
	{name: "or", result: func(t tally) uint64 { return t.first | t.some }},
	{name: "xor", result: func(t tally) uint64 { return t.first ^ t.odd }},
	{name: "not", unary: true, result: func(t tally) uint64 { return ^t.first }},
	{name: "diff", several: true, result: func(t tally) uint64 { return t.first &^ t.some }},
	{name: "diff1", several: true, result: func(t tally) uint64 { return t.some &^ t.first }},
	{name: "andor", several: true, result: func(t tally) uint64 { return t.first & t.some }},
	{name: "one", result: func(t tally) uint64 { return (t.first ^ t.some) &^ t.several }},
}

func operatorOf(name []byte, sources int) (*operator, error) {
	for i := range operators {
		switch op := &operators[i]; {
		case !core.Is(name, op.name):
		case op.unary && sources != 1:
			return nil, protocol.Error("ERR BITOP NOT must be called with a single source key.")
		case op.several && sources < 2:
			return nil, core.Errorf("BITOP %s must be called with at least two source keys.", bytes.ToUpper(name))
		default:
			return op, nil
		}
	}
	return nil, protocol.ErrSyntax
}

func wordAt(b []byte, i int) uint64 {
	if i+8 <= len(b) {
		return binary.LittleEndian.Uint64(b[i:])
	}
	var padded [8]byte
	copy(padded[:], b[min(i, len(b)):])
	return binary.LittleEndian.Uint64(padded[:])
}

// combine appends size bytes, and up to 7 more. It sorts the others by length, so
// that a short one costs nothing past its end.
func (op *operator) combine(dst, first []byte, others [][]byte, size int) []byte {
	slices.SortFunc(others, func(a, b []byte) int { return len(b) - len(a) })
	all := uint64(math.MaxUint64)
	for i := 0; i < size; i += 8 {
		for len(others) > 0 && len(others[len(others)-1]) <= i {
			others, all = others[:len(others)-1], 0
		}
		t := tally{first: wordAt(first, i), all: all}
		for _, other := range others {
			word := wordAt(other, i)
			t.several |= t.some & word
			t.some |= word
			t.all &= word
			t.odd ^= word
		}
		dst = binary.LittleEndian.AppendUint64(dst, op.result(t))
	}
	return dst
}

func bitOp(tx *core.Tx, args [][]byte) error {
	op, err := operatorOf(args[1], len(args)-3)
	if err != nil {
		return err
	}
	sources, size := make([][]byte, len(args)-3), 0
	for i, key := range args[3:] {
		it, err := tx.Open(key, core.String)
		if err != nil {
			return err
		}
		it.CountRead()
		sources[i] = it.Bytes()
		size = max(size, len(sources[i]))
	}
	result := op.combine(tx.Scratch(size+7), sources[0], sources[1:], size)[:size]
	if dst := tx.Find(args[2]); size == 0 {
		dst.Drop()
	} else {
		dst.PutBytes(core.String, result, 0)
		dst.Notify(core.StringEvent, "set")
	}
	tx.Out.Int(int64(size))
	return nil
}
