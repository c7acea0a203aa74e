package table

import (
	"math/bits"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// Clients keep SCAN's cursors in 32 bits, or in a Lua number that prints with 14 digits.
//
// A leaf's prefix ends in zeros, as many as the directory is short of its greatest depth. So does
// the step, if a scan stops only at a half, a quarter, an eighth and so on of a leaf. A short cursor
// holds both with their bits reversed, which puts the zeros in front. It so has one bit for each
// doubling of the steps that the Table takes to scan.
const (
	// ShortCursorBits is the greatest width of a short cursor.
	ShortCursorBits = prefixBits + roundBits

	// roundBits is how much of the step is kept: enough for a few keys of a full leaf.
	roundBits = 9
)

// ScanRound is Scan for all keys, which stops at a cursor that can be shortened.
func (t *Table) ScanRound(m *Memory, cursor uint64, want int, dst []arena.Ref) ([]arena.Ref, uint64) {
	leaf := t.leaf(cursor >> stepBits)
	halvings := 0
	for halvings < roundBits && int(leaf.count)>>halvings > want {
		halvings++
	}
	from, stride := cursor%(1<<stepBits), uint64(1)<<(stepBits-halvings)
	return leaf.scan(m, from, from-from%stride+stride, false, dst)
}

// Shorten returns the short form of a cursor from ScanRound. That of 0 is 0.
func Shorten(cursor uint64) uint64 {
	prefix, step := cursor>>stepBits, cursor%(1<<stepBits)
	return reverse(prefix, prefixBits)<<roundBits | reverse(step, stepBits)
}

// Lengthen undoes Shorten.
func Lengthen(short uint64) uint64 {
	prefix, step := short>>roundBits, short%(1<<roundBits)
	return reverse(prefix, prefixBits)<<stepBits | reverse(step, stepBits)
}

func reverse(n uint64, width int) uint64 { return bits.Reverse64(n) >> (64 - width) }
