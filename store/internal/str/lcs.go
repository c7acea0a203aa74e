package str

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// maxLCSCells bounds the product of the two lengths, where Redis's default does.
const maxLCSCells = protocol.DefaultMaxBulk / 4

type lcsOptions struct {
	length, indexes, withLength bool
	minMatch                    int64
}

func parseLCS(words [][]byte) (o lcsOptions, err error) {
	for ; len(words) > 0 && err == nil; words = words[1:] {
		switch word := words[0]; {
		case core.Is(word, "len"):
			o.length = true
		case core.Is(word, "idx"):
			o.indexes = true
		case core.Is(word, "withmatchlen"):
			o.withLength = true
		case core.Is(word, "minmatchlen") && len(words) > 1:
			words = words[1:]
			o.minMatch, err = core.Int(words[0])
		default:
			err = protocol.ErrSyntax
		}
	}
	if err == nil && o.length && o.indexes {
		err = protocol.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

// match is n bytes that start at index a of one string and b of the other.
type match struct{ a, b, n int }

// commonRuns returns a longest common subsequence as runs, last first, and its
// length. It keeps one row of lengths, and one bit a cell for the way back.
func commonRuns(a, b []byte) (runs []match, length int) {
	row, up := make([]int32, len(b)+1), make([]uint64, len(a)*len(b)/64+1)
	for i := range a {
		var diagonal int32
		for j := range b {
			above := row[j+1]
			if a[i] == b[j] {
				row[j+1] = diagonal + 1
			} else if cell := i*len(b) + j; above > row[j] {
				up[cell/64] |= 1 << (cell % 64)
			} else {
				row[j+1] = row[j]
			}
			diagonal = above
		}
	}
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch cell, last := i*len(b)+j, len(runs)-1; {
		case a[i] == b[j]:
			if last >= 0 && runs[last].a == i+1 && runs[last].b == j+1 {
				runs[last] = match{i, j, runs[last].n + 1}
			} else {
				runs = append(runs, match{i, j, 1})
			}
			i, j = i-1, j-1
		case up[cell/64]>>(cell%64)&1 != 0:
			i--
		default:
			j--
		}
	}
	return runs, int(row[len(b)])
}

func lcs(tx *core.Tx, args [][]byte) error {
	left, leftErr := tx.Open(args[1], core.String)
	right, rightErr := tx.Open(args[2], core.String)
	if leftErr != nil || rightErr != nil {
		return protocol.Error("ERR The specified keys must contain string values")
	}
	o, err := parseLCS(args[3:])
	if err != nil {
		return err
	}
	a, b := left.Bytes(), right.Bytes()
	if (len(a)+1)*(len(b)+1) > maxLCSCells {
		return protocol.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	switch runs, length := commonRuns(a, b); {
	case o.length:
		tx.Out.Int(int64(length))
	case o.indexes:
		o.replyRuns(tx.Out, runs, length)
	default:
		common := tx.Scratch(length)
		for _, run := range slices.Backward(runs) {
			common = append(common, a[run.a:][:run.n]...)
		}
		tx.Out.Bulk(common)
	}
	return nil
}

func (o lcsOptions) replyRuns(out *protocol.Writer, runs []match, length int) {
	runs = slices.DeleteFunc(runs, func(run match) bool { return int64(run.n) < o.minMatch })
	out.Map(2)
	out.BulkString("matches")
	out.Array(len(runs))
	for _, run := range runs {
		if o.withLength {
			out.Array(3)
		} else {
			out.Array(2)
		}
		for _, start := range [...]int{run.a, run.b} {
			out.Array(2)
			out.Int(int64(start))
			out.Int(int64(start + run.n - 1))
		}
		if o.withLength {
			out.Int(int64(run.n))
		}
	}
	out.BulkString("len")
	out.Int(int64(length))
}
